//! Shortlists join orders for a plain [`Graph`]. Nothing here knows the server.
//!
//! A rough cost [`model`] makes trying an order cheap. A small join is searched exhaustively. For a
//! larger one, [`orders`] proposes sequences of the inputs, and [`tree`] finds the best bushy tree
//! that keeps to each (linearized dynamic programming). The best of those, and a greedy tree, are
//! then read off as other sequences and searched again, which can only improve them.
//!
//! The result is not one tree but a *shortlist* of joins that make up several. The server builds
//! them all and chooses by its own costs, which makes up for what the model does not know.

mod graph;
mod model;
mod orders;
mod set;
mod shortlist;
mod sizing;
#[cfg(test)]
mod tests;
mod tree;

use std::cmp::Ordering;
use std::ops::RangeInclusive;

pub use graph::{Condition, Graph, Input, Kind, Lookup, Prices, SharedKey, Special};
use model::{Model, Part, Pipeline};
use orders::Orders;
pub use set::Set;
pub use tree::{Budget, Join};
use tree::{CrossProducts, Tree, best_in_order, best_of_all, greedy};

/// The most members that are searched exhaustively.
const EXHAUSTIVE: usize = 10;
/// The most inputs that are tried as the driver.
const DRIVERS: usize = 24;
/// The most trees that are listed for one shortcut.
const PIPELINES: usize = 4;
/// Refinement ends after this many sequences in a row that improve nothing.
const PATIENCE: RangeInclusive<usize> = 6..=24;
/// A unit of effort is spent for each so many rows' worth of cost. Planning then takes a few
/// percent of the time that the plan takes to run.
const ROWS_PER_EFFORT: f64 = 2000.0;

/// How the stock planner divides a join. It searches each chunk on its own.
#[derive(Clone, Debug)]
pub enum Written {
    Input(usize),
    Chunk(Vec<Written>),
}

/// A reason why only a part of one input may have to be read, if that input drives the whole join.
pub enum Shortcut {
    /// Only so many of the join's rows are `wanted`, or if under 1, that fraction of them. They
    /// have to come from one of the `leaders`.
    EarlyStop { wanted: f64, leaders: Set, keeps_order: bool },
    /// Each worker reads a fraction of one of the `leaders`.
    Parallel { setup_cost: f64, leaders: Vec<(usize, f64)> },
}

impl Shortcut {
    fn pipelines(&self, join: &Part) -> Vec<Pipeline> {
        match *self {
            Shortcut::EarlyStop { wanted, leaders, keeps_order } => {
                let fraction = if wanted < 1.0 { wanted } else { (wanted / join.rows).min(1.0) };
                let leaders = leaders.iter().filter(|_| fraction < 1.0);
                leaders.map(|leader| Pipeline { leader, fraction, keeps_order }).collect()
            }
            Shortcut::Parallel { setup_cost, ref leaders } => (leaders.iter())
                .filter(|_| join.cost > setup_cost)
                .map(|&(leader, fraction)| Pipeline { leader, fraction, keeps_order: false })
                .collect(),
        }
    }
}

/// The joins for the server to build, each after all that make its halves. `None` if no complete
/// order was found within the budget. `poll` is called often, and may unwind.
pub fn shortlist(
    graph: &Graph,
    written: &Written,
    shortcuts: &[Shortcut],
    budget: Budget,
    poll: fn(),
) -> Option<Vec<Join>> {
    let mut search = Search { budget, poll };
    let model = Model::new(graph);
    let orders = Orders::new(&model);
    // A budget that is short goes first to what most needs it.
    let greedy = greedy(&model, &mut search.budget);
    let drivers = orders.drivers();
    let mut trees = Vec::new();
    search.drive(&model, &orders, &drivers[..drivers.len().min(1)], &mut trees);
    let mut stock_joins = Vec::new();
    let stock = search.as_written(&model, written, &mut stock_joins);
    trees.extend(stock.clone());
    search.drive(&model, &orders, drivers.get(1..).unwrap_or_default(), &mut trees);
    search.improve(&model, &mut trees, greedy);
    let best = trees.first()?;
    let mut pipelines = Vec::new();
    for shortcut in shortcuts {
        pipelines.extend(search.pipelines(&model, &orders, shortcut.pipelines(&best.top)));
    }
    Some(shortlist::choose(&model, &trees, &pipelines, stock.as_ref(), &stock_joins))
}

