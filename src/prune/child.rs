//! What is remembered of a child between giving it a filter and the server's building its paths.

use super::order::{self, Pin};
use crate::pg::{Expr, Prices, Rel, Restriction, Shape};
use crate::probe::{self, Enforced, Keys};
use crate::runtime::{Role, Share};
use crate::shards::Subtree;

/// What the server takes an array parameter to hold.
const ASSUMED_ELEMENTS: f64 = 10.0;

/// A cached plan locks a partition, and prunes it, even when it has no keys for it. That takes
/// about as long as handling this many rows.
const IDLE_PARTITION_ROWS: f64 = 10.0;

/// An OR that was kept out of a child's filter.
pub struct Withheld {
    pub keys: Keys,
    pub conjunct: Restriction,
    /// What is left of it for this child, over the parent's columns.
    pub clause: Expr,
}

/// A child whose filter differs from the one that a stock server would give it.
#[derive(Default)]
pub struct Child {
    /// Something in the filter can raise, so the order of its clauses matters.
    pub can_raise: bool,
    pub pins: Vec<Pin>,
    /// See [`super::veil`].
    pub veiled: bool,
    pub subtree: Subtree,
    pub withheld: Option<Withheld>,
    pub shares: Vec<Share>,
    /// How many keys it looks up: the arms of its longest conjunct, or its share of an array.
    pub keys: f64,
}

impl Child {
    /// The child holds rows, and the server has built its paths.
    pub fn finish(self, rel: Rel) {
        if rel.is_proven_empty() {
            return;
        }
        let keys = |share: &Share, clause: Restriction| Keys {
            columns: share.columns.clone(),
            count: share.count,
            security_level: clause.security_level(),
        };
        let mut outcome = self.withheld.map(|Withheld { keys, conjunct, clause }| {
            probe::enforce(rel, &keys, conjunct, || rel.inherit(clause))
        });
        for share in &self.shares {
            if let Role::Batch(conjunct, top) = share.role {
                assert!(outcome.is_none(), "a child is kept from one conjunct at most");
                let clause = || rel.inherit_from(top, conjunct.clause());
                outcome = Some(probe::enforce(rel, &keys(share, conjunct), conjunct, clause));
            }
        }
        for share in &self.shares {
            match share.role {
                Role::List => correct_estimates(rel, share),
                Role::Join(clause)
                    if probe::is_candidate(rel) && !matches!(outcome, Some(Enforced::ByProbe)) =>
                {
                    probe::offer(rel, &keys(share, clause));
                }
                _ => {}
            }
        }
        order::apply(&self.pins, rel);
        if let (Some(Enforced::ByFilter(conjunct)), true) = (outcome, self.can_raise) {
            conjunct.set_cost(0.0);
        }
    }
}

/// The server has estimated a slice as it does any array parameter, as though every partition had
/// ten keys. Left like that, a generic plan would look far dearer than it is.
///
/// The cost of a scan that tests the slice on each row is left alone. Unlike a constant list it is
/// not hashed, so for a large batch a custom plan really is better.
fn correct_estimates(rel: Rel, share: &Share) {
    let tests_slice = |conjunct: &Restriction| matches!(conjunct.clause().shape(), Shape::Any(call) if call.right.equals(share.columns[0].right));
    let Some(conjunct) = rel.filter().iter().find(tests_slice).filter(|_| !rel.is_foreign()) else {
        return;
    };
    let factor = (share.count / ASSUMED_ELEMENTS).min(rel.tuples().max(1.0) / rel.rows());
    for path in rel.paths().filter(|path| !path.is_parameterized()) {
        path.scale_rows(factor);
        if path.searches_by(conjunct) {
            path.scale_cost(factor, IDLE_PARTITION_ROWS * Prices::current().row);
        }
    }
    rel.set_rows(rel.rows() * factor);
}
