//! Whether two parts of a join may be joined, and roughly what that would cost.
//!
//! The model only shortlists orders, about a hundred times faster than the server could try them.
//! It allows fewer orders than the server does, and knows only hash joins and nested loops. The
//! server has the last word on both legality and cost.

use super::Set;
use super::graph::{Graph, Kind, Prices};

/// Keeps products of row counts finite.
const MOST_ROWS: f64 = 1e100;

/// Some inputs, joined.
#[derive(Clone, Copy, Debug)]
pub struct Part {
    pub inputs: Set,
    /// May be under 1, so that it does not depend on the order of the joins.
    pub rows: f64,
    pub cost: f64,
    /// The inputs of one half of its last join.
    pub half: Set,
    neighbours: Set,
    needs: Set,
}

#[derive(Clone)]
pub struct Model<'a> {
    pub graph: &'a Graph,
    /// Each input on its own.
    pub leaves: Vec<Part>,
    pub pipeline: Option<Pipeline>,
}

/// A plan in which the rows of one input stream through every join, and only some of them are read.
#[derive(Clone, Copy)]
pub struct Pipeline {
    pub leader: usize,
    /// The share of the leader's rows that is read. Work that is done up front is not shared, so
    /// costs are given as if all rows were read and that work weighed so much more.
    pub fraction: f64,
    /// Rules out hash joins.
    pub keeps_order: bool,
}

impl Part {
    pub fn adjoins(&self, other: Set) -> bool {
        self.neighbours.meets(other)
    }

    fn whole_rows(&self) -> f64 {
        self.rows.max(1.0)
    }
}

impl<'a> Model<'a> {
    pub fn new(graph: &'a Graph) -> Self {
        let leaves = (graph.inputs.iter().zip(graph.neighbours()).enumerate())
            .map(|(number, (input, neighbours))| Part {
                inputs: Set::of(number),
                rows: input.rows,
                cost: input.cost,
                half: Set::EMPTY,
                neighbours,
                needs: input.needs,
            })
            .collect();
        Self { graph, leaves, pipeline: None }
    }

    /// `None` if it is not legal.
    pub fn join(&self, a: &Part, b: &Part) -> Option<Part> {
        let mut part = None;
        self.offer(a, b, &mut part);
        part
    }

    /// Offers the join of `a` and `b` as a way to make `best`, and tells whether it is legal.
    pub fn offer(&self, a: &Part, b: &Part, best: &mut Option<Part>) -> bool {
        let Some((kind, left, right)) = self.arrange(a, b) else { return false };
        let rows = best.as_ref().map_or_else(|| self.rows(kind, left, right), |best| best.rows);
        let cost = self.cost(kind, left, right, rows.max(1.0));
        if best.as_ref().is_none_or(|best| cost < best.cost) {
            let inputs = a.inputs | b.inputs;
            let (neighbours, needs) = (a.neighbours | b.neighbours, (a.needs | b.needs) - inputs);
            *best = Some(Part { inputs, rows, cost, half: a.inputs, neighbours, needs });
        }
        true
    }

    /// The kind of join between two parts, with its left and right side. `None` if it is illegal.
    fn arrange<'p>(&self, a: &'p Part, b: &'p Part) -> Option<(Kind, &'p Part, &'p Part)> {
        let both = a.inputs | b.inputs;
        let mut found = None;
        let mut is_inside_right_side = false;
        for special in self.graph.specials.iter().filter(|special| special.right.meets(both)) {
            let whole = special.left | special.right;
            if both.within(special.right) {
                is_inside_right_side = true;
            } else if !whole.within(a.inputs) && !whole.within(b.inputs) {
                let (left, right) = if special.right == a.inputs { (b, a) } else { (a, b) };
                let fits = special.right == right.inputs && special.left.within(left.inputs);
                if !fits || found.replace((special.kind, left, right)).is_some() {
                    return None;
                }
            }
        }
        let (kind, left, right) = found.unwrap_or(match a.needs.meets(b.inputs) {
            true => (Kind::Inner, b, a),
            false => (Kind::Inner, a, b),
        });
        // A lateral input waits for what it needs, unless a special join makes it go first.
        let is_waiting = !(a.needs | b.needs).within(both);
        (!left.needs.meets(right.inputs) && (is_inside_right_side || !is_waiting))
            .then_some((kind, left, right))
    }

    fn rows(&self, kind: Kind, left: &Part, right: &Part) -> f64 {
        let matches = right.rows * self.graph.selectivity(left.inputs, right.inputs);
        (left.rows * kind.fan_out(matches)).min(MOST_ROWS)
    }

    fn cost(&self, kind: Kind, left: &Part, right: &Part, rows: f64) -> f64 {
        let Prices { row, operator } = self.graph.prices;
        if right.needs.meets(left.inputs) {
            return left.cost + left.whole_rows() * (right.cost + right.whole_rows() * row);
        }
        let driven_by = |outer: &Part, inner: &Part, may_look_up: bool| {
            let (weight, keeps_order) = match self.pipeline {
                Some(it) if inner.inputs.has(it.leader) => return f64::INFINITY,
                Some(it) if outer.inputs.has(it.leader) => (1.0 / it.fraction, it.keeps_order),
                _ => (1.0, false),
            };
            let (probes, kept) = (outer.whole_rows(), inner.whole_rows());
            let is_input = inner.half.is_empty();
            let first_scan = if is_input { inner.cost } else { inner.cost * weight };
            let mut cost = first_scan + probes * kept * (row + operator);
            if !keeps_order {
                // The server charges next to nothing for the matches in a table with a unique key.
                let is_unique = is_input && rows <= probes * 1.01;
                let matching = if is_unique { 0.0 } else { probes * operator / 2.0 + rows * row };
                let build = inner.cost + kept * (row + operator);
                cost = cost.min(build * weight + probes * operator + matching);
            }
            outer.cost + if may_look_up { cost.min(self.lookup_cost(outer, inner)) } else { cost }
        };
        driven_by(left, right, true).min(driven_by(right, left, kind.is_reversible()))
    }

    /// Of looking up `inner` for each row of `outer`.
    fn lookup_cost(&self, outer: &Part, inner: &Part) -> f64 {
        let Some(inner) = inner.inputs.only() else { return f64::INFINITY };
        let Graph { inputs, prices, .. } = self.graph;
        let loops = outer.whole_rows();
        let usable = inputs[inner].lookups.iter().filter(|it| it.needs.within(outer.inputs));
        let costs = usable.map(|lookup| {
            // Repeated keys can be answered from a cache.
            let keys = lookup.needs.only().map_or(loops, |source| inputs[source].rows);
            let keys = keys.min(inputs[inner].size);
            let cached = keys * lookup.cost + loops * (prices.row + prices.operator);
            cached.min(loops * lookup.cost) + loops * lookup.rows * prices.row
        });
        costs.fold(f64::INFINITY, f64::min)
    }
}