/// A dearer plan earns more effort, within a range.
fn effort(model: &Model, cost: f64, range: RangeInclusive<usize>) -> usize {
    let earned = cost / (model.graph.prices.row * ROWS_PER_EFFORT);
    (earned as usize).clamp(*range.start(), *range.end())
}

fn by_cost(a: &Tree, b: &Tree) -> Ordering {
    a.top.cost.total_cmp(&b.top.cost)
}

struct Search {
    budget: Budget,
    poll: fn(),
}

impl Search {
    /// Adds the best tree in the order from each driver, unless just reading it costs too much.
    fn drive(&mut self, model: &Model, orders: &Orders, drivers: &[usize], trees: &mut Vec<Tree>) {
        for &driver in drivers.iter().take(DRIVERS) {
            if trees.iter().all(|tree| model.leaves[driver].cost < tree.top.cost) {
                trees.extend(self.in_order(model, &orders.driven_by(driver)));
            }
        }
    }

    /// Adds the best tree that can be found from these, and sorts them by cost.
    fn improve(&mut self, model: &Model, trees: &mut Vec<Tree>, greedy: Option<Tree>) {
        if trees.is_empty() && greedy.is_none() {
            let written = Vec::from_iter(model.graph.all().iter());
            trees.extend(best_in_order(model, &written, CrossProducts::Allowed, &mut self.budget));
        }
        trees.sort_by(by_cost);
        if model.leaves.len() <= EXHAUSTIVE {
            let leaves: Vec<_> = model.leaves.iter().copied().map(Tree::leaf).collect();
            trees.extend(best_of_all(model, &leaves, &mut self.budget, |_| ()).or(greedy));
        } else {
            let starts = [trees.first().cloned(), greedy];
            trees.extend(starts.into_iter().flatten().map(|start| self.refined(model, start)));
        }
        trees.sort_by(by_cost);
    }

    /// The best trees for the most promising of some pipelines, at the cost of the part that is
    /// run.
    fn pipelines(&mut self, model: &Model, orders: &Orders, pipelines: Vec<Pipeline>) -> Vec<Tree> {
        let under = |pipeline| Model { pipeline: Some(pipeline), ..model.clone() };
        let cost = |pipeline: &Pipeline, tree: &Tree| tree.top.cost * pipeline.fraction;
        let mut found = Vec::new();
        for pipeline in pipelines.into_iter().take(DRIVERS) {
            let tree = self.in_order(&under(pipeline), &orders.driven_by(pipeline.leader));
            found.extend(tree.map(|tree| (pipeline, tree)));
        }
        found.sort_by(|a, b| cost(&a.0, &a.1).total_cmp(&cost(&b.0, &b.1)));
        let refine = |(pipeline, tree)| {
            let mut tree = self.refined(&under(pipeline), tree);
            tree.top.cost = cost(&pipeline, &tree);
            tree
        };
        found.into_iter().take(PIPELINES).map(refine).collect()
    }

    fn in_order(&mut self, model: &Model, order: &[usize]) -> Option<Tree> {
        (self.poll)();
        best_in_order(model, order, CrossProducts::Avoided, &mut self.budget)
    }

    /// Any way of reading off a tree's leaves admits that tree, and a different set of others.
    fn refined(&mut self, model: &Model, mut best: Tree) -> Tree {
        let mut coin = fastrand::Rng::with_seed(0);
        let mut failures = 0;
        while failures < effort(model, best.top.cost, PATIENCE) {
            match self.in_order(model, &best.order(|| coin.bool())) {
                Some(tree) if tree.top.cost < best.top.cost * 0.9999 => {
                    (best, failures) = (tree, 0)
                }
                _ => failures += 1,
            }
        }
        best
    }

    /// The best tree that keeps to the stock chunks. `joins` gets all that the stock search tries.
    fn as_written(
        &mut self,
        model: &Model,
        written: &Written,
        joins: &mut Vec<Join>,
    ) -> Option<Tree> {
        match written {
            Written::Input(input) => Some(Tree::leaf(model.leaves[*input])),
            Written::Chunk(members) if members.len() > EXHAUSTIVE => None,
            Written::Chunk(members) => {
                let members = members.iter().map(|member| self.as_written(model, member, joins));
                let members = members.collect::<Option<Vec<_>>>()?;
                (self.poll)();
                best_of_all(model, &members, &mut self.budget, |join| joins.push(join))
            }
        }
    }
}
