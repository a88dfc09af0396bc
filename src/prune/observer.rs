//! Keeping account of a job for a report. A job has an observer only while somebody is asking.
//!
//! The rewrite works one parent at a time. The observer adds up each whole tree under its *head*:
//! the table that the statement names, or a UNION ALL.

use std::cell::Cell;
use std::time::Duration;

use hashbrown::HashMap;

use super::conjunct::{self, Origin};
use super::hazard::Hazard;
use super::outcome::Outcome;
use super::parent::Parent;
use super::route::has_arms;
use crate::pg::{Call, Expr, Family, Rel, Restriction, Shape, Timing, UnionMember, citus};
use crate::runtime::Role;
use crate::settings;
use crate::shards::{Reason, Shards};

/// What became of one head.
pub struct Scan {
    pub rel: Rel,
    /// As the planner left it, before any arm was trimmed.
    pub filter: Vec<Expr>,
    /// `column = array` for each list of keys that it is joined to and split by.
    pub joined_keys: Vec<Call>,
    pub time: Duration,
    /// Whether it has shards to report on.
    pub is_sharded: bool,
    /// For a UNION ALL, its shards and members, which cannot be found once the plan is made.
    pub members: Cell<Option<(Shards, Vec<UnionMember>)>>,
    /// Of the filter, and so of each leaf on a stock server.
    arms: usize,
    shards: usize,
    arms_after: usize,
    is_trimmed: bool,
    split: Option<Timing>,
    reason: Reason,
    /// Of a Citus table or shard as such, whatever becomes of its partitions.
    in_citus: Option<Outcome>,
}

/// What a parent holds of its head's arms.
#[derive(Clone, Default)]
struct Holding {
    arms: usize,
    /// For each of its conjuncts that has arms, whether those are the head's. They are not if the
    /// conjunct is a list or an OR from inside a lone arm.
    are_counted: Vec<bool>,
}

#[derive(Default)]
pub struct Observer {
    pub scans: Vec<Scan>,
    /// What became of the level's conditions, which is settled before a table has a filter.
    pub citus_tables: HashMap<Rel, (Outcome, Duration)>,
    places: HashMap<Rel, usize>,
    holdings: HashMap<Rel, Holding>,
    parents_seen: hashbrown::HashSet<Rel>,
}

impl Scan {
    fn new(rel: Rel, in_citus: Option<(Outcome, Duration)>) -> Scan {
        let (in_citus, time) = in_citus.unzip();
        let shipped = Outcome::Skipped { reason: Reason::IntermediateResult };
        let in_citus =
            in_citus.or(citus::is_intermediate_result(rel.as_entry()).then_some(shipped));
        let shards = is_union(rel).then(|| Shards::of(rel)).filter(Shards::have_bounds);
        let members = shards.map(|it| (it, rel.union_members().collect()));
        Scan {
            rel,
            filter: rel.filter().iter().map(Restriction::clause).collect(),
            joined_keys: Vec::new(),
            time: time.unwrap_or_default(),
            is_sharded: members.is_some()
                || in_citus.is_some()
                || (rel.family().is_some() && !is_union(rel)),
            members: Cell::new(members),
            arms: 0,
            shards: 0,
            arms_after: 0,
            is_trimmed: false,
            split: None,
            reason: if settings::arm_pruning() { Reason::NoShardsLeft } else { Reason::Disabled },
            in_citus,
        }
    }

    /// Notes that the statement got the stock plan after all.
    pub fn undo(&mut self, reason: Reason) {
        if !matches!(self.outcome(), Outcome::Skipped { .. }) {
            self.in_citus = None;
            (self.is_trimmed, self.split, self.reason) = (false, None, reason);
        }
    }

    pub fn outcome(&self) -> Outcome {
        let Scan { shards, arms_after, reason, .. } = *self;
        let tells_more = |outcome: &Outcome| {
            matches!(outcome, Outcome::Applied { .. }) || !(self.is_trimmed || self.split.is_some())
        };
        if let Some(outcome) = self.in_citus.filter(tells_more) {
            return outcome;
        }
        match self.split {
            deferred_phase if self.is_trimmed => Outcome::Applied {
                shards,
                arms_before: shards * self.arms,
                arms_after,
                deferred_phase,
            },
            Some(phase) => Outcome::Deferred { shards, phase },
            None => Outcome::Skipped { reason },
        }
    }
}

impl Observer {
    /// The account of the head at or above `rel`. Ask before the head's filter is changed.
    pub fn scan_of(&mut self, rel: Rel) -> &mut Scan {
        let above = |rel: &Rel| rel.parent().filter(|parent| !is_union(*parent));
        let head = std::iter::successors(Some(rel), above).last().unwrap_or(rel);
        let place = *self.places.entry(head).or_insert_with(|| {
            self.scans.push(Scan::new(head, self.citus_tables.remove(&head)));
            self.scans.len() - 1
        });
        &mut self.scans[place]
    }

