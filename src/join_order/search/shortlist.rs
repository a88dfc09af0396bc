//! Chooses the joins that the server will build, which is where planning time goes.

use hashbrown::HashSet;

use super::model::Model;
use super::sizing::sizing_joins;
use super::tree::{Join, Tree};
use super::{Set, effort};

/// The joins that may be built for each input: at least, and at most.
const LEAST: usize = 3;
const MOST: usize = 16;
/// A tree that the model prices this many times above the best is not worth building.
const HOPELESS: f64 = 3.0;
/// A pipeline is listed, room or not, unless it is priced this many times above the best.
const PROMISING: f64 = 1.5;
/// A stock search of up to so many joins for each input takes about as long as ours.
const QUICK: usize = 30;
/// A plan that costs so many rows for each of those joins can afford them all, beside our own.
const ROWS_PER_STOCK_JOIN: f64 = 400.0;

/// `trees` is sorted by cost. `stock` is the best tree within the stock chunks, and `stock_joins`
/// are all that the stock search would build.
pub fn choose(
    model: &Model,
    trees: &[Tree],
    pipelines: &[Tree],
    stock: Option<&Tree>,
    stock_joins: &[Join],
) -> Vec<Join> {
    let best = &trees[0];
    let lowest = pipelines.iter().map(|tree| tree.top.cost).fold(best.top.cost, f64::min);
    let within = |factor: f64| move |tree: &&Tree| tree.top.cost <= lowest * factor;
    let inputs = model.leaves.len();
    let room = effort(model, lowest, LEAST * inputs..=MOST * inputs);

    let mut list = Shortlist { joins: Vec::new(), listed: HashSet::new(), room };
    let is_quick = stock_joins.len() <= QUICK * inputs;
    let is_dear = lowest >= stock_joins.len() as f64 * ROWS_PER_STOCK_JOIN * model.graph.prices.row;
    if is_quick && is_dear && stock.filter(within(HOPELESS)).is_some() {
        list.add(stock_joins);
    }
    list.add(&sizing_joins(model, best, room));
    list.add(&best.joins);
    pipelines.iter().filter(within(PROMISING)).for_each(|tree| list.add(&tree.joins));
    if let Some(stock) = stock.filter(within(HOPELESS)) {
        list.add(&stock.joins);
        list.add_if_room(stock_joins);
    }
    for tree in pipelines.iter().chain(trees).filter(within(HOPELESS)) {
        list.add_if_room(&tree.joins);
    }
    for tree in std::iter::once(best).chain(pipelines).filter(within(PROMISING)) {
        rotations(model, tree).iter().for_each(|rotation| list.add_if_room(rotation));
    }
    // The sort is stable, since the first join that makes a set gives it its row estimate.
    list.joins.sort_by_key(|join| join.inputs().len());
    list.joins
}

struct Shortlist {
    joins: Vec<Join>,
    listed: HashSet<Join>,
    room: usize,
}

impl Shortlist {
    fn add(&mut self, joins: &[Join]) {
        self.joins.extend(joins.iter().filter(|join| self.listed.insert(**join)));
    }

    fn add_if_room(&mut self, joins: &[Join]) {
        let new = joins.iter().filter(|join| !self.listed.contains(*join)).count();
        if self.joins.len() + new <= self.room {
            self.add(joins);
        }
    }
}

/// Each way to make a join `(a b) c` of the tree as `(a c) b` instead, without a cross product.
fn rotations(model: &Model, tree: &Tree) -> Vec<[Join; 2]> {
    let adjoin = |a: Set, b: Set| a.iter().any(|input| model.leaves[input].adjoins(b));
    let mut found = Vec::new();
    for (pair, c) in tree.joins.iter().flat_map(|&Join(x, y)| [(x, y), (y, x)]) {
        let halves = tree.join_of(pair).into_iter().flat_map(|Join(a, b)| [(a, b), (b, a)]);
        let linked = halves.filter(|&(a, _)| adjoin(a, c));
        found.extend(linked.map(|(a, b)| [Join::new(a, c), Join::new(a | c, b)]));
    }
    found
}
