//! `orprune.conjunct_stats()`

use itertools::Itertools;

use super::block_ranges::{self, BlockRanges};
use super::study::{self, Conjunct, Study};
use super::tree::{Set, Tree};
use super::verdict::{Phase, Trial, Verdict, Why};
use super::{Row, wording};
use crate::pg::{Entry, Statement};
use crate::shards::Reason;

/// What a conjunct, or the whole filter, does to one kind of container.
pub struct Count {
    pub kept: Option<Set>,
    pub phase: Phase,
    pub reason: Option<String>,
}

pub fn conjunct_stats(statement: &Statement, with_block_ranges: bool) -> Vec<Row> {
    let mut rows = Vec::new();
    let is_wanted = |entry: Entry| with_block_ranges || Tree::may_exist(entry);
    study::each_table(statement, &is_wanted, |study, mut tree| {
        let trials = study.conjuncts.iter().map(|it| Trial::new(study, it)).collect_vec();
        let mut verdicts = Vec::new();
        if let Some(tree) = &mut tree {
            verdicts = trials.iter().map(|trial| trial.judge(tree)).collect();
            let counts = verdicts.iter().map(|verdict| Count {
                kept: verdict.kept.clone(),
                phase: verdict.phase,
                reason: verdict.why.map(|why| wording::why(why, || study.printer())),
            });
            let whole = whole_filter(study, tree, &verdicts);
            add_rows(study, "shard", counts.collect(), whole, &mut rows);
        }
        if let Some(ranges) =
            with_block_ranges.then(|| BlockRanges::of(study, tree.as_ref())).flatten()
        {
            let (counts, whole) = block_ranges::count(&ranges, study, &trials, &verdicts);
            add_rows(study, "block range", counts, whole, &mut rows);
        }
    });
    rows
}

/// The shards of the real plan, whatever the conjuncts say one by one.
fn whole_filter(study: &Study, tree: &mut Tree, verdicts: &[Verdict]) -> Count {
    // On a key of several columns, conjuncts can prune together that do not alone.
    let is_partial = |it: &Verdict| matches!(it.why, Some(Why::Reach(Reason::IncompleteKey)));
    let together = (verdicts.iter().any(is_partial))
        .then(|| Trial::new(study, &Conjunct::all_of(&study.conjuncts)).judge(tree));
    let verdicts = verdicts.iter().chain(&together).collect_vec();
    let planned = study.planned(&tree.leaves);
    let in_phase = |phase| verdicts.iter().filter(move |verdict| verdict.phase == phase);
    let kept = study.started(&tree.leaves).filter(|_| !tree.is_in_citus()).or_else(|| {
        in_phase(Phase::Startup)
            .try_fold(planned.clone(), |kept, it| Some(kept & it.kept.as_ref()?))
    });
    let has = |phase| in_phase(phase).next().is_some();
    let phase = match &kept {
        None => Phase::Startup,
        Some(kept) if *kept != planned && has(Phase::Startup) => Phase::Startup,
        Some(kept) if !kept.all() => Phase::Planning,
        Some(_) => verdicts.iter().map(|verdict| verdict.phase).max().unwrap_or(Phase::Never),
    };
    let reason = match &kept {
        None => Some(format!(
            "the plan has {} of {} shards; pass params to count those that are started",
            planned.count_ones(),
            planned.len()
        )),
        Some(kept) if kept.any() && has(Phase::Execution) => {
            Some("more may be skipped during execution".into())
        }
        Some(kept) if kept.is_empty() => Some("the table has no shards".into()),
        Some(kept) if kept.all() && verdicts.is_empty() => Some("there is no filter".into()),
        Some(kept) => kept.all().then(|| "no conjunct rules out a shard".into()),
    };
    Count { kept, phase, reason }
}

fn add_rows(study: &Study, container: &str, counts: Vec<Count>, whole: Count, rows: &mut Vec<Row>) {
    let known = counts.iter().filter_map(|count| count.kept.as_ref());
    let times_pruned = known.flat_map(|kept| kept.iter_zeros()).counts();
    let row = |conjunct: Option<(usize, &str)>, count: &Count| {
        let number =
            |of: &dyn Fn(&Set) -> usize| count.kept.as_ref().map(|kept| of(kept).to_string());
        let only_here = |kept: &Set| kept.iter_zeros().filter(|at| times_pruned[at] == 1).count();
        vec![
            study.entry.table().map(|table| table.to_u32().to_string()),
            Some(study.entry.alias()),
            Some(container.into()),
            conjunct.map(|(number, _)| number.to_string()),
            conjunct.map(|(_, text)| text.into()),
            number(&|kept| kept.count_zeros()),
            number(&|kept| kept.count_ones()),
            conjunct.and_then(|_| number(&only_here)),
            Some(wording::phase(count.phase).into()),
            count.reason.clone(),
        ]
    };
    let numbered = (1..).zip(&study.conjuncts).map(|(number, it)| Some((number, &*it.text)));
    rows.extend(numbered.zip(&counts).map(|(conjunct, count)| row(conjunct, count)));
    rows.push(row(None, &whole));
}
