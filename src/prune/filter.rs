//! Putting together one child's filter from what its parent has worked out.

use super::child::{Child, Withheld};
use super::conjunct::Origin;
use super::parent::Parent;
use super::{deferred, order, veil};
use crate::pg::{self, Call, Expr, Rel, Restriction, Shape};
use crate::probe::{self, Keys, batch};
use crate::runtime::{Parameters, Role, Share};
use crate::shards::{ShardId, is_equality};

/// Fewer arms than this are left as they were written.
const LEAST_ARMS_TO_REGROUP: usize = 3;

/// A child's filter in the making: a clause over the parent's columns for each of its conjuncts.
type Clauses = Vec<Option<Expr>>;

impl Parent {
    /// Gives the child that is being added its filter. `None` if that is the stock one.
    pub fn hand_over(&mut self, child: Rel, parameters: &mut Parameters) -> Option<Child> {
        self.is_awake = self.is_awake || super::may_prune(self.rel, child);
        if !(self.is_awake && self.changes_anything()) {
            return None;
        }
        let (shard, subtree) = self.identify(child);
        let mut record = Child {
            subtree,
            can_raise: self.hazard.raises,
            dilution: self.dilution,
            ..Child::default()
        };
        let mut clauses = self.trim(shard, &mut record);
        if !self.has_keys() {
            record.keys = self.inherited_keys;
        }
        let mut extra = self.share_out(child, shard, &mut clauses, &mut record, parameters);
        if shard.is_some() {
            self.regroup(child, &mut clauses, &mut record);
        }

        let mut filter = Vec::with_capacity(clauses.len() + extra.len());
        let mut changed = !extra.is_empty();
        for (conjunct, clause) in self.conjuncts.iter().zip(clauses) {
            let is_stock = conjunct.origin != Origin::Filter && shard.is_none()
                || (clause == Some(conjunct.source.clause())
                    && !matches!(conjunct.origin, Origin::Implied(_)));
            changed |= !is_stock;
            let Some(clause) = clause else { continue };
            if record.can_raise {
                let cost = conjunct.source.cost(child.planner);
                record.pins.extend(order::pins_for(clause, cost, child.planner));
            }
            filter.push(if is_stock {
                conjunct.source
            } else {
                conjunct.source.with_clause(clause)
            });
        }
        filter.append(&mut extra);

        let is_rewritten = changed || self.rewritten.is_some();
        record.veiled = is_rewritten && veil::veil(child, &mut filter);
        if changed || record.veiled {
            pg::hand_over(self.rel, filter);
        }
        (is_rewritten || !record.shares.is_empty() || record.dilution.is_some()).then_some(record)
    }

    fn trim(&mut self, shard: Option<ShardId>, record: &mut Child) -> Clauses {
        let is_ordered_elsewhere = record.subtree.has_foreign && record.can_raise;
        let clauses = self.conjuncts.iter().map(|conjunct| {
            let all = conjunct.arms.as_ref().map_or(0, |routed| routed.arms());
            let (clause, kept) = match (conjunct.origin, shard) {
                (Origin::Superseded, Some(_)) | (Origin::Implied(_), None) => return None,
                (_, Some(shard)) => conjunct.on(shard, is_ordered_elsewhere, self.rel.planner),
                (_, None) => (conjunct.source.clause(), all),
            };
            record.keys = record.keys.max(kept as f64);
            Some(clause)
        });
        clauses.collect()
    }

