//! The words of the reports.

use super::translate::{Origin, Printer};
use super::verdict::{Phase, Why};
use crate::pg::{Expr, Namespace};
use crate::prune::arm_count;
use crate::shards::Reason;

/// An OR or a list that is longer than this many characters is cut short.
const WIDTH: usize = 120;

/// A conjunct, given as its arms.
pub fn conjunct(arms: &[Expr], namespace: Namespace) -> String {
    abridge(arms, namespace, |arm| arm)
}

pub fn derived(arms: &[Expr], printer: Printer) -> String {
    abridge(arms, printer.namespace, |arm| printer.printable(arm)) + " /* derived */"
}

fn abridge(arms: &[Expr], namespace: Namespace, printable: impl Fn(Expr) -> Expr) -> String {
    let (mut text, count) = match *arms {
        [whole] => (namespace.print_bare(printable(whole)), arm_count(whole)),
        _ => (namespace.print(printable(arms[0])), arms.len()),
    };
    for &arm in &arms[1..] {
        let next = namespace.print(printable(arm));
        if text.chars().count() + next.chars().count() > WIDTH {
            return format!("{text} OR ... ({count} arms)");
        }
        text = format!("{text} OR {next}");
    }
    match text.char_indices().nth(WIDTH).filter(|_| arms.len() == 1 && count > 1) {
        Some((end, _)) => {
            let end = text[..end].rfind(',').map_or(end, |comma| comma + 1);
            format!("{} ... ({count} arms)", &text[..end])
        }
        None => text,
    }
}

pub fn phase(phase: Phase) -> &'static str {
    match phase {
        Phase::Never => "never",
        Phase::Planning => "planning",
        Phase::Startup => "startup",
        Phase::Execution => "execution",
    }
}

pub fn why(why: Why, printer: impl FnOnce() -> Printer) -> String {
    match why {
        Why::Reach(cause) => reason(cause).into(),
        Why::Arm(number, arm, cause) => {
            let printer = printer();
            let arm = abridge(&[arm], printer.namespace, |arm| printer.printable(arm));
            format!("arm {number} ({arm}) reaches every shard: {}", reason(cause))
        }
        Why::ArmsTogether(None) => "its arms together reach every shard; each gets only its own".into(),
        Why::ArmsTogether(Some(cause)) => {
            format!("its arms together reach every shard, and are not trimmed: {}", reason(cause))
        }
        Why::Volatile => "it is volatile".into(),
        Why::SubqueryPerRow => "it tests a subquery for each row".into(),
        Why::NotApplied => {
            "it does not filter this table's scan: an outer join, a subquery or a security barrier is in between".into()
        }
        Why::ChecksNeedConstants => {
            "the value is not known while planning, the only time that CHECK constraints prune".into()
        }
        Why::NotSplit(None) => "the array is not known while planning, and cannot be split by shard".into(),
        Why::NotSplit(Some(cause)) => {
            format!("the array is not known while planning, and is not split: {}", reason(cause))
        }
        Why::NeedsValues => "it depends on a placeholder; pass params to count".into(),
        Why::Awaits(Origin::OtherTable | Origin::SubqueryRows) => {
            "it depends on a join, and prunes only if that is a nested loop".into()
        }
        Why::Awaits(_) => "it depends on a subquery or an outer query".into(),
    }
}

fn reason(reason: Reason) -> &'static str {
    match reason {
        Reason::NoShardsLeft => "there is no shard to prune",
        Reason::NoArms => "it has no OR and no list",
        Reason::JoinNotSplit => "the join to its keys is left to the server",
        Reason::NoBounds => {
            "no bounds or CHECK constraints to prune by; see enable_partition_pruning and constraint_exclusion"
        }
        Reason::NoShardMetadata => "this node's Citus metadata does not have the shard",
        Reason::ReferenceTable => "a reference table has all its rows on every node",
        Reason::SingleShard => "the table has no distribution key, and one shard",
        Reason::IntermediateResult => "an intermediate result has no bounds",
        Reason::HashNotPortable => "the distribution key's type hashes differently on each node",
        Reason::NoKeyCondition => "no condition on the key",
        Reason::KeyInExpression => "the key is inside a function or cast",
        Reason::OperatorMismatch => "the operator, type or collation does not match the key's",
        Reason::RangeOnHashKey => "a range on a hash key; only equality prunes",
        Reason::ValueFromRow => "the key is compared with a value from the same row",
        Reason::IncompleteKey => "the key has several columns, and too few are tested",
        Reason::ValueNotConstant => "the value is not known while planning",
        Reason::SpansAllShards => "it can be true on every shard",
        Reason::ForeignBoundsUntrusted => "orprune.trust_foreign_bounds is off",
        Reason::TooDeep => "its ANDs and ORs are nested too deeply",
        Reason::JoinsRangeDefault => "it spans a join with a range DEFAULT partition",
        Reason::MayRaise => "with fewer arms, an expression that can fail might run sooner",
        Reason::Cursor => "the cursor might no longer scroll, or serve WHERE CURRENT OF",
        Reason::Volatile => "the filter calls a volatile function",
        Reason::Disabled => "enable_or_clause_arm_pruning is off",
    }
}
