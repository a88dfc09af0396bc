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

pub struct Model<'a> {
    pub graph: &'a Graph,
    /// Each input on its own.
    pub leaves: Vec<Part>,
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
        Self { graph, leaves }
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
        let (few, many) = match (left.whole_rows(), right.whole_rows()) {
            (left, right) if left < right => (left, right),
            (left, right) => (right, left),
        };
        let hash_join = few * (row + operator) + many * 1.5 * operator + rows * row;
        let nested_loop = few * many * (row + operator);
        let mut cost = left.cost + right.cost + hash_join.min(nested_loop);
        cost = cost.min(self.lookup_cost(left, right));
        if kind.is_reversible() {
            cost = cost.min(self.lookup_cost(right, left));
        }
        cost
    }

    /// Of a nested loop that looks up `inner` for each row of `outer`.
    fn lookup_cost(&self, outer: &Part, inner: &Part) -> f64 {
        let Some(inner) = inner.inputs.only() else { return f64::INFINITY };
        let Graph { inputs, prices, .. } = self.graph;
        let loops = outer.whole_rows();
        let usable = inputs[inner].lookups.iter().filter(|it| it.needs.within(outer.inputs));
        let costs = usable.map(|lookup| {
            // Repeated keys can be answered from a cache.
            let keys = lookup.needs.only().map_or(loops, |source| inputs[source].rows);
            let cached = keys * lookup.cost + loops * (prices.row + prices.operator);
            cached.min(loops * lookup.cost) + loops * lookup.rows * prices.row
        });
        outer.cost + costs.fold(f64::INFINITY, f64::min)
    }
}
