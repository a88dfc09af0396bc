//! Properties of the search on seeded random graphs, against brute force.

use fastrand::Rng;
use hashbrown::HashSet;
use itertools::Itertools;

use super::*;

const CASES: u64 = 300;

/// From 1 to about `most`, evenly on a logarithmic scale.
fn magnitude(rng: &mut Rng, most: u32) -> f64 {
    f64::from(most).powf(f64::from(rng.u32(0..1000)) / 1000.0).round()
}

/// A tree of inner joins, with indexes on most keys and filters on some inputs.
fn acyclic(rng: &mut Rng, count: usize) -> Graph {
    let mut graph = Graph { prices: Prices { row: 0.01, operator: 0.0025 }, ..Graph::default() };
    for input in 0..count {
        let size = 10.0 * magnitude(rng, 100_000);
        let rows = if rng.u8(0..3) == 0 { (size / magnitude(rng, 10_000)).ceil() } else { size };
        graph.inputs.push(Input { rows, size, cost: rows * 0.02 + 8.0, ..Input::default() });
        if input > 0 {
            let other = rng.usize(0..input);
            equate(rng, &mut graph, other, input);
        }
    }
    graph
}

fn equate(rng: &mut Rng, graph: &mut Graph, a: usize, b: usize) {
    let selectivity = 1.0 / graph.inputs[if rng.bool() { a } else { b }].size;
    graph.conditions.push(Condition { inputs: Set::of(a) | Set::of(b), selectivity });
    for (from, to) in [(a, b), (b, a)] {
        let rows = (graph.inputs[to].rows * selectivity).max(1.0);
        let lookup = Lookup { needs: Set::of(from), rows, cost: 0.3 + rows * 0.05 };
        graph.inputs[to].lookups.extend((rng.u8(0..4) > 0).then_some(lookup));
    }
}

/// Adds cycles, a shared key, special joins and lateral inputs. The written order stays legal.
fn tangled(rng: &mut Rng, count: usize) -> Graph {
    let mut graph = acyclic(rng, count);
    let mut plain = vec![0];
    for input in 1..count {
        let (right, link) = (Set::of(input), graph.conditions[input - 1].inputs);
        let is_leaf = graph.conditions.iter().filter(|it| it.inputs.has(input)).count() == 1;
        let kinds = [Kind::Left, Kind::Anti, Kind::Semi { reversible: rng.bool() }];
        match rng.usize(0..8) {
            kind @ 0..3 if is_leaf => {
                graph.specials.push(Special { kind: kinds[kind], left: link - right, right });
            }
            3 if is_leaf => graph.inputs[input].needs = link - right,
            _ => plain.push(input),
        }
    }
    rng.shuffle(&mut plain);
    if let [a, b, ..] = plain[..] {
        equate(rng, &mut graph, a, b);
    }
    if plain.len() > 3 && rng.bool() {
        let columns = plain.iter().skip(1).map(|&input| (input, magnitude(rng, 100)));
        graph.keys.push(SharedKey::new(columns.collect()));
    }
    graph
}

fn random_graphs(
    make: fn(&mut Rng, usize) -> Graph,
    sizes: std::ops::RangeInclusive<usize>,
) -> impl Iterator<Item = (u64, Graph)> {
    (0..CASES).map(move |seed| {
        let mut rng = Rng::with_seed(seed);
        let count = rng.usize(sizes.clone());
        (seed, make(&mut rng, count))
    })
}

/// What the default collapse limits make of a chain of explicit joins.
fn in_chunks(count: usize) -> Written {
    let mut members = Vec::new();
    for input in 0..count {
        if members.len() == 8 {
            members = vec![Written::Chunk(members)];
        }
        members.push(Written::Input(input));
    }
    Written::Chunk(members)
}

fn unlimited() -> Budget {
    Budget(usize::MAX)
}

fn search(graph: &Graph, shortcuts: &[Shortcut], budget: Budget) -> Option<Vec<Join>> {
    shortlist(graph, &in_chunks(graph.inputs.len()), shortcuts, budget, || ())
}

