//! What is remembered of a child between giving it a filter and the server's building its paths.

use super::estimates;
use super::order::{self, Pin};
use crate::pg::{Expr, Rel, Restriction};
use crate::probe::{self, Enforced, Keys};
use crate::runtime::{Role, Share};
use crate::shards::Subtree;

/// An OR or a list that was kept out of a child's filter.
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
    /// See [`estimates::dilution`].
    pub dilution: Option<f64>,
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
            are_exact: !matches!(share.role, Role::Join { .. }),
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
                Role::List => estimates::for_slice(rel, share),
                Role::Join { clause, leeway }
                    if probe::is_candidate(rel) && !matches!(outcome, Some(Enforced::ByProbe)) =>
                {
                    probe::offer(rel, &keys(share, clause), leeway);
                }
                _ => {}
            }
        }
        if let Some(share) = self.dilution.filter(|_| outcome.is_none()) {
            estimates::scale(rel, share, None);
        }
        order::apply(&self.pins, rel);
        if let (Some(Enforced::ByFilter(conjunct)), true) = (outcome, self.can_raise) {
            conjunct.set_cost(0.0);
        }
    }
}
