//! BRIN block ranges as containers: which of them a conjunct rules out by their summaries.
//!
//! Each comparison is put to the index on its own, as a bitmap scan would put it, so every operator
//! class answers for itself. A range that is not summarised yet is always kept.

use itertools::Itertools;
use pgrx::PgSqlErrorCode;

use super::conjunct_stats::Count;
use super::study::Study;
use super::tree::{self, Set, Tree, is_never_true};
use super::verdict::{Phase, Trial, Verdict};
use crate::pg::{
    AttrNumber, Brin, Expr, Lock, Oid, Question, Sandbox, Shape, Table, check_for_interrupts,
    check_stack_depth, refuse,
};
use crate::prune::arm_count;
use crate::shards::{Comparison, commuted};

/// The most that the arms of a filter times the pages of its table may come to.
const MOST_WORK: u64 = 1_000_000_000;

/// The block ranges of all leaves of a table, end to end.
pub struct BlockRanges {
    leaves: Vec<Oid>,
    parts: Vec<Part>,
}

/// A leaf with BRIN indexes. Its containers are the ranges of the finest.
struct Part {
    leaf: usize,
    indexes: Vec<Brin>,
    columns: Option<Vec<Option<AttrNumber>>>,
    pages: u32,
    pages_per_range: u32,
}

/// Why the summaries cannot answer. Of two, the later says more.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Silence {
    NotSummarised,
    ValueUnknown,
}

impl BlockRanges {
    /// `None` if no leaf has a BRIN index.
    pub fn of(study: &Study, tree: Option<&Tree>) -> Option<BlockRanges> {
        let top = study.entry.table()?;
        let leaves = tree.map_or(vec![top], |tree| tree.leaves.clone());
        let parts = leaves.iter().enumerate().filter_map(|(leaf, &oid)| {
            check_for_interrupts();
            let table = Table::open(oid, Lock::READ)?;
            let indexes = table.brin_indexes();
            let pages_per_range = indexes.iter().map(|index| index.pages_per_range).min()?;
            let columns = tree::renumbering(top, oid);
            Some(Part { leaf, indexes, columns, pages: table.pages(), pages_per_range })
        });
        let parts = parts.collect_vec();
        (!parts.is_empty()).then_some(BlockRanges { leaves, parts })
    }

    /// The ranges of the leaves in `kept`.
    fn within(&self, kept: &Set) -> Set {
        self.parts
            .iter()
            .flat_map(|part| std::iter::repeat_n(kept[part.leaf], part.len()))
            .collect()
    }

    /// The ranges on which `clause` can be TRUE, and why that is all of them if no index could
    /// tell.
    fn reach(&self, clause: Expr) -> (Set, Option<Silence>) {
        let (mut kept, mut silences) = (Set::new(), Vec::new());
        for part in &self.parts {
            let own = part
                .columns
                .as_ref()
                .map_or(clause, |it| tree::renumber(clause, Sandbox::INDEX, it));
            let reach = part.reach(own);
            silences.push(reach.as_ref().err().copied());
            kept.extend(reach.unwrap_or_else(|_| Set::repeat(true, part.len())));
        }
        (
            kept,
            silences.into_iter().collect::<Option<Vec<_>>>().and_then(|all| all.into_iter().max()),
        )
    }
}

impl Part {
    fn len(&self) -> usize {
        self.pages.div_ceil(self.pages_per_range) as usize
    }

    fn reach(&self, clause: Expr) -> Result<Set, Silence> {
        check_stack_depth();
        let none = Set::repeat(false, self.len());
        let compare = |it: Comparison| {
            let Comparison { operand, operator, collation, value } = it;
            self.ask(operand, &Question::Compare { operator, collation, value })
        };
        match clause.shape() {
            _ if is_never_true(clause) => Ok(none),
            Shape::Or(arms) => arms.iter().try_fold(none, |all, arm| Ok(all | self.reach(arm)?)),
            Shape::And(terms) => {
                let (answers, silences): (Vec<_>, Vec<_>) =
                    terms.iter().map(|term| self.reach(term)).partition_result();
                let silence = silences.into_iter().max().unwrap_or(Silence::NotSummarised);
                answers.into_iter().reduce(|all, answer| all & answer).ok_or(silence)
            }
            Shape::Any(_) if let Some(list) = Comparison::of_list(clause) => {
                list.flatten().try_fold(none, |all, element| Ok(all | compare(element)?))
            }
            _ if let Some(comparison) = Comparison::of(clause) => compare(comparison),
            _ if let Some((operand, question)) = clause.null_question() => {
                self.ask(operand, &question)
            }
            Shape::Operator(call) | Shape::Any(call) => {
                let turned =
                    commuted(call).filter(|_| matches!(clause.shape(), Shape::Operator(_)));
                let awaits_value = [Some(call), turned].into_iter().flatten().any(|call| {
                    !call.right.has_columns()
                        && !matches!(call.right.shape(), Shape::Constant(_))
                        && self.indexes.iter().any(|it| it.can_compare(call.left, call.operator))
                });
                Err(if awaits_value { Silence::ValueUnknown } else { Silence::NotSummarised })
            }
            _ => Err(Silence::NotSummarised),
        }
    }