/// Every legal tree without a cross product whose leaves are in this order, one by one.
fn every_tree(model: &Model, order: &[usize]) -> Vec<Part> {
    if let [input] = order {
        return vec![model.leaves[*input]];
    }
    let halves = (1..order.len()).flat_map(|cut| {
        let (left, right) = order.split_at(cut);
        every_tree(model, left).into_iter().cartesian_product(every_tree(model, right))
    });
    halves.filter(|(a, b)| a.adjoins(b.inputs)).filter_map(|(a, b)| model.join(&a, &b)).collect()
}

fn lowest_cost(parts: impl IntoIterator<Item = Part>) -> Option<f64> {
    parts.into_iter().map(|part| part.cost).min_by(f64::total_cmp)
}

fn optimum(model: &Model) -> Tree {
    let leaves = model.leaves.iter().copied().map(Tree::leaf).collect_vec();
    best_of_all(model, &leaves, &mut unlimited(), |_| ()).expect("the written order is legal")
}

/// The cheapest complete tree that can be made of the listed joins.
fn best_listed(model: &Model, joins: &[Join]) -> Option<f64> {
    let mut best: hashbrown::HashMap<_, _> =
        model.leaves.iter().map(|leaf| (leaf.inputs, Some(*leaf))).collect();
    for join in joins {
        if let [Some(a), Some(b)] = [join.0, join.1].map(|half| *best.get(&half)?) {
            model.offer(&a, &b, best.entry(join.inputs()).or_default());
        }
    }
    lowest_cost(best[&model.graph.all()])
}

#[track_caller]
fn assert_close(found: Option<f64>, expected: Option<f64>, seed: u64) {
    let close = match (found, expected) {
        (Some(found), Some(expected)) => (found / expected - 1.0).abs() < 1e-9,
        _ => found == expected,
    };
    assert!(close, "seed {seed}: found {found:?}, expected {expected:?}");
}

#[test]
fn best_in_order_is_the_best_tree_in_that_order() {
    let mut found = 0;
    for (seed, graph) in random_graphs(tangled, 2..=7) {
        let model = Model::new(&graph);
        let mut rng = Rng::with_seed(seed);
        let mut shuffled = graph.all().iter().collect_vec();
        rng.shuffle(&mut shuffled);
        for order in [shuffled, optimum(&model).order(|| rng.bool())] {
            let tree = best_in_order(&model, &order, CrossProducts::Avoided, &mut unlimited());
            let expected = lowest_cost(every_tree(&model, &order));
            assert_close(tree.as_ref().map(|tree| tree.top.cost), expected, seed);
            assert_close(tree.and_then(|tree| best_listed(&model, &tree.joins)), expected, seed);
            found += u64::from(expected.is_some());
        }
    }
    assert!(CASES < found && found < 2 * CASES, "some shuffled orders admit a tree, some do not");
}

#[test]
fn a_small_join_gets_the_best_of_all_trees() {
    for (seed, graph) in random_graphs(tangled, 3..=6) {
        let model = Model::new(&graph);
        let count = graph.inputs.len();
        let trees = (0..count).permutations(count).flat_map(|order| every_tree(&model, &order));
        let listed = search(&graph, &[], unlimited()).and_then(|list| best_listed(&model, &list));
        assert_close(listed, lowest_cost(trees), seed);
    }
}

#[test]
fn a_larger_join_comes_close_to_the_optimum_and_never_loses_to_the_chunks() {
    let ratios = random_graphs(tangled, EXHAUSTIVE + 1..=EXHAUSTIVE + 3).map(|(seed, graph)| {
        let model = Model::new(&graph);
        let cost = best_listed(&model, &search(&graph, &[], unlimited()).unwrap()).unwrap();
        let mut stock = Search { budget: unlimited(), poll: || () };
        let stock = stock.as_written(&model, &in_chunks(graph.inputs.len()), &mut Vec::new());
        assert!(cost <= stock.unwrap().top.cost * (1.0 + 1e-9), "seed {seed}");
        cost / optimum(&model).top.cost
    });
    let ratios = ratios.collect_vec();
    let mean = ratios.iter().sum::<f64>() / ratios.len() as f64;
    let worst = ratios.iter().copied().fold(0.0, f64::max);
    assert!(mean < 1.02 && worst < 1.5, "mean {mean}, worst {worst}");
}

