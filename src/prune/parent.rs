//! One relation with children: what is worked out at its first child, and tidied after its last.

use hashbrown::HashMap;
use itertools::Itertools;

use super::cache::Cache;
use super::child::Child;
use super::conjunct::{self, Conjunct, Origin};
use super::deferred::{self, Deferred};
use super::hazard::Hazard;
use super::route::{Router, has_arms};
use super::workers::Work;
use super::{estimates, join_or, order, veil};
use crate::pg::{AttrNumber, Expr, Family, List, Rel, Restriction, Shape, guc};
use crate::runtime::Parameters;
use crate::settings;
use crate::shards::{Reason, ShardId, Shards, Subtree};

pub struct Parent {
    pub(super) rel: Rel,
    /// Found when something is first asked of them.
    shards: Option<Shards>,
    pub(super) conjuncts: Vec<Conjunct>,
    pub(super) deferred: Vec<Deferred>,
    /// The ORs of joins that the children's paths are built without.
    hidden: Vec<Restriction>,
    /// What to put back afterwards, if there are any.
    all_join_clauses: Option<List<Restriction>>,
    /// Those that the filter uses, found when first needed.
    columns: Option<Vec<AttrNumber>>,
    /// Of the whole filter.
    pub(super) hazard: Hazard,
    /// Its own filter is one that we made, and whether the server may misjudge a shard below it.
    pub(super) rewritten: Option<bool>,
    subtrees: HashMap<Rel, Subtree>,
    /// How many keys a table above gave it.
    pub(super) inherited_keys: f64,
    /// For its children; see [`estimates::dilution`].
    pub(super) dilution: Option<f64>,
    pub(super) work: Work,
    /// Children are passed over until one is worth a look, as they are before a job has started.
    /// So the plan does not depend on what else started the job, such as a report.
    pub(super) is_awake: bool,
    pub(super) is_finished: bool,
}

impl Parent {
    /// `origin` is its record as a child, if it has one.
    pub fn new(
        rel: Rel,
        first_child: Rel,
        origin: Option<Child>,
        level: Hazard,
        cache: &mut Cache,
    ) -> Parent {
        let mut parent = Parent {
            rel,
            shards: None,
            conjuncts: Vec::new(),
            deferred: Vec::new(),
            hidden: Vec::new(),
            all_join_clauses: None,
            columns: None,
            hazard: level,
            rewritten: origin.as_ref().map(|origin| origin.subtree.may_be_misjudged),
            subtrees: HashMap::new(),
            inherited_keys: origin.as_ref().map_or(0.0, |origin| origin.keys),
            dilution: None,
            work: Work::default(),
            is_awake: origin.is_some() || rel.has_joins(),
            is_finished: false,
        };
        let origin = origin.unwrap_or_default();
        if origin.veiled {
            veil::unveil(parent.shards());
        }
        order::apply(&origin.pins, rel);

        parent.route_filter(origin.veiled, cache);
        let may_change = settings::arm_pruning() && !parent.hazard.volatile && !level.hangs_on_join;
        let may_split =
            may_change && rel.family() == Some(Family::Partitions) && guc::partition_pruning();
        parent.deferred = deferred::find(rel, &parent.conjuncts, origin.shares, may_split);
        parent.dilution = origin.dilution.into_iter().chain(parent.own_dilution()).product1();
        if may_change && rel.is_top() && rel.has_joins() {
            parent.route_join_ors(cache);
            // A probe may fetch rows that a join would not have asked for, and run the filter on
            // them.
            if may_split && !parent.hazard.raises && rel.planner.key_sources().next().is_some() {
                let joined = deferred::find_joined(parent.shards(), first_child, cache);
                parent.deferred.extend(joined);
            }
        }
        parent
    }

    fn shards(&mut self) -> &mut Shards {
        self.shards.get_or_insert_with(|| Shards::of(self.rel))
    }

