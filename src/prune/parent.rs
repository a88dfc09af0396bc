//! One relation with children: what becomes of each conjunct of its filter on each child.

use itertools::Itertools;

use super::cache::Cache;
use super::hazard::Hazard;
use super::order::{self, Pin};
use super::outcome::{Decision, Outcome};
use super::range_default;
use super::route::{Routed, Router, has_arms};
use crate::pg::{self, Expr, Family, Rel, Restriction, Shape};
use crate::settings;
use crate::shards::{Reach, Reason, ShardId, Shards, Subtree};

enum Treatment {
    /// Every child gets it as it is.
    Keep(Reason),
    /// Each child gets the arms that reach it.
    Trim(Routed),
}

struct Conjunct {
    source: Restriction,
    hazard: Hazard,
    treatment: Treatment,
}

/// What is remembered of a child whose filter differs from the one a stock server would give it.
#[derive(Default)]
pub struct Child {
    pins: Vec<Pin>,
    veiled: bool,
    subtree: Subtree,
}

impl Child {
    /// The child holds rows, and its paths are built.
    pub fn finish(self, rel: Rel) {
        order::apply(&self.pins, rel);
    }
}

pub struct Parent {
    rel: Rel,
    /// `None` if nothing is to be asked of them.
    shards: Option<Shards>,
    conjuncts: Vec<Conjunct>,
    /// Something in the filter can raise, so the order of its clauses matters.
    can_raise: bool,
    /// Its record as a child, if its own filter is one that we made.
    origin: Option<Child>,
    children: usize,
    arms_before: usize,
    arms_after: usize,
    has_untrusted_child: bool,
}

impl Parent {
    pub fn new(rel: Rel, origin: Option<Child>, cache: &mut Cache) -> Parent {
        let veiled = origin.as_ref().is_some_and(|origin| origin.veiled);
        let any_arms = rel.filter().iter().any(|conjunct| has_arms(conjunct.clause()));
        let mut shards = (veiled || (any_arms && settings::arm_pruning())).then(|| Shards::of(rel));
        if let Some(shards) = shards.as_ref().filter(|_| veiled) {
            range_default::unveil(shards);
        }
        if let Some(origin) = &origin {
            order::apply(&origin.pins, rel);
        }

        let treatment = |source: Restriction| match &shards {
            _ if !settings::arm_pruning() => Err(Reason::Disabled),
            Some(shards) if veiled || has_arms(source.clause()) => match shards.have_bounds() {
                true if shards.concern(source.clause()) => Ok(()),
                true => Err(Reason::NoKeyCondition),
                false => Err(Reason::NoBounds),
            },
            _ => Err(Reason::NoArms),
        };
        let candidates = rel.filter().iter().map(treatment).collect_vec();
        let assess = origin.is_some() || candidates.iter().any(Result::is_ok);
        let hazards = rel.filter().iter().map(|source| match assess {
            true => Hazard::of(source.clause(), rel.planner),
            false => Hazard::default(),
        });
        let hazards = hazards.collect_vec();
        let whole = hazards.iter().fold(Hazard::default(), |all, &one| all | one);

        let conjuncts = itertools::izip!(rel.filter().iter(), hazards, candidates).map(
            |(source, hazard, candidate)| {
                let routed = candidate.and_then(|()| {
                    let shards = shards.as_mut().expect("a candidate has shards");
                    route(source.clause(), hazard, whole, shards, cache)
                });
                Conjunct {
                    source,
                    hazard,
                    treatment: routed.map_or_else(Treatment::Keep, Treatment::Trim),
                }
            },
        );
        Parent {
            rel,
            conjuncts: conjuncts.collect(),
            shards,
            can_raise: whole.raises,
            origin,
            children: 0,
            arms_before: 0,
            arms_after: 0,
            has_untrusted_child: false,
        }
    }

    fn trims(&self) -> bool {
        self.conjuncts.iter().any(|conjunct| matches!(conjunct.treatment, Treatment::Trim(_)))
    }