    fn ask(&self, operand: Expr, question: &Question) -> Result<Set, Silence> {
        let answers = self.indexes.iter().filter_map(|index| {
            check_for_interrupts();
            let mut kept = Set::repeat(false, self.len());
            let keep = |page: u32| {
                // The table may have grown since its pages were counted.
                if page < self.pages {
                    kept.set((page / self.pages_per_range) as usize, true);
                }
            };
            index.search(operand, question, keep).then_some(kept)
        });
        answers.reduce(|all, answer| all & answer).ok_or(Silence::NotSummarised)
    }
}

/// The counts of each conjunct, and of the whole filter. `verdicts` is empty without shards.
pub fn count(
    ranges: &BlockRanges,
    study: &Study,
    trials: &[Trial],
    verdicts: &[Verdict],
) -> (Vec<Count>, Count) {
    let count = |kept, phase, reason: &str| Count { kept, phase, reason: Some(reason.into()) };
    if study.hides_rows || !study.entry.table().is_some_and(Table::is_open_to_user) {
        let hidden =
            || count(None, Phase::Execution, "not shown: you may not read every row of the table");
        return (trials.iter().map(|_| hidden()).collect(), hidden());
    }
    refuse_if_too_large(ranges, trials);

    let all = ranges.within(&Set::repeat(true, ranges.leaves.len()));
    let counts = trials.iter().enumerate().map(|(at, trial)| {
        if trial.conjunct.hazard.volatile {
            return count(Some(all.clone()), Phase::Never, "it is volatile");
        } else if !trial.conjunct.is_applied {
            return count(Some(all.clone()), Phase::Never, "it does not filter this table's scan");
        }
        let (in_summaries, silence) = ranges.reach(trial.at_startup());
        let verdict = verdicts.get(at);
        let in_shards =
            verdict.map_or(Some(all.clone()), |it| Some(ranges.within(it.kept.as_ref()?)));
        let Some(in_shards) = in_shards.filter(|_| silence != Some(Silence::ValueUnknown)) else {
            return count(None, Phase::Execution, "it depends on a value that is not known yet");
        };
        let kept = in_summaries & &in_shards;
        match verdict {
            _ if kept != in_shards => {
                Count { kept: Some(kept), phase: Phase::Execution, reason: None }
            }
            Some(verdict) if !kept.all() => {
                Count { kept: Some(kept), phase: verdict.phase, reason: None }
            }
            _ if silence.is_some() => {
                count(Some(kept), Phase::Never, "no BRIN index can answer it")
            }
            _ => count(Some(kept), Phase::Never, "no range's summary rules it out"),
        }
    });
    let counts = counts.collect_vec();

    let scanned = ranges.within(&study.scanned(&ranges.leaves));
    let kept = counts.iter().try_fold(scanned, |kept, it| Some(kept & it.kept.as_ref()?));
    let phase = counts.iter().map(|count| count.phase).max().unwrap_or(Phase::Never);
    let whole = match kept {
        None => count(None, phase, "it depends on a value that is not known yet"),
        Some(kept) if kept.all() => count(Some(kept), phase, "no conjunct rules out a block range"),
        kept => Count { kept, phase: phase.max(Phase::Planning), reason: None },
    };
    (counts, whole)
}

fn refuse_if_too_large(ranges: &BlockRanges, trials: &[Trial]) {
    let pages: u64 = ranges.parts.iter().map(|part| u64::from(part.pages)).sum();
    let arms: u64 = trials.iter().map(|trial| arm_count(trial.at_startup()) as u64).sum();
    if pages.saturating_mul(arms) > MOST_WORK {
        refuse(
            PgSqlErrorCode::ERRCODE_PROGRAM_LIMIT_EXCEEDED,
            "too many block ranges to count",
            &format!("{arms} arms on {pages} pages come to more than the limit of {MOST_WORK}."),
            "Pass fewer arms, or leave block_ranges off.",
        );
    }
}