    /// The child's number, unless it must keep every arm, and what lies below it.
    pub(super) fn identify(&mut self, child: Rel) -> (Option<ShardId>, Subtree) {
        let subtree = match child.family() {
            Some(_) => *self.subtrees.entry(child).or_insert_with(|| Subtree::of(child)),
            None => Subtree::of(child),
        };
        let may_trim = subtree.is_trusted() && self.sees_same_filter(child);
        (self.shards().number_of(child).filter(|_| may_trim), subtree)
    }

    /// Whether the filter has the hazards on this child that it has here. A member of a UNION ALL
    /// can put any expression in the place of a column.
    fn sees_same_filter(&mut self, child: Rel) -> bool {
        if self.rel.family() != Some(Family::UnionAll) {
            return true;
        }
        let clauses = self.conjuncts.iter().map(|conjunct| conjunct.source.clause());
        let columns = self.columns.get_or_insert_with(|| Expr::and(clauses).columns());
        columns.iter().all(|&column| {
            match child.source_of(column).map(|source| source.unlabelled().shape()) {
                Some(Shape::Column { .. }) => true,
                Some(Shape::Constant(_)) => !self.hazard.raises,
                _ => false,
            }
        })
    }

    /// `every_conjunct` says that the server could not prune by those without arms either.
    fn route_filter(&mut self, every_conjunct: bool, cache: &mut Cache) {
        let (rel, enabled) = (self.rel, settings::arm_pruning());
        for source in rel.filter().iter() {
            let hazard =
                if enabled { Hazard::of(source.clause(), rel.planner) } else { Hazard::default() };
            self.hazard = self.hazard | hazard;
            self.conjuncts.push(Conjunct {
                source,
                origin: Origin::Filter,
                hazard,
                arms: Err(Reason::NoArms),
            });
        }
        for at in 0..self.conjuncts.len() {
            let (clause, hazard, filter) =
                (self.conjuncts[at].source.clause(), self.conjuncts[at].hazard, self.hazard);
            self.conjuncts[at].arms = match () {
                () if !enabled => Err(Reason::Disabled),
                () if !every_conjunct && !has_arms(clause) => Err(Reason::NoArms),
                () if !self.shards().have_bounds() => Err(Reason::NoBounds),
                () if !self.shards().concern(clause) => Err(Reason::NoKeyCondition),
                () => conjunct::route(clause, hazard, filter, self.shards(), cache),
            };
        }
    }

    fn own_dilution(&self) -> Option<f64> {
        let shards = self.shards.as_ref().filter(|_| self.deferred.is_empty())?;
        self.conjuncts.iter().find_map(|conjunct| estimates::dilution(conjunct, shards))
    }

    fn route_join_ors(&mut self, cache: &mut Cache) {
        let rel = self.rel;
        for join_or in rel.join_filter().iter() {
            let Shape::Or(arms) = join_or.clause().shape() else { continue };
            let hazard = Hazard::of(join_or.clause(), rel.planner);
            if conjunct::objection(hazard, hazard, rel.planner).is_some()
                || !self.shards().have_bounds()
            {
                continue;
            }
            let Some(implied) = join_or::implied_by(join_or, self.shards()) else { continue };
            let (hazard, filter) = (Hazard::of(implied.clause, rel.planner), self.hazard);
            let routed = conjunct::route(implied.clause, hazard, filter, self.shards(), cache);
            // A member of a UNION ALL may be a subquery, whose paths we cannot add a clause to.
            if (routed.is_ok() || arms.len() >= join_or::MANY_ARMS)
                && rel.family() != Some(Family::UnionAll)
                && !join_or::can_drive_scan(join_or, rel)
            {
                self.hidden.push(join_or);
            }
            if routed.is_err() {
                continue;
            }
            let is_redundant = |conjunct: &&mut Conjunct| {
                conjunct.origin == Origin::Filter
                    && !conjunct.hazard.raises
                    && join_or::is_derived_from(conjunct.source, join_or)
            };
            let redundant = self.conjuncts.iter_mut().find(is_redundant);
            // The scans now count these conditions, so the join must not count them again. The
            // server has allowed for those of its own derived filter.
            if redundant.is_none() || implied.uses_equalities {
                join_or.assume_satisfied();
            }
            if let Some(conjunct) = redundant {
                conjunct.origin = Origin::Superseded;
            }
            let source = join_or.as_filter(implied.clause);
            self.conjuncts.push(Conjunct {
                source,
                origin: Origin::Implied(join_or),
                hazard,
                arms: routed,
            });
        }
        if !self.hidden.is_empty() {
            self.all_join_clauses = Some(rel.join_filter());
            rel.set_join_filter(
                rel.join_filter().iter().filter(|clause| !self.hidden.contains(clause)).collect(),
            );
        }
    }