    /// Gives the child that is being added its filter. `None` if that is the stock one.
    pub fn hand_over(&mut self, child: Rel) -> Option<Child> {
        self.children += 1;
        if !self.trims() && self.origin.is_none() {
            return None;
        }
        let mut record = Child { subtree: Subtree::of(child), ..Child::default() };
        let untrusted = record.subtree.has_foreign && !settings::trust_foreign_bounds();
        self.has_untrusted_child |= untrusted;
        let shard = self.shards.as_ref().and_then(|shards| shards.number_of(child));
        let shard = shard.filter(|_| !untrusted && self.sees_same_filter(child));

        let mut clauses = Vec::with_capacity(self.conjuncts.len());
        let mut changed = false;
        for conjunct in &self.conjuncts {
            let source = conjunct.source;
            let mut trimmed = source.clause();
            if let Treatment::Trim(routed) = &conjunct.treatment {
                let mut kept = routed.arms();
                if let Some(shard) = shard {
                    (trimmed, kept) = self.trim(conjunct, routed, shard, record.subtree);
                }
                self.arms_before += routed.arms();
                self.arms_after += kept;
            }
            let is_whole = trimmed == source.clause();
            if self.can_raise && !is_whole {
                record.pins.extend(order::pins_for(
                    trimmed,
                    source.cost(self.rel.planner),
                    self.rel.planner,
                ));
            } else if self.can_raise && self.origin.is_some() {
                record.pins.push(Pin { clause: trimmed, cost: source.cost(self.rel.planner) });
            }
            changed |= !is_whole;
            clauses.push(if is_whole { source } else { source.with_clause(trimmed) });
        }
        if !changed && self.origin.is_none() {
            return None;
        }
        record.veiled =
            record.subtree.has_range_default && range_default::veil(child, &mut clauses);
        if changed || record.veiled {
            pg::hand_over(self.rel, clauses);
        }
        Some(record)
    }

    /// What is left of a conjunct on a shard, and how many arms that has.
    fn trim(
        &self,
        conjunct: &Conjunct,
        routed: &Routed,
        shard: ShardId,
        subtree: Subtree,
    ) -> (Expr, usize) {
        let Some(trimmed) = routed.on(shard) else { return (Expr::boolean(false), 0) };
        let (planner, kept) = (self.rel.planner, routed.arms_on(shard));
        // Another server orders the clauses by itself, out of reach of our pins. A clause that
        // cannot raise may only move forward there.
        if subtree.has_foreign
            && self.can_raise
            && (conjunct.hazard.raises || trimmed.cost(planner) > conjunct.source.cost(planner))
        {
            return (routed.clause, routed.arms());
        }
        match conjunct.hazard.raises {
            true => (order::shield(trimmed, routed.clause, &kept, planner), kept.len()),
            false => (trimmed, kept.len()),
        }
    }

    /// Whether the filter has the hazards on this child that it has here. A member of a UNION ALL
    /// can put any expression in the place of a column.
    fn sees_same_filter(&self, child: Rel) -> bool {
        self.rel.family() != Some(Family::UnionAll)
            || self.conjuncts.iter().flat_map(|conjunct| conjunct.source.clause().columns()).all(
                |column| match child.source_of(column).map(|source| source.unlabelled().shape()) {
                    Some(Shape::Column { .. }) => true,
                    Some(Shape::Constant(_)) => !self.can_raise,
                    _ => false,
                },
            )
    }

    /// The children's paths are built. From here on the filter serves only to prune partitions at
    /// run time, for which leaving a conjunct out is always safe.
    pub fn finish(&self) {
        if self.origin.as_ref().is_some_and(|origin| origin.subtree.has_range_default) {
            // See `range_default`: the server must not prune by a trimmed filter here either.
            self.rel.set_filter([].into_iter().collect());
        } else if self.trims() {
            // The server would walk every arm again, for each table, to find nothing new.
            let useful = |conjunct: &&Conjunct| {
                conjunct.hazard.varies || matches!(conjunct.treatment, Treatment::Keep(_))
            };
            self.rel.set_filter(
                self.conjuncts.iter().filter(useful).map(|conjunct| conjunct.source).collect(),
            );
        }
    }

    pub fn decision(&self) -> Decision {
        let reasons = self.conjuncts.iter().map(|conjunct| match conjunct.treatment {
            Treatment::Keep(reason) => reason,
            Treatment::Trim(_) if self.has_untrusted_child => Reason::ForeignBoundsUntrusted,
            Treatment::Trim(_) => Reason::SpansAllShards,
        });
        let outcome = match self.arms_after < self.arms_before {
            true => Outcome::Applied {
                shards: self.children,
                arms_before: self.arms_before,
                arms_after: self.arms_after,
            },
            false => Outcome::Skipped { reason: reasons.max().unwrap_or(Reason::NoArms) },
        };
        Decision { table: self.rel.table(), outcome }
    }
}

/// Routes a conjunct, given its hazard and that of the whole filter, if that is safe and of use.
fn route(
    clause: Expr,
    hazard: Hazard,
    whole: Hazard,
    shards: &mut Shards,
    cache: &mut Cache,
) -> Result<Routed, Reason> {
    let rel = shards.rel();
    // Any change of plan changes the number of rows that a volatile clause is run on.
    if whole.volatile || (hazard.has_lazy_subquery && rel.planner.run().subqueries_have_effects()) {
        return Err(Reason::Volatile);
    }
    if hazard.raises_early {
        return Err(Reason::MayRaise);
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
