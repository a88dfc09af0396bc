//! Shortlists join orders for a plain [`Graph`]. Nothing here knows the server.
//!
//! A rough cost [`model`] makes trying an order cheap. A small join is searched exhaustively. For a
//! larger one, [`orders`] proposes sequences of the inputs, and [`tree`] finds the best bushy tree
//! that keeps to each (linearized dynamic programming: Neumann and Radke, 2018). The best tree is
//! then read off as other sequences and searched again, which can only improve it.
//!
//! The result is not one tree but a *shortlist* of joins that make up several. The server builds
//! them all and chooses by its own costs, which makes up for what the model does not know.

mod graph;
mod model;
mod orders;
mod set;
mod shortlist;
mod tree;

pub use graph::{Condition, Graph, Input, Kind, Lookup, Prices, SharedKey, Special};
use model::Model;
use orders::Orders;
pub use set::Set;
use shortlist::Shortlist;
pub use tree::{Budget, Join};
use tree::{CrossProducts, Tree, best_in_order, best_of_all};

/// The most members that are searched exhaustively.
const EXHAUSTIVE: usize = 10;
/// The most inputs that are tried as the driver.
const DRIVERS: usize = 24;
/// Refinement ends after this many sequences in a row that improve nothing.
const PATIENCE: usize = 12;

/// How the stock planner divides a join. It searches each chunk on its own.
#[derive(Clone, Debug)]
pub enum Written {
    Input(usize),
    Chunk(Vec<Written>),
}

/// Set when only the first rows of the join are wanted.
pub struct EarlyStop {
    /// How many, or if under 1, what fraction.
    pub wanted: f64,
    /// The inputs that could deliver them in the order wanted.
    pub leaders: Vec<usize>,
}

/// The joins for the server to build, each after all that make its halves. `None` if no complete
/// order was found within the budget. `poll` is called often, and may unwind.
pub fn shortlist(
    graph: &Graph,
    written: &Written,
    early_stop: Option<&EarlyStop>,
    budget: Budget,
    poll: fn(),
) -> Option<Vec<Join>> {
    let mut search = Search { budget, poll };
    let model = Model::new(graph);
    let mut stock_joins = Vec::new();
    let stock = search.as_written(&model, written, &mut stock_joins);
    let trees = search.trees(&model, stock.clone());
    let best = trees.first()?;

    let mut list = Shortlist::new(&model, best);
    if let Some(EarlyStop { wanted, leaders }) = early_stop {
        let fraction = if *wanted < 1.0 { *wanted } else { wanted / best.top.rows };
        for &leader in leaders.iter().filter(|_| fraction < 1.0) {
            let graph = graph.led_by(leader, fraction);
            let model = Model::new(&graph);
            let order = Orders::new(&model).driven_by(leader);
            if let Some(tree) = search.in_order(&model, &order) {
                list.require(&search.refined(&model, tree));
            }
        }
    }
    list.widen(&model, &trees, stock.as_ref().map(|stock| (stock, &stock_joins[..])));
    Some(list.into_joins())
}

struct Search {
    budget: Budget,
    poll: fn(),
}

impl Search {
    /// Good trees, cheapest first. None is missing that is cheaper than `stock`.
    fn trees(&mut self, model: &Model, stock: Option<Tree>) -> Vec<Tree> {
        let orders = Orders::new(model);
        let mut trees = Vec::from_iter(stock);
        for driver in orders.drivers().into_iter().take(DRIVERS) {
            trees.extend(self.in_order(model, &orders.driven_by(driver)));
        }
        if trees.is_empty() {
            let written = Vec::from_iter(model.graph.all().iter());
            trees.extend(best_in_order(model, &written, CrossProducts::Allowed, &mut self.budget));
        }
        let by_cost = |a: &Tree, b: &Tree| a.top.cost.total_cmp(&b.top.cost);
        trees.sort_by(by_cost);
        if model.leaves.len() <= EXHAUSTIVE {
            let leaves: Vec<_> = model.leaves.iter().copied().map(Tree::leaf).collect();
            trees.extend(best_of_all(model, &leaves, &mut self.budget, |_| ()));
        } else if let Some(best) = trees.first() {
            trees.push(self.refined(model, best.clone()));
        }
        trees.sort_by(by_cost);
        trees
    }

    fn in_order(&mut self, model: &Model, order: &[usize]) -> Option<Tree> {
        (self.poll)();
        best_in_order(model, order, CrossProducts::Avoided, &mut self.budget)
    }

    /// Any way of reading off a tree's leaves admits that tree, and a different set of others.
    fn refined(&mut self, model: &Model, mut best: Tree) -> Tree {
        let mut coin = fastrand::Rng::with_seed(0);
        let mut failures = 0;
        while failures < PATIENCE {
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