    /// Gives a table at any depth below this one its arms of the hidden ORs.
    pub fn restore_join_ors(&mut self, descendant: Rel, child: Rel) {
        for join_or in self.hidden.clone() {
            let shard = self.identify(child).0;
            let implied =
                self.conjuncts.iter().find(|conjunct| conjunct.origin == Origin::Implied(join_or));
            let clause = match (
                implied.and_then(|conjunct| conjunct.arms.as_ref().ok()),
                shard,
                join_or.clause().shape(),
            ) {
                (Some(routed), Some(shard), Shape::Or(arms)) if routed.arms() == arms.len() => {
                    Expr::or(routed.arms_on(shard).into_iter().map(|arm| arms.get(arm)))
                }
                _ => join_or.clause(),
            };
            let own = descendant.inherit_join_clause(self.rel, join_or.with_clause(clause));
            own.set_cost(join_or.cost(self.rel.planner));
            descendant.add_join_clause(own);
        }
    }

    /// Whether an arm of a join's OR can be TRUE for a row of `descendant`, as far as the bounds of
    /// `child`, on the way to it, tell.
    pub fn admits(&mut self, arm: Expr, descendant: Rel, child: Rel, cache: &mut Cache) -> bool {
        let Some((shard, terms)) =
            self.identify(child).0.zip(join_or::terms_on(arm, descendant, self.rel))
        else {
            return true;
        };
        Router::new(self.shards(), cache).route(terms).reach.contains(shard)
    }

    /// The children's paths are built. From here on the filter serves only to prune partitions at
    /// run time, for which leaving a conjunct out is always safe.
    pub fn finish(&mut self, parameters: &mut Parameters) {
        self.is_finished = true;
        if let Some(clauses) = self.all_join_clauses.take() {
            self.rel.set_join_filter(clauses);
        }
        self.work.decide(self.rel);
        if self.work.has_keys()
            && self.conjuncts.iter().any(|it| it.may_mislead_worker(self.rel.planner))
        {
            self.rel.keep_serial();
        }
        if self.shards.is_none() && !self.changes_anything() {
            return;
        }
        // The server would walk every constant arm again, for each table, to find nothing new. And
        // it must not prune by a trimmed filter where it may misjudge a partition; see `veil`.
        let is_useful = |conjunct: &Conjunct| match conjunct.origin {
            _ if self.rewritten == Some(true) => false,
            Origin::Implied(_) => false,
            Origin::Filter | Origin::Superseded => {
                conjunct.hazard.varies || !has_arms(conjunct.source.clause())
            }
        };
        let mut pruning = self
            .conjuncts
            .iter()
            .map(|conjunct| is_useful(conjunct).then_some(conjunct.source))
            .collect_vec();
        for deferred in &self.deferred {
            deferred.finish(self.rel, &mut pruning, parameters);
        }
        self.rel.set_filter(pruning.into_iter().flatten().collect());
    }

    /// Whether its children get different keys.
    pub(super) fn has_keys(&self) -> bool {
        !self.deferred.is_empty() || self.conjuncts.iter().any(|conjunct| conjunct.arms.is_ok())
    }

    pub(super) fn changes_anything(&self) -> bool {
        self.rewritten.is_some() || self.has_keys() || self.dilution.is_some()
    }
}
