//! Keeping a filter's order of evaluation when its clauses shrink.
//!
//! The server splits a clause at its ANDs and runs the pieces cheapest first. In
//! `digits(s) AND (k=1 AND s::int > 5 OR ...)` a long OR runs after its guard; trimmed, it would be
//! the cheaper of the two and the cast would raise. So once a child's paths are costed, each piece
//! is given the cost of the conjunct it came from. The server's sort is stable, and leaves the
//! pieces where that conjunct stood, in their written order. A piece that cannot raise goes first,
//! where it guards at least as much as before, even if the stock plan had made it an index
//! condition.

use super::hazard::Hazard;
use crate::pg::{Expr, Planner, Rel};

/// A clause handed to a child, with the cost of the conjunct that it stands for.
pub struct Pin {
    pub clause: Expr,
    pub cost: f64,
}

/// Sets the costs of the clauses that the pins became in the child's filter.
pub fn apply(pins: &[Pin], child: Rel) {
    let filter = child.filter();
    let mut next = 0;
    for pin in pins {
        for piece in child.inherit_conjuncts(pin.clause) {
            // The server drops a piece that it finds to be always true. In a table's own filter it
            // moves equalities to the end.
            let mut places = (next..filter.len()).chain(0..next);
            let Some(at) = places.find(|&at| filter.get(at).clause().equals(piece)) else {
                continue;
            };
            filter.get(at).set_cost(pin.cost);
            next = at + 1;
        }
    }
}

/// The pins for what is left of a conjunct that had this cost.
pub fn pins_for(trimmed: Expr, cost: f64, planner: Planner) -> impl Iterator<Item = Pin> {
    trimmed.terms().map(move |clause| Pin {
        clause,
        cost: if Hazard::of(clause, planner).raises { cost } else { 0.0 },
    })
}

/// Keeps a term without columns from becoming a one-time filter, if it can raise.
///
/// The server runs such a filter before it reads any row, while the whole OR might never have got
/// to that term. One arm that the shard does not need, placed last, keeps the clause an OR with
/// columns in it.
pub fn shield(trimmed: Expr, whole: Expr, kept_arms: &[usize], planner: Planner) -> Expr {
    let mut terms = trimmed.terms().map(|term| Hazard::of(term, planner));
    if !terms.any(|term| term.raises && !term.has_columns) {
        return trimmed;
    }
    let mut arms = whole.children().into_iter().enumerate();
    match arms
        .find(|(position, arm)| kept_arms.binary_search(position).is_err() && arm.has_columns())
    {
        Some((_, spare)) => Expr::or([trimmed, spare]),
        None => whole,
    }
}
