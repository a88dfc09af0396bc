//! Chooses the joins that the server will build, which is where planning time goes.

use hashbrown::HashSet;

use super::Set;
use super::model::Model;
use super::tree::{Join, Tree};

/// The joins that may be built for each input: at least, and at most.
const LEAST: f64 = 4.0;
const MOST: f64 = 16.0;
/// Between those, one more join is built for this much cost, in units of the cost of a row. Planning
/// then adds a few percent to the time that the plan takes to run.
const ROWS_PER_JOIN: f64 = 2000.0;
/// A tree that the model prices this many times above the best is not worth building.
const HOPELESS: f64 = 3.0;

pub struct Shortlist {
    joins: Vec<Join>,
    listed: HashSet<Join>,
    room: usize,
}

impl Shortlist {
    pub fn new(model: &Model, best: &Tree) -> Self {
        let inputs = model.leaves.len() as f64;
        let earned = best.top.cost / (model.graph.prices.row * ROWS_PER_JOIN);
        let room = earned.max(LEAST * inputs).min(MOST * inputs) as usize;
        let mut list = Self { joins: Vec::new(), listed: HashSet::new(), room };
        list.require(best);
        list
    }

    pub fn require(&mut self, tree: &Tree) {
        self.add(&tree.joins);
    }

    /// Fills the room that is left with rivals of the best tree, which is the first of `trees`.
    pub fn widen(&mut self, model: &Model, trees: &[Tree], stock: Option<(&Tree, &[Join])>) {
        let best = &trees[0];
        let has_a_chance = |tree: &Tree| tree.top.cost <= best.top.cost * HOPELESS;
        if let Some((tree, joins)) = stock.filter(|stock| has_a_chance(stock.0)) {
            self.require(tree);
            self.add_if_room(joins);
        }
        for tree in trees.iter().filter(|tree| has_a_chance(tree)) {
            self.add_if_room(&tree.joins);
        }
        for rotation in rotations(model, best) {
            self.add_if_room(&rotation);
        }
    }

    /// Smaller joins come first. Among equals the best tree's does, since the server estimates the
    /// rows of a join from the first pair that it is given.
    pub fn into_joins(mut self) -> Vec<Join> {
        self.joins.sort_by_key(|join| join.inputs().len());
        self.joins
    }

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
