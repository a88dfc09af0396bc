//! `orprune.shard_arms()`

use itertools::Itertools;
use pgrx::PgSqlErrorCode;

use super::Row;
use super::study::{self, Conjunct, Study};
use super::tree::{Remainder, Set, Tree, Trimming, is_never_true};
use super::verdict::Trial;
use crate::pg::{Expr, Shape, Statement, check_for_interrupts, refuse};
use crate::prune::{Hazard, Outcome, arm_count, has_arms};
use crate::shards::Reason;

/// The most arms that the filters of one report may hold between them.
const MOST_ARMS: usize = 1_000_000;

/// One conjunct on the scanned shards.
struct Spread {
    number: usize,
    /// `None` for an array of unknown length.
    total: Option<usize>,
    /// False if the shards' arms depend on values that are not known.
    is_known: bool,
    shards: Vec<(usize, Remainder)>,
}

pub fn shard_arms(statement: &Statement) -> Vec<Row> {
    let (mut rows, mut arms) = (Vec::new(), 0);
    study::each_table(statement, &Tree::may_exist, |study, tree| {
        let Some(mut tree) = tree else { return };
        let scanned = study.scanned(&tree.leaves);
        let spreads = (1..).zip(&study.conjuncts);
        let spreads =
            spreads.filter_map(|(number, it)| spread(number, it, study, &mut tree, &scanned));
        let spreads = spreads.collect_vec();
        let cells = spreads.iter().flat_map(|it| it.shards.iter().map(move |shard| (shard, it)));
        arms += cells.clone().map(|((_, left), _)| left.arms).sum::<usize>();
        if arms > MOST_ARMS {
            refuse(
                PgSqlErrorCode::ERRCODE_PROGRAM_LIMIT_EXCEEDED,
                "the shards' filters are too large to show",
                &format!("They hold {arms} arms between them, and the limit is {MOST_ARMS}."),
                "Use orprune.conjunct_stats() to see why the arms are not trimmed, or pass fewer.",
            );
        }
        let (alias, printer) = (study.entry.alias(), study.printer());
        let mut last: Option<(Expr, String)> = None;
        let mut texts = cells.clone().map(|((_, left), _)| {
            check_for_interrupts();
            last.take_if(|last| last.0 != left.clause);
            last.get_or_insert_with(|| (left.clause, printer.print(left.clause))).1.clone()
        });
        let cells = cells.zip(&mut texts).sorted_by_key(|(((leaf, _), _), _)| *leaf);
        rows.extend(cells.map(|(((leaf, left), spread), text)| {
            vec![
                study.entry.table().map(|table| table.to_u32().to_string()),
                Some(alias.clone()),
                Some(tree.name_of(*leaf)),
                Some(spread.number.to_string()),
                spread.total.map(|total| total.to_string()),
                spread.is_known.then(|| left.arms.to_string()),
                Some(text),
            ]
        }));
    });
    rows
}

/// `None` unless the conjunct has arms and says something about the key.
fn spread(
    number: usize,
    conjunct: &Conjunct,
    study: &Study,
    tree: &mut Tree,
    scanned: &Set,
) -> Option<Spread> {
    let is_or = conjunct.arms.len() > 1;
    ((is_or || has_arms(conjunct.clause)) && tree.concerns(conjunct.clause)).then_some(())?;
    let outcome = study.scan?.outcome();
    if !conjunct.is_applied && (scanned.clone() & !tree.reach(conjunct.clause)).any() {
        return None;
    }

    let is_split = conjunct.hazard.varies
        && matches!(
            outcome,
            Outcome::Deferred { .. } | Outcome::Applied { deferred_phase: Some(_), .. }
        )
        && tree.why_all(conjunct.clause) == Some(Reason::ValueNotConstant);
    let (clause, hazard) = match is_split {
        true => (Trial::new(study, conjunct).at_startup(), Hazard::default()),
        false => (conjunct.clause, conjunct.hazard),
    };
    let is_known = !is_split || tree.why_all(clause) != Some(Reason::ValueNotConstant);
    let has_length = !matches!(clause.shape(), Shape::Any(call)
        if clause.list_elements().is_none() && call.right.array_elements().is_none());
    let live_arms = conjunct.arms.iter().filter(|&&arm| !is_never_true(arm)).count();
    let total =
        if is_or { Some(conjunct.arms.len()) } else { has_length.then(|| arm_count(clause)) };
    let arms = if is_or { live_arms } else { total.unwrap_or(1) };
    let whole = Remainder { clause, arms, is_whole: arms > 1 };

    let shards = match outcome {
        Outcome::Skipped { .. } => scanned.iter_ones().map(|leaf| (leaf, whole)).collect(),
        _ => {
            let others = study.conjuncts.iter().filter(|other| other.is_applied);
            let beside =
                others.flat_map(|it| it.clause.terms()).filter(|&it| !has_arms(it)).collect_vec();
            let filter = study.hazard | hazard;
            tree.trim(whole, &Trimming { hazard, filter, beside: &beside, wanted: scanned })
        }
    };
    Some(Spread { number, total, is_known: is_known && total.is_some(), shards })
}
