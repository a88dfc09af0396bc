//! One conjunct of a parent's filter, and whether its arms may be routed.

use super::cache::Cache;
use super::hazard::Hazard;
use super::order;
use super::route::{Routed, Router};
use crate::pg::{Expr, Planner, Restriction, Shape};
use crate::shards::{Reach, Reason, ShardId, Shards};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Origin {
    /// It is in the parent's filter.
    Filter,
    /// We derived it from this OR of a join. Only a child that is trimmed gets it.
    Implied(Restriction),
    /// The server derived it from an OR of a join, and ours says as much. Only a child that is not
    /// trimmed gets it.
    Superseded,
}

pub struct Conjunct {
    pub source: Restriction,
    pub origin: Origin,
    pub hazard: Hazard,
    /// Or why every child gets all of them.
    pub arms: Result<Routed, Reason>,
}

impl Conjunct {
    /// A clause that is [`route`]d as though it were in the filter of the shards' parent.
    pub fn routed(
        clause: Expr,
        hazard: Hazard,
        filter: Hazard,
        shards: &mut Shards,
        cache: &mut Cache,
    ) -> Conjunct {
        let arms = route(clause, hazard, filter, shards, cache);
        Conjunct { source: Restriction::bare(clause), origin: Origin::Filter, hazard, arms }
    }

    /// Whether it is an OR by which the server may prune with a subquery's result. If a trimmed
    /// index condition implies the OR, the scans leave it out, and a parallel worker then prunes
    /// without having been sent that result.
    pub fn may_mislead_worker(&self, planner: Planner) -> bool {
        let prunes_late = |node: Expr| {
            let can_prune = match node.shape() {
                Shape::Any(call) => call.right.array_elements().is_some(),
                shape => matches!(shape, Shape::Operator(_)),
            };
            can_prune && Hazard::of(node, planner).has_lazy_subquery
        };
        let clause = self.source.clause();
        self.hazard.has_lazy_subquery
            && matches!(clause.shape(), Shape::Or(_))
            && clause.contains(&mut { prunes_late })
    }

    /// What is left of it on a shard, and the number of arms that has.
    ///
    /// `is_ordered_elsewhere` says that the order of the filter matters, and that another server
    /// decides it, out of reach of our pins. There a clause may only change if it cannot raise and
    /// does not move back.
    pub fn on(
        &self,
        shard: ShardId,
        is_ordered_elsewhere: bool,
        planner: Planner,
    ) -> (Expr, usize) {
        let Ok(routed) = &self.arms else { return (self.source.clause(), 0) };
        let Some(trimmed) = routed.on(shard) else { return (Expr::boolean(false), 0) };
        if is_ordered_elsewhere
            && (self.hazard.raises || trimmed.cost(planner) > routed.clause.cost(planner))
        {
            return (routed.clause, routed.arms());
        }
        let kept = routed.arms_on(shard);
        match self.hazard.raises {
            true => (order::shield(trimmed, routed.clause, &kept, planner), kept.len()),
            false => (trimmed, kept.len()),
        }
    }
}

/// Why arms must not be dropped from a clause with this hazard, in a filter with that one.
pub fn objection(hazard: Hazard, filter: Hazard, planner: Planner) -> Option<Reason> {
    // Any change of plan changes the number of rows that a volatile clause is run on.
    if filter.volatile || (hazard.has_lazy_subquery && planner.run().subqueries_have_effects()) {
        return Some(Reason::Volatile);
    }
    if hazard.too_deep {
        return Some(Reason::TooDeep);
    }
    (hazard.raises_early || filter.hangs_on_join).then_some(Reason::MayRaise)
}

/// Routes a clause of the filter, given its hazard and the filter's, if that is safe and of use.
pub fn route(
    clause: Expr,
    hazard: Hazard,
    filter: Hazard,
    shards: &mut Shards,
    cache: &mut Cache,
) -> Result<Routed, Reason> {
    let rel = shards.rel();
    if let Some(reason) = objection(hazard, filter, rel.planner) {
        return Err(reason);
    }
    let mut router = Router::new(shards, cache);
    if !hazard.raises {
        router = router.beside(rel.filter().iter().map(Restriction::clause));
    }
    let routed = router.route(clause);
    match routed.reach {
        Reach::All(reason) if !routed.prunes() => Err(reason),
        _ => Ok(routed),
    }
}
