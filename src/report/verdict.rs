//! What one conjunct does to a table's shards: which it keeps, when it prunes, and why it does not.

use once_cell::unsync::OnceCell;

use super::startup;
use super::study::{Conjunct, Study};
use super::translate::Origin;
use super::tree::{Set, Tree};
use crate::pg::{Expr, Shape, Timing, check_for_interrupts};
use crate::prune::{self, Outcome};
use crate::runtime::source;
use crate::settings;
use crate::shards::{Comparison, Reason};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Phase {
    Never,
    Planning,
    Startup,
    Execution,
}

/// Why a conjunct prunes nothing, or why it is not known how much.
#[derive(Clone, Copy)]
pub enum Why {
    Reach(Reason),
    /// The arm with this number, from 1, reaches every shard.
    Arm(usize, Expr, Reason),
    /// Its arms reach every shard between them. Each shard gets only its own, unless for a reason.
    ArmsTogether(Option<Reason>),
    Volatile,
    SubqueryPerRow,
    NotApplied,
    /// Its value comes too late for shards that are known by their CHECK constraints.
    ChecksNeedConstants,
    /// It has an array that would have to be split at run time, and is not.
    NotSplit(Option<Reason>),
    NeedsValues,
    Awaits(Origin),
}

pub struct Verdict {
    /// `None` if that depends on a value that is not known.
    pub kept: Option<Set>,
    pub phase: Phase,
    pub why: Option<Why>,
}

/// Weighs one conjunct.
pub struct Trial<'a> {
    study: &'a Study<'a>,
    pub conjunct: &'a Conjunct,
    at_startup: OnceCell<Expr>,
}

impl<'a> Trial<'a> {
    pub fn new(study: &'a Study<'a>, conjunct: &'a Conjunct) -> Self {
        Trial { study, conjunct, at_startup: OnceCell::new() }
    }

    /// Its clause, with all filled in that is known when the plan starts.
    pub fn at_startup(&self) -> Expr {
        let Conjunct { clause, hazard, .. } = *self.conjunct;
        let evaluate = || startup::evaluate(clause, self.study.sandbox);
        if hazard.varies { *self.at_startup.get_or_init(evaluate) } else { clause }
    }

    pub fn judge(&self, tree: &mut Tree) -> Verdict {
        if tree.leaves.is_empty() {
            return never(Why::Reach(Reason::NoShardsLeft), tree);
        } else if let Some(verdict) = self.judge_joined_keys(tree) {
            return verdict;
        }
        let reach = tree.reach(self.conjunct.clause);
        if !reach.all() {
            return self.confirm(reach, Phase::Planning, tree);
        }
        match self.why_all(tree) {
            Why::Reach(Reason::ValueNotConstant) if !tree.is_in_citus() => {
                self.judge_run_time(tree)
            }
            Why::Reach(Reason::ValueNotConstant) if self.lacks_only_parameters() => {
                // Citus picks its shards once it has the values.
                let evaluated = self.at_startup();
                let is_unknown = evaluated.contains(&mut is_parameter);
                Verdict {
                    kept: (!is_unknown).then(|| tree.reach(evaluated)),
                    phase: Phase::Startup,
                    why: is_unknown.then_some(Why::NeedsValues),
                }
            }
            why @ Why::ArmsTogether(None) => {
                Verdict { kept: Some(reach), phase: Phase::Planning, why: Some(why) }
            }
            why => never(why, tree),
        }
    }

    /// Whether it filters the scan, and would be constant but for the statement's own parameters.
    fn lacks_only_parameters(&self) -> bool {
        let Conjunct { clause, is_applied, .. } = *self.conjunct;
        is_applied
            && self.first_unknown().is_none()
            && !clause.is_mutable()
            && clause.contains(&mut is_parameter)
    }

    fn first_unknown(&self) -> Option<Origin> {
        let origins =
            [Origin::ThisRow, Origin::SubqueryRows, Origin::OtherTable, Origin::Execution];
        origins.into_iter().find(|&origin| self.study.unknowns.occur(origin, self.conjunct.clause))
    }

    /// A conjunct is never credited with a shard that the plan scans.
    fn confirm(&self, reach: Set, phase: Phase, tree: &Tree) -> Verdict {
        let in_plan = match phase {
            Phase::Planning => Some(self.study.planned(&tree.leaves)),
            _ => self.study.started(&tree.leaves),
        };
        let kept = in_plan.map_or(reach.clone(), |in_plan| in_plan | &reach);
        match () {
            () if !self.conjunct.is_applied && kept != reach => never(Why::NotApplied, tree),
            () if kept.all() && !reach.all() => {
                never(self.obstacle(tree).map_or(Why::NotApplied, Why::Reach), tree)
            }
            () => Verdict {
                why: kept.all().then_some(Why::Reach(Reason::SpansAllShards)),
                kept: Some(kept),
                phase,
            },
        }
    }

    /// What keeps the planner from trimming or splitting the conjunct's arms, if anything.
    fn obstacle(&self, tree: &Tree) -> Option<Reason> {
        let planner = self.study.scan.map_or(self.study.sandbox.planner(), |scan| scan.rel.planner);
        let (hazard, filter) = (self.conjunct.hazard, self.study.hazard | self.conjunct.hazard);
        (!settings::arm_pruning())
            .then_some(Reason::Disabled)
            .or_else(|| prune::objection(hazard, filter, planner))
            .or(tree.has_untrusted_leaves().then_some(Reason::ForeignBoundsUntrusted))
    }

