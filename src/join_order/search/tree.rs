//! Join trees, and three ways to find a cheap one.

use super::Set;
use super::model::{Model, Part};

/// A join of two disjoint sets of inputs. The pair is unordered: the server tries both ways.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Join(pub Set, pub Set);

impl Join {
    pub fn new(a: Set, b: Set) -> Join {
        Join(a.max(b), a.min(b))
    }

    pub fn inputs(self) -> Set {
        self.0 | self.1
    }
}

impl Part {
    pub fn last_join(&self) -> Join {
        Join::new(self.half, self.inputs - self.half)
    }
}

#[derive(Clone, Debug)]
pub struct Tree {
    pub top: Part,
    /// Each join comes after those that make its halves.
    pub joins: Vec<Join>,
}

impl Tree {
    pub fn leaf(top: Part) -> Tree {
        Tree { top, joins: Vec::new() }
    }

    /// Follows the halves of `top` down through `find`, as far as it knows them.
    fn trace(top: Part, find: impl Fn(Set) -> Option<Part>) -> Tree {
        let (mut joins, mut pending) = (Vec::new(), vec![top]);
        while let Some(part) = pending.pop() {
            let join = part.last_join();
            joins.push(join);
            pending.extend([join.0, join.1].into_iter().filter_map(&find));
        }
        joins.reverse();
        Tree { top, joins }
    }

    /// The join that makes `inputs`.
    pub fn join_of(&self, inputs: Set) -> Option<Join> {
        self.joins.iter().copied().find(|join| join.inputs() == inputs)
    }

    /// Its inputs from left to right, with the halves of a join swapped whenever `swap` says so.
    pub fn order(&self, mut swap: impl FnMut() -> bool) -> Vec<usize> {
        let (mut order, mut pending) = (Vec::new(), vec![self.top.inputs]);
        while let Some(inputs) = pending.pop() {
            match inputs.only().is_none().then(|| self.join_of(inputs)).flatten() {
                Some(Join(a, b)) => pending.extend(if swap() { [a, b] } else { [b, a] }),
                None => order.extend(inputs.iter()),
            }
        }
        order
    }
}

/// How many more joins may be priced. Counting them, unlike timing them, keeps plans repeatable.
pub struct Budget(pub usize);

impl Budget {
    fn spend(&mut self) -> Option<()> {
        self.0 = self.0.checked_sub(1)?;
        Some(())
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum CrossProducts {
    Avoided,
    Allowed,
}

/// The cheapest tree whose leaves are in the given order, in O(n³).
pub fn best_in_order(
    model: &Model,
    order: &[usize],
    cross_products: CrossProducts,
    budget: &mut Budget,
) -> Option<Tree> {
    let count = order.len();
    // For each position, the runs that start there and can be joined, each with its end.
    let mut runs: Vec<Vec<(usize, Part)>> = vec![Vec::new(); count + 1];
    let mut best: Vec<Option<Part>> = vec![None; count + 1];
    for start in (0..count).rev() {
        best[start + 1] = Some(model.leaves[order[start]]);
        for middle in start + 1..=count {
            let Some(left) = best[middle].take() else { continue };
            for (end, right) in &runs[middle] {
                if cross_products == CrossProducts::Allowed || left.adjoins(right.inputs) {
                    budget.spend()?;
                    model.offer(&left, right, &mut best[*end]);
                }
            }
            runs[start].push((middle, left));
        }
    }
    let (_, top) = runs[0].last().filter(|run| run.0 == count)?;
    Some(Tree::trace(*top, |inputs| {
        let start = order.iter().position(|&input| inputs.has(input))?;
        runs[start][1..].iter().map(|run| run.1).find(|part| part.inputs == inputs)
    }))
}

/// The tree that comes of always making the join that adds the least cost and rows, in O(n³).
pub fn greedy(model: &Model, budget: &mut Budget) -> Option<Tree> {
    let mut waiting = model.leaves.clone();
    let (mut parts, mut options) = (Vec::<Part>::new(), Vec::<(f64, Part)>::new());
    let mut joins = Vec::new();
    loop {
        for a in waiting.drain(..) {
            for b in parts.iter().filter(|b| a.adjoins(b.inputs)) {
                budget.spend()?;
                let added =
                    |it: &Part| it.cost - a.cost - b.cost + it.rows * model.graph.prices.row;
                options.extend(model.join(&a, b).map(|part| (added(&part), part)));
            }
            parts.push(a);
        }
        if let [top] = parts[..] {
            return Some(Tree { top, joins });
        }
        let (_, best) = *options.iter().min_by(|a, b| a.0.total_cmp(&b.0))?;
        options.retain(|option| !option.1.inputs.meets(best.inputs));
        parts.retain(|part| !part.inputs.meets(best.inputs));
        joins.push(best.last_join());
        waiting.push(best);
    }
}

/// The cheapest of all trees over some subtrees, in O(3ⁿ). Every legal join goes to `seen`.
pub fn best_of_all(
    model: &Model,
    members: &[Tree],
    budget: &mut Budget,
    mut seen: impl FnMut(Join),
) -> Option<Tree> {
    // Indexed by a bit for each member.
    let mut best: Vec<Option<Part>> = vec![None; 1 << members.len()];
    for subset in 1..best.len() {
        let lowest = subset.trailing_zeros() as usize;
        let others = subset ^ (1 << lowest);
        let mut found = (others == 0).then(|| members[lowest].top);
        let mut half = others;
        while half != 0 {
            if let (Some(a), Some(b)) = (&best[half], &best[subset ^ half])
                && a.adjoins(b.inputs)
            {
                budget.spend()?;
                if model.offer(a, b, &mut found) {
                    seen(Join::new(a.inputs, b.inputs));
                }
            }
            half = (half - 1) & others;
        }
        best[subset] = found;
    }
    let mut tree = Tree::trace((*best.last()?)?, |inputs| {
        let bits = members.iter().enumerate().filter(|(_, member)| member.top.inputs.meets(inputs));
        let subset: usize = bits.map(|(number, _)| 1 << number).sum();
        best[subset].filter(|_| !subset.is_power_of_two())
    });
    tree.joins.splice(..0, members.iter().flat_map(|member| member.joins.iter().copied()));
    Some(tree)
}