#[test]
fn the_order_from_a_driver_feeds_the_fewest_rows_into_its_joins() {
    for (seed, graph) in random_graphs(acyclic, 2..=7) {
        let model = Model::new(&graph);
        let rows_fed = |order: &[usize]| {
            let (mut part, mut fed) = (model.leaves[order[0]], 0.0);
            for leaf in order[1..].iter().map(|&input| &model.leaves[input]) {
                fed += part.rows;
                part = model.join(&part, leaf).filter(|_| part.adjoins(leaf.inputs))?;
            }
            Some(fed)
        };
        let count = graph.inputs.len();
        let driver = seed as usize % count;
        let orders = (0..count).permutations(count).filter(|order| order[0] == driver);
        let fewest = orders.filter_map(|order| rows_fed(&order)).min_by(f64::total_cmp);
        assert_close(rows_fed(&Orders::new(&model).driven_by(driver)), fewest, seed);
    }
}

#[test]
fn a_shortlist_is_complete_repeatable_and_built_from_the_bottom_up() {
    for (seed, graph) in random_graphs(tangled, 3..=40) {
        let stop = [Shortcut::EarlyStop { wanted: 0.01, leaders: graph.all(), keeps_order: true }];
        let list = search(&graph, &stop[..seed as usize % 2], unlimited()).unwrap();
        assert_eq!(search(&graph, &stop[..seed as usize % 2], unlimited()).as_ref(), Some(&list));
        assert!(list.is_sorted_by_key(|join| join.inputs().len()), "seed {seed}");
        assert!(list.iter().all_unique(), "seed {seed}");

        let mut made: HashSet<Set> = graph.all().iter().map(Set::of).collect();
        for join in &list {
            assert!(!join.0.meets(join.1), "seed {seed}");
            assert!(made.contains(&join.0) && made.contains(&join.1), "seed {seed}");
            made.insert(join.inputs());
        }
        assert!(best_listed(&Model::new(&graph), &list).is_some(), "seed {seed}");
    }
}

#[test]
fn no_tree_joins_a_dependent_input_before_what_it_depends_on() {
    for (seed, graph) in random_graphs(tangled, 3..=9) {
        let specials = graph.specials.iter().map(|special| (special.right, special.left));
        let laterals = graph.inputs.iter().enumerate().map(|(at, it)| (Set::of(at), it.needs));
        let tree = optimum(&Model::new(&graph));
        for (input, needs) in specials.chain(laterals) {
            let mut above = tree.joins.iter().filter(|join| join.inputs().meets(input));
            assert!(above.all(|join| needs.within(join.inputs())), "seed {seed}");
        }
    }
}

#[test]
fn inputs_that_nothing_links_are_still_joined() {
    for (seed, mut graph) in random_graphs(tangled, 3..=16) {
        let mut rng = Rng::with_seed(seed);
        graph.conditions.retain(|_| rng.bool());
        let list = search(&graph, &[], unlimited()).unwrap();
        assert!(best_listed(&Model::new(&graph), &list).is_some(), "seed {seed}");
    }
}

#[test]
fn a_budget_gives_a_complete_order_or_none() {
    for (seed, graph) in random_graphs(tangled, 9..=20) {
        let model = Model::new(&graph);
        let count = graph.inputs.len();
        assert_eq!(search(&graph, &[], Budget(count - 2)), None, "seed {seed}");
        let list = search(&graph, &[], Budget(count.pow(3) / 2));
        assert!(list.is_some_and(|list| best_listed(&model, &list).is_some()), "seed {seed}");
    }
}

#[test]
fn the_largest_join_with_extreme_sizes_has_a_finite_cost() {
    let mut graph = acyclic(&mut Rng::with_seed(1), Set::CAPACITY);
    graph.inputs.iter_mut().for_each(|input| input.rows = 1e30);
    let list = search(&graph, &[], Budget(1_000_000)).unwrap();
    assert!(best_listed(&Model::new(&graph), &list).unwrap().is_finite());
}