    /// Gives the child its share of each run-time split. Returns conjuncts to add to its filter.
    fn share_out(
        &mut self,
        child: Rel,
        shard: Option<ShardId>,
        clauses: &mut Clauses,
        record: &mut Child,
        parameters: &mut Parameters,
    ) -> Vec<Restriction> {
        let mut extra = Vec::new();
        for deferred in &self.deferred {
            let role = deferred.branch.role;
            if let (Some(reach), Some(shard), Role::Join { clause, .. }) =
                (&deferred.reach, shard, role)
                && !reach.contains(shard)
            {
                extra.push(clause.as_filter(Expr::boolean(false)));
                continue;
            }
            // Only a local table can be probed, or have an OR put back afterwards. And on another
            // server, a slice in the place of a list could change the order of the filter.
            let suits = !record.subtree.has_foreign
                || match role {
                    Role::List => !record.can_raise || deferred.branch.keeps_cost(),
                    Role::Batch(..) => false,
                    Role::Join { .. } => true,
                };
            let Some(share) =
                shard.filter(|_| suits).and_then(|_| deferred.branch.share(child, parameters))
            else {
                deferred.branch.pass_over();
                continue;
            };
            let tests_slice = |share: &Share| {
                Call { right: share.columns[0].right, ..deferred.branch.columns[0] }
                    .to_unhashed_any()
            };
            match (role, deferred.place) {
                (Role::List, Some((at, node))) => {
                    clauses[at] = clauses[at]
                        .map(|clause| deferred::replace(clause, node, tests_slice(&share)))
                }
                (Role::Batch(..), Some((at, _))) => clauses[at] = None,
                // There is no probing another server, but it can be sent its keys.
                (Role::Join { clause, .. }, _) if child.is_foreign() => {
                    extra.push(clause.as_filter(tests_slice(&share)))
                }
                _ => {}
            }
            record.keys = record.keys.max(share.count);
            record.shares.push(share);
        }
        extra
    }

    /// Turns arms of one shape into a list, or keeps them back for a probe.
    fn regroup(&self, child: Rel, clauses: &mut Clauses, record: &mut Child) {
        // The server sees no contradiction with a clause that is kept back, and would then run a
        // one-time filter, which may raise.
        if child.family().is_some() || child.planner.has_one_time_filter() {
            return;
        }
        let has_batch = record.shares.iter().any(|share| matches!(share.role, Role::Batch(..)));
        let can_probe = probe::is_candidate(child) && !has_batch;
        if can_probe {
            record.withheld =
                record.shares.iter().find_map(|share| self.withhold_slice(child, share, clauses));
        }
        let routed =
            self.conjuncts.iter().zip(clauses).filter(|(conjunct, _)| conjunct.arms.is_ok());
        for (conjunct, slot) in routed {
            let Some(mut clause) = *slot else { continue };
            let Some((columns, count)) = batch::keys_of(clause, LEAST_ARMS_TO_REGROUP) else {
                continue;
            };
            if let ([column], Shape::Or(_)) = (&columns[..], clause.shape()) {
                // The server can give each arm of an OR a partial index of its own.
                if child.has_partial_index() {
                    continue;
                }
                // A list costs less than its arms, so it never runs later than they would have.
                clause = column.to_any();
                *slot = Some(clause);
            }
            let is_wanted =
                || columns.len() > 1 || probe::beats_list_scan(child, columns[0], count);
            if can_probe && record.withheld.is_none() && is_wanted() {
                let inherit = |column: Call| Call { left: child.inherit(column.left), ..column };
                let keys = Keys {
                    columns: columns.into_iter().map(inherit).collect(),
                    count: count as f64,
                    security_level: conjunct.source.security_level(),
                    are_exact: true,
                };
                record.withheld = Some(Withheld { keys, conjunct: conjunct.source, clause });
                *slot = None;
            }
        }
    }

    /// Keeps back a conjunct that tests the child's slice of a list, if a probe is better for it.
    fn withhold_slice(&self, child: Rel, share: &Share, clauses: &mut Clauses) -> Option<Withheld> {
        (matches!(share.role, Role::List) && share.can_be_probed()).then_some(())?;
        let (conjunct, slot, list) =
            self.conjuncts.iter().zip(clauses).find_map(|(conjunct, slot)| {
                let Shape::Any(list) = (*slot)?.shape() else { return None };
                list.right.equals(share.columns[0].right).then_some((conjunct.source, slot, list))
            })?;
        let suits = list.left.is_user_column() && is_equality(list.operator);
        (suits && probe::beats_list_scan(child, list, share.count as usize)).then_some(())?;
        let keys = Keys {
            columns: share.columns.clone(),
            count: share.count,
            security_level: conjunct.security_level(),
            are_exact: true,
        };
        Some(Withheld { keys, conjunct, clause: slot.take()? })
    }
}
