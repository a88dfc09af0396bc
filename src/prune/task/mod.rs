//! Trimming the conditions of a query level that scans Citus shards.
//!
//! Here a shard has no parent to take its filter from: it is a table in a statement of its own. So
//! the level's WHERE and ON clauses are trimmed where they stand, after the planner has simplified
//! them and before it hands them out. An arm that is TRUE for no row of one table is TRUE for no
//! row of a join either, so ORs that span a join are trimmed alike, by each shard in turn.
//!
//! This file decides what may be routed. [`trim`] rewrites the conditions on the node that has the
//! shard, and [`forecast`] tells a report on the coordinator what those nodes will do.

mod forecast;
mod trim;

use once_cell::unsync::OnceCell;

use super::cache::Cache;
use super::child::Child;
use super::conjunct;
use super::hazard::Hazard;
use super::outcome::Outcome;
use super::route::{Routed, has_arms};
use crate::citus::{self, Role, packed::Pairs};
use crate::pg::{Condition, Expr, Planner, Rel, Shape};
use crate::settings;
use crate::shards::{Reason, Shards, Subtree, is_equality};

pub struct Task {
    planner: Planner,
    tables: Vec<Rel>,
    conditions: Vec<Condition>,
    /// Found at the first shard, before anything is trimmed.
    risks: OnceCell<Risks>,
}

/// What the trimming of each table has to allow for.
#[derive(Clone, Copy)]
struct Risks {
    /// Of all conditions of the level.
    hazard: Hazard,
    /// Why the planner must derive nothing for one table from a trimmed clause on another.
    spill: Option<Reason>,
}

impl Task {
    /// For a table that the planner is adding, if that completes a level.
    pub fn completed_by(last: Rel) -> Option<Task> {
        let (planner, tables) = (last.planner, last.completes_tables()?);
        let mut conditions = planner.level().join_tree().0;
        conditions.extend(tables.iter().flat_map(|table| table.policies()));
        Some(Task { planner, tables, conditions, risks: OnceCell::new() })
    }

    pub fn tables(&self) -> &[Rel] {
        &self.tables
    }

    pub fn has_arms(&self) -> bool {
        self.conjuncts().any(has_arms)
    }

    fn conjuncts(&self) -> impl Iterator<Item = Expr> {
        self.conditions.iter().flat_map(Condition::conjuncts)
    }

    /// `None` for a table that is not Citus's. There is a record if the conditions were changed.
    pub fn handle(&self, rel: Rel, cache: &mut Cache) -> Option<(Outcome, Option<Child>)> {
        if let Role::Coordinator { is_pruning } = citus::role() {
            let (shards, ids) = Shards::of_citus_table(rel);
            let gate = self.gate(rel, shards, is_pruning, cache)?;
            return Some((forecast::forecast(gate, ids.len(), &self.conditions), None));
        }
        let gate = self.gate(rel, Shards::of_citus_shard(rel), settings::arm_pruning(), cache)?;
        Some(trim::trim(gate, &self.conditions))
    }

    fn gate<'a>(
        &self,
        rel: Rel,
        shards: Shards,
        is_pruning: bool,
        cache: &'a mut Cache,
    ) -> Option<Gate<'a>> {
        let shards = shards.with_bounds();
        if matches!(shards, Err(Reason::NoShardMetadata)) && !citus::is_marked(rel.as_entry()) {
            return None;
        }
        let subtree = Subtree::of(rel);
        let shards = match shards {
            _ if !is_pruning => Err(Reason::Disabled),
            Ok(_) if !subtree.is_trusted() => Err(Reason::ForeignBoundsUntrusted),
            shards => shards,
        };
        let reason = shards.as_ref().err().copied().unwrap_or(Reason::NoArms);
        let risks = *self.risks.get_or_init(|| self.risks());
        Some(Gate { rel, subtree, shards: shards.ok(), risks, cache, reason })
    }

    fn risks(&self) -> Risks {
        let (mut hazard, mut equates_raising) = (Hazard::of_level(self.planner), false);
        for conjunct in self.conjuncts().filter(|&conjunct| Pairs::of(conjunct).is_none()) {
            let own = Hazard::of(conjunct, self.planner);
            equates_raising |= own.raises
                && matches!(conjunct.shape(), Shape::Operator(call) if is_equality(call.operator));
            hazard = hazard | own;
        }
        let level = self.planner.level();
        let joined = level.join_tree().1;
        let joins_subquery = level
            .numbered_entries()
            .any(|(index, entry)| entry.is_subquery() && joined.contains(&index));
        let spill = match () {
            () if joined.len() == 1 => None,
            // From `a.s::int = b.x` and a new `b.x = 5` it would run the cast in the scan of `a`.
            // The column of a subquery may stand for such a cast.
            () if equates_raising || joins_subquery => Some(Reason::MayRaise),
            // See `veil`.
            () if self.tables.iter().any(|&table| Subtree::of(table).may_be_misjudged) => {
                Some(Reason::JoinsRangeDefault)
            }
            () => None,
        };
        Risks { hazard, spill }
    }
}

/// Routes the level's clauses by what is known of one table, where that is safe.
struct Gate<'a> {
    rel: Rel,
    subtree: Subtree,
    shards: Option<Shards>,
    risks: Risks,
    cache: &'a mut Cache,
    /// What to say if nothing is trimmed.
    reason: Reason,
}

impl Gate<'_> {
    /// Whether the order of evaluation matters, and no pin can reach the clause: it belongs to a
    /// join, or another server runs it. `is_own` says that it becomes the table's own filter.
    fn is_ordered_elsewhere(&self, is_own: bool) -> bool {
        self.risks.hazard.raises && (!is_own || self.subtree.has_foreign)
    }

    /// The arms of a clause that has some, and its hazard, unless it must keep them all.
    fn route(&mut self, clause: Expr, is_own: bool) -> Option<(Routed, Hazard)> {
        let is_ordered_elsewhere = self.is_ordered_elsewhere(is_own);
        let shards = self.shards.as_mut()?;
        let routed = (|| {
            shards.concern(clause).then_some(()).ok_or(Reason::NoKeyCondition)?;
            let (hazard, level) = (Hazard::of(clause, self.rel.planner), self.risks.hazard);
            let routed = conjunct::route(clause, hazard, level, shards, self.cache)?;
            match self.risks.spill.filter(|_| !is_own) {
                Some(reason) => Err(reason),
                None if is_ordered_elsewhere && hazard.raises => Err(Reason::MayRaise),
                None => Ok((routed, hazard)),
            }
        })();
        self.reason = self.reason.max(*routed.as_ref().err().unwrap_or(&Reason::SpansAllShards));
        routed.ok()
    }

    fn outcome(
        &self,
        shards: usize,
        arms_before: usize,
        arms_after: usize,
        is_trimmed: bool,
    ) -> Outcome {
        match is_trimmed {
            true => Outcome::Applied { shards, arms_before, arms_after, deferred_phase: None },
            false => Outcome::Skipped { reason: self.reason },
        }
    }
}