    /// `parent` has just given `child` its filter, with a share of a run-time split or without.
    pub fn child_added(&mut self, parent: &mut Parent, child: Rel, has_share: bool) {
        if self.parents_seen.insert(parent.rel) {
            self.parent_added(parent);
        }
        let mut holding = self.holdings.get(&parent.rel).cloned().unwrap_or_default();
        let scan = self.scan_of(parent.rel);
        if parent.changes_anything() {
            let (shard, subtree) = parent.identify(child);
            let has_work = !parent.deferred.is_empty()
                || parent.conjuncts.iter().any(|conjunct| conjunct.arms.is_ok());
            if has_work && !subtree.is_trusted() {
                scan.reason = scan.reason.max(Reason::ForeignBoundsUntrusted);
            }
            let mut are_counted = std::mem::take(&mut holding.are_counted).into_iter();
            for conjunct in with_arms(parent) {
                let is_counted = are_counted.next().unwrap_or(false);
                let (Ok(routed), Some(shard)) = (&conjunct.arms, shard) else {
                    holding.are_counted.push(is_counted);
                    continue;
                };
                let is_ordered_elsewhere = subtree.has_foreign && parent.hazard.raises;
                let (clause, kept) = conjunct.on(shard, is_ordered_elsewhere, child.planner);
                scan.is_trimmed |= clause != routed.clause;
                let dropped = if is_counted { routed.arms() - kept } else { 0 };
                holding.arms = if kept == 0 { 0 } else { holding.arms.saturating_sub(dropped) };
                let is_counted = is_counted && (kept > 1 || clause == routed.clause);
                let parts = clause.terms().filter(|&term| has_arms(term));
                holding.are_counted.extend(parts.map(|_| is_counted));
            }
        }
        if has_share {
            scan.split = parent.deferred.first().map(|deferred| deferred.branch.timing());
        }
        if child.family().is_none() || is_union(parent.rel) {
            scan.shards += 1;
            scan.arms_after += holding.arms;
        } else {
            self.holdings.insert(child, holding);
        }
    }

    fn parent_added(&mut self, parent: &Parent) {
        let (rel, planner) = (parent.rel, parent.rel.planner);
        let in_filter = parent.conjuncts.iter().map(|conjunct| match conjunct.arms {
            Ok(_) => Reason::SpansAllShards,
            Err(reason) => reason,
        });
        let join_ors = rel.join_filter().iter().map(Restriction::clause);
        let in_joins = join_ors.filter(|clause| matches!(clause.shape(), Shape::Or(_))).map(|or| {
            let hazard = Hazard::of(or, planner);
            conjunct::objection(hazard, hazard | parent.hazard, planner)
                .unwrap_or(Reason::NoKeyCondition)
        });
        let is_joined = |source: Rel| rel.is_top() && !rel.clauses_with(source).is_empty();
        let to_keys = planner.key_sources().any(is_joined).then_some(Reason::JoinNotSplit);
        let scan = self.scan_of(rel);
        scan.reason = in_filter
            .chain(in_joins)
            .chain(to_keys)
            .fold(scan.reason.max(Reason::NoArms), Reason::max);
        if scan.rel != rel {
            return;
        }
        let branches = parent.deferred.iter().map(|deferred| &deferred.branch);
        let joins = branches.filter(|branch| matches!(branch.role, Role::Join { .. }));
        scan.joined_keys = joins.flat_map(|branch| branch.columns.iter().copied()).collect();
        scan.arms = with_arms(parent).map(|conjunct| arm_count(conjunct.source.clause())).sum();
        let are_counted = with_arms(parent).map(|_| true).collect();
        let holding = Holding { arms: scan.arms, are_counted };
        self.holdings.insert(rel, holding);
    }
}

fn is_union(rel: Rel) -> bool {
    rel.family() == Some(Family::UnionAll)
}

fn with_arms(parent: &Parent) -> impl Iterator<Item = &conjunct::Conjunct> {
    let conjuncts = parent.conjuncts.iter();
    conjuncts.filter(|it| it.origin != Origin::Superseded && has_arms(it.source.clause()))
}

/// The arms at the top of a clause. An array whose length is not known counts as one.
pub fn arm_count(clause: Expr) -> usize {
    match clause.shape() {
        Shape::Or(arms) => arms.len(),
        Shape::Any(call) => (clause.list_elements().map(|elements| elements.len()))
            .or(call.right.array_elements().map(|elements| elements.len()))
            .unwrap_or(1),
        _ => 1,
    }
}