    /// For a conjunct that reaches every shard while planning.
    fn why_all(&self, tree: &mut Tree) -> Why {
        let Conjunct { arms, clause, .. } = self.conjunct;
        if self.conjunct.hazard.volatile {
            return Why::Volatile;
        }
        if !tree.concerns(*clause) && self.study.unknowns.occur(Origin::ThisRow, *clause) {
            return Why::SubqueryPerRow;
        }
        if arms.len() == 1 || !tree.concerns(*clause) {
            let first = clause.list_elements().and_then(|it| it.flatten().next());
            let is_spread = matches!((clause.shape(), first), (Shape::Any(call), Some(value))
                if tree.why_all(Comparison::with(call, value).to_expr()).is_none());
            return match tree.why_all(*clause) {
                Some(reason) if !is_spread => Why::Reach(reason),
                _ => Why::ArmsTogether(self.obstacle(tree)),
            };
        }
        let mut awaits_value = false;
        for (&arm, number) in arms.iter().zip(1..) {
            check_for_interrupts();
            match tree.why_all(arm) {
                Some(Reason::ValueNotConstant) => awaits_value = true,
                Some(reason) => return Why::Arm(number, arm, reason),
                None => {}
            }
        }
        match awaits_value {
            true => Why::Reach(Reason::ValueNotConstant),
            false => Why::ArmsTogether(self.obstacle(tree)),
        }
    }

    /// For a conjunct that compares the key with something that planning does not know.
    fn judge_run_time(&self, tree: &mut Tree) -> Verdict {
        let clause = self.conjunct.clause;
        let origin = self.first_unknown();
        let is_join = matches!(origin, Some(Origin::SubqueryRows | Origin::OtherTable));
        if origin == Some(Origin::ThisRow) {
            return never(Why::SubqueryPerRow, tree);
        } else if !tree.concerns_at_run_time(clause) {
            return never(Why::ChecksNeedConstants, tree);
        } else if !self.conjunct.is_applied && !is_join {
            return never(Why::NotApplied, tree);
        }
        let timing = match self.split_timing(tree) {
            Ok(timing) => timing,
            Err(reason) => return never(Why::NotSplit(reason), tree),
        };

        let evaluated = self.at_startup();
        let arms = match evaluated.shape() {
            Shape::Or(arms) => arms.iter().collect(),
            _ => vec![evaluated],
        };
        let is_unknown =
            arms.into_iter().any(|arm| tree.why_all(arm) == Some(Reason::ValueNotConstant));
        let is_late = timing == Some(Timing::Execution) || (is_unknown && origin.is_some());
        let phase = if is_late { Phase::Execution } else { Phase::Startup };
        match (is_unknown, phase) {
            (true, _) => Verdict {
                kept: None,
                phase,
                why: Some(origin.map_or(Why::NeedsValues, Why::Awaits)),
            },
            (false, Phase::Startup) => self.confirm(tree.reach(evaluated), phase, tree),
            (false, _) => Verdict { kept: Some(tree.reach(evaluated)), phase, why: None },
        }
    }

    /// When the arrays that it compares the key with are split, or why they are not. The server
    /// prunes by no array that it cannot see the elements of.
    fn split_timing(&self, tree: &Tree) -> Result<Option<Timing>, Option<Reason>> {
        let clause = self.conjunct.clause;
        let mut lists = source::lists_in(clause).into_iter();
        let Some((_, call)) = lists.find(|(_, call)| {
            call.right.array_elements().is_none() && tree.concerns_at_run_time(call.left)
        }) else {
            return Ok(None);
        };
        match self.study.scan.map(|scan| (scan.outcome(), scan.rel)) {
            Some((
                Outcome::Deferred { .. } | Outcome::Applied { deferred_phase: Some(_), .. },
                rel,
            )) => source::timing(call.right, rel).map(Some).ok_or(None),
            _ => Err(self.obstacle(tree)),
        }
    }

    /// For the equality that joins the table to a list of keys, which then stands in for it.
    fn judge_joined_keys(&self, tree: &mut Tree) -> Option<Verdict> {
        let is_joined = |keys: &&Expr| {
            let Shape::Any(keys) = keys.shape() else { return false };
            self.conjunct.clause.terms().any(|term| {
                let Shape::Operator(call) = term.shape() else { return false };
                [(call.left, call.right), (call.right, call.left)].iter().any(|(own, other)| {
                    own.equals(keys.left) && other.unlabelled().unknown_label().is_some()
                })
            })
        };
        let keys =
            *self.study.joined_keys.iter().filter(is_joined).find(|&&keys| tree.concerns(keys))?;
        let is_constant = keys.list_elements().is_some();
        let phase = if is_constant { Phase::Planning } else { Phase::Startup };
        let keys = startup::evaluate(keys, self.study.sandbox);
        Some(match tree.why_all(keys) {
            Some(Reason::ValueNotConstant) => {
                Verdict { kept: None, phase, why: Some(Why::NeedsValues) }
            }
            _ => {
                let kept = tree.reach(keys) | self.study.scanned(&tree.leaves);
                Verdict {
                    why: kept.all().then_some(Why::ArmsTogether(None)),
                    kept: Some(kept),
                    phase,
                }
            }
        })
    }
}

fn never(why: Why, tree: &Tree) -> Verdict {
    Verdict {
        kept: Some(Set::repeat(true, tree.leaves.len())),
        phase: Phase::Never,
        why: Some(why),
    }
}

fn is_parameter(node: Expr) -> bool {
    matches!(node.shape(), Shape::Parameter(_))
}
