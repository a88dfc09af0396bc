//! Rewriting a level's conditions for the one shard that a table is.
//!
//! The planner takes a trimmed clause apart as if the user had written it. Where that could run
//! something ahead of its guard, the clause is [sealed](seal) and [pinned](order).

use itertools::Itertools;

use super::Gate;
use crate::citus::{self, packed::Pairs};
use crate::pg::{Condition, Expr, Restriction, Shape};
use crate::prune::child::Child;
use crate::prune::conjunct::{Conjunct, Origin};
use crate::prune::{Hazard, Outcome, has_arms, order};
use crate::shards::{ShardId, mentions_key, misjudged};

/// The number of that shard.
const OWN: ShardId = 0;

struct Trimmer<'a> {
    gate: Gate<'a>,
    record: Child,
    arms_before: usize,
    arms_after: usize,
    is_trimmed: bool,
}

pub(super) fn trim(gate: Gate, conditions: &[Condition]) -> (Outcome, Option<Child>) {
    let (subtree, can_raise) = (gate.subtree, gate.risks.hazard.raises);
    let record = Child { subtree, can_raise, ..Child::default() };
    let mut trimmer = Trimmer { gate, record, arms_before: 0, arms_after: 0, is_trimmed: false };
    let changed = conditions.iter().filter(|condition| trimmer.rewrite(condition)).count() > 0;

    let Trimmer { gate, mut record, arms_before, arms_after, is_trimmed } = trimmer;
    // Pieces that can raise stay in written order, which tells equal ones apart. Pin those first.
    record.pins.sort_by_key(|pin| pin.cost == 0.0);
    (gate.outcome(1, arms_before, arms_after, is_trimmed), changed.then_some(record))
}

impl Trimmer<'_> {
    /// Says whether the condition was changed.
    fn rewrite(&mut self, condition: &Condition) -> bool {
        let written = condition.conjuncts();
        let packed = written.iter().map(|&conjunct| self.pairs_in(conjunct)).collect_vec();
        let mut conjuncts = Vec::with_capacity(written.len());
        for (&conjunct, pairs) in written.iter().zip(&packed) {
            if pairs.is_none() && !has_arms(conjunct) {
                conjuncts.push(conjunct);
            } else if !packed.iter().flatten().any(|pairs| pairs.imply(conjunct)) {
                let is_own = condition.filters(self.gate.rel, conjunct);
                let trimmed = match pairs {
                    Some(pairs) => self.unpack(pairs, is_own),
                    None => self.own_arms(conjunct, is_own),
                };
                match trimmed == conjunct {
                    true => conjuncts.push(conjunct),
                    false => conjuncts.extend(self.protect(trimmed, conjunct, is_own).terms()),
                }
            }
        }
        let changed = conjuncts != written;
        if changed {
            condition.set_conjuncts(conjuncts);
        }
        changed
    }

    /// The pairs that the coordinator packed for this table. An OR serves better than they do even
    /// where nothing can be pruned.
    fn pairs_in(&self, conjunct: Expr) -> Option<Pairs> {
        let Gate { rel: table, risks, .. } = self.gate;
        (citus::is_marked(table.as_entry()) && !risks.hazard.volatile).then_some(())?;
        Pairs::of(conjunct).filter(|pairs| pairs.table() == table.index())
    }

    fn unpack(&mut self, pairs: &Pairs, is_own: bool) -> Expr {
        let kept = match self.gate.route(pairs.keys().to_unhashed_any(), is_own) {
            Some((keys, _)) if keys.arms() == pairs.len() => keys.arms_on(OWN),
            _ => (0..pairs.len()).collect(),
        };
        self.count(pairs.len(), kept.len(), kept.len() < pairs.len());
        pairs.to_or(kept)
    }

    fn own_arms(&mut self, clause: Expr, is_own: bool) -> Expr {
        let Some((routed, hazard)) = self.gate.route(clause, is_own) else { return clause };
        let (all, source) = (routed.arms(), Restriction::bare(clause));
        let conjunct = Conjunct { source, origin: Origin::Filter, hazard, arms: Ok(routed) };
        let (trimmed, kept) =
            conjunct.on(OWN, self.gate.is_ordered_elsewhere(is_own), self.gate.rel.planner);
        self.count(all, kept, trimmed != clause);
        trimmed
    }

    fn count(&mut self, before: usize, after: usize, is_trimmed: bool) {
        self.arms_before += before;
        self.arms_after += after;
        self.is_trimmed |= is_trimmed;
    }

    /// Readies what is left of `whole` to take its place.
    fn protect(&mut self, mut trimmed: Expr, whole: Expr, is_own: bool) -> Expr {
        let Gate { rel, risks, .. } = self.gate;
        let (planner, can_raise) = (rel.planner, risks.hazard.raises);
        if risks.spill.is_some() || (can_raise && Hazard::of(trimmed, planner).raises) {
            trimmed = seal(trimmed);
        }
        if is_own && can_raise {
            self.record.pins.extend(order::pins_for(trimmed, whole.cost(planner), planner));
        }
        // The rest of the filter is not known yet, so a clause on the partition key is veiled
        // whether or not the server would misjudge this one.
        if !is_own || misjudged(rel).is_empty() || !mentions_key(trimmed, rel) {
            return trimmed;
        }
        self.record.veiled = true;
        trimmed.test_for_truth()
    }
}

/// Keeps a lone arm one clause, by repeating it. The planner would otherwise hand out its terms one
/// by one, and carry its equalities over to other tables.
fn seal(trimmed: Expr) -> Expr {
    match trimmed.shape() {
        Shape::Or(_) | Shape::Any(_) | Shape::Constant(_) => trimmed,
        _ => Expr::or([trimmed, trimmed]),
    }
}
