//! Correcting the estimates of a generic plan, in which keys are parameters.
//!
//! The server costs every shard as if it had all the keys. Against a custom plan that we have
//! trimmed, a generic plan would then always look the dearer, and a prepared statement would be
//! planned anew for each execution, which costs more than the plan saves.
//!
//! Only index scans are corrected. A scan that tests a parameter array on each row does not hash it
//! as it would a constant list, so for a large batch a custom plan really is better there.

use super::conjunct::{Conjunct, Origin};
use crate::pg::{Family, Prices, Rel, Restriction, Shape};
use crate::runtime::Share;
use crate::runtime::source::{ASSUMED_ELEMENTS, LEAST_PARAMETERS};
use crate::shards::{Reason, Shards};

/// Scales the estimates of a leaf whose filter tests a slice, from ten keys to its share of them.
pub fn for_slice(rel: Rel, share: &Share) {
    let tests_slice = |conjunct: &Restriction| match conjunct.clause().shape() {
        Shape::Any(call) => call.right.equals(share.columns[0].right),
        _ => false,
    };
    if let Some(conjunct) = rel.filter().iter().find(tests_slice) {
        scale(rel, share.count / ASSUMED_ELEMENTS, Some(conjunct));
    }
}

/// The share of a conjunct's keys that each shard holds, if it has parameters for keys, is not
/// split, and few shards are started. A search for another shard's key finds nothing, and up to
/// [`LEAST_PARAMETERS`] of them take less time than planning one arm.
pub fn dilution(conjunct: &Conjunct, shards: &Shards) -> Option<f64> {
    let clause = conjunct.source.clause();
    let has_parameter = || clause.contains(&mut |node| matches!(node.shape(), Shape::Parameter(_)));
    let is_keyed = matches!(conjunct.arms, Err(Reason::ValueNotConstant));
    (conjunct.origin == Origin::Filter && is_keyed && has_parameter()).then_some(())?;

    let arms = match clause.shape() {
        Shape::Or(arms) => Some(arms.len()),
        Shape::Any(call) => call.right.array_elements().map(|elements| elements.len()),
        _ => None,
    };
    // The server starts only the partitions that some arm reaches.
    let reached = arms.filter(|_| shards.rel().family() == Some(Family::Partitions));
    let started = reached.unwrap_or(usize::MAX).min(shards.live());
    (started < LEAST_PARAMETERS).then(|| 1.0 / shards.live() as f64)
}

/// Scales a leaf's rows, and the cost of the index scans that search `by` a conjunct, or by any.
pub fn scale(rel: Rel, factor: f64, by: Option<Restriction>) {
    if rel.is_foreign() {
        return;
    }
    let factor = factor.min(rel.tuples().max(1.0) / rel.rows());
    for path in rel.paths().filter(|path| !path.is_parameterized()) {
        path.scale_rows(factor);
        if by.map_or(!path.is_sequential(), |conjunct| path.searches_by(conjunct)) {
            path.scale_cost(factor, Prices::current().idle_partition);
        }
    }
    rel.set_rows(rel.rows() * factor);
}
