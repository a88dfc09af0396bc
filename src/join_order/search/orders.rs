//! Promising orders of the inputs, one for each input that could drive the join.
//!
//! This is the IKKBZ algorithm (Ibaraki and Kameda; Krishnamurthy, Boral and Zaniolo). On a graph
//! without cycles it finds the left-deep order that feeds the fewest rows into its joins. Unlike a
//! greedy order, it sees a selective filter that lies several joins away.

use super::Set;
use super::graph::{Graph, Kind};
use super::model::Model;

pub struct Orders<'a> {
    graph: &'a Graph,
    /// For each input, its neighbours, with the rows that each yields for one of its own.
    edges: Vec<Vec<(usize, f64)>>,
}

/// Inputs that are best joined one straight after the other.
struct Run {
    inputs: Vec<usize>,
    /// The rows that come out, and the rows that its joins are fed, for each row that goes in.
    fan_out: f64,
    work: f64,
}

impl Run {
    /// Of two runs that can go in either order, the one of lower rank goes first.
    fn rank(&self) -> f64 {
        (self.fan_out - 1.0) / self.work
    }
}

impl<'a> Orders<'a> {
    pub fn new(model: &Model<'a>) -> Self {
        let graph = model.graph;
        let edge = |from: usize, to: usize| {
            let entered = graph.specials.iter().rfind(|it| it.right.has(to) && !it.right.has(from));
            let matches = graph.inputs[to].rows * graph.selectivity(Set::of(from), Set::of(to));
            (to, entered.map_or(Kind::Inner, |special| special.kind).fan_out(matches))
        };
        let edges_of = |from: usize| {
            let others = (graph.all() - Set::of(from)).iter();
            let neighbours = others.filter(|&to| model.leaves[from].adjoins(Set::of(to)));
            neighbours.map(|to| edge(from, to)).collect()
        };
        Self { graph, edges: graph.all().iter().map(edges_of).collect() }
    }

    /// The inputs that can come first, those with the fewest rows before the others.
    pub fn drivers(&self) -> Vec<usize> {
        let inputs = &self.graph.inputs;
        let mut drivers: Vec<_> =
            self.graph.all().iter().filter(|&input| self.is_ready(input, Set::EMPTY)).collect();
        drivers.sort_by(|&a, &b| inputs[a].rows.total_cmp(&inputs[b].rows));
        drivers
    }

    pub fn driven_by(&self, driver: usize) -> Vec<usize> {
        let runs = Self::runs(&self.spanning_tree(driver), driver, 1.0);
        self.made_legal(runs.into_iter().flat_map(|run| run.inputs).collect())
    }

    /// The edges that leave each input, chosen by Prim's algorithm for the lowest fan-out.
    fn spanning_tree(&self, root: usize) -> Vec<Vec<(usize, f64)>> {
        let mut children = vec![Vec::new(); self.edges.len()];
        let mut nearest: Vec<Option<(usize, f64)>> = vec![None; self.edges.len()];
        let (mut outside, mut newest) = (self.graph.all() - Set::of(root), root);
        loop {
            for &(to, fan_out) in &self.edges[newest] {
                if nearest[to].is_none_or(|(_, lowest)| fan_out < lowest) {
                    nearest[to] = Some((newest, fan_out));
                }
            }
            let reachable = outside.iter().filter_map(|input| Some((input, nearest[input]?)));
            let Some((next, (parent, fan_out))) = reachable.min_by(|a, b| a.1.1.total_cmp(&b.1.1))
            else {
                return children;
            };
            children[parent].push((next, fan_out));
            (outside, newest) = (outside - Set::of(next), next);
        }
    }

    /// The subtree under `input` as runs of ascending rank.
    fn runs(children: &[Vec<(usize, f64)>], input: usize, fan_out: f64) -> Vec<Run> {
        let subtrees = children[input].iter();
        let mut below: Vec<Run> =
            subtrees.flat_map(|&(child, fan_out)| Self::runs(children, child, fan_out)).collect();
        below.sort_by(|a, b| a.rank().total_cmp(&b.rank()));

        // What would go before `input` if it could goes straight after it.
        let mut first = Run { inputs: vec![input], fan_out, work: 1.0 };
        let mut below = below.into_iter().peekable();
        while let Some(next) = below.next_if(|next| next.rank() < first.rank()) {
            first.inputs.extend(next.inputs);
            first.work += first.fan_out * next.work;
            first.fan_out *= next.fan_out;
        }
        std::iter::once(first).chain(below).collect()
    }

    /// Delays each input until it is ready, and keeps the right side of a special join together.
    fn made_legal(&self, mut wanted: Vec<usize>) -> Vec<usize> {
        let (mut order, mut placed) = (Vec::with_capacity(wanted.len()), Set::EMPTY);
        while !wanted.is_empty() {
            let sides = self.graph.specials.iter().map(|special| special.right);
            let begun = sides.filter(|side| side.meets(placed) && !side.within(placed));
            let side = begun.min_by_key(|side| side.len());
            let fits = |&input: &usize| {
                side.is_none_or(|side| side.has(input)) && self.is_ready(input, placed)
            };
            let next = wanted.remove(wanted.iter().position(fits).unwrap_or(0));
            placed |= Set::of(next);
            order.push(next);
        }
        order
    }

    fn is_ready(&self, input: usize, placed: Set) -> bool {
        let mut around = self.graph.specials.iter().filter(|special| special.right.has(input));
        self.graph.inputs[input].needs.within(placed)
            && around.all(|special| {
                special.left.within(placed)
                    || (special.kind.is_reversible() && placed.within(special.right))
            })
    }
}
