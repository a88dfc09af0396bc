//! Finding arrays of keys in a query, and deciding when they may be evaluated.

use itertools::Itertools;

use crate::pg::{Call, Expr, Rel, Restriction, Shape, Timing, catalog, check_stack_depth};
use crate::probe::batch;
use crate::prune::Hazard;
use crate::shards::{commuted, is_comparison};

/// The server prunes by a list of parameters itself. Splitting one shorter than this saves less
/// than it costs.
pub const LEAST_PARAMETERS: usize = 8;

/// Each list takes a parameter for each partition, so a clause of very many is left alone.
const MOST_LISTS: usize = 8;

/// What a list of keys is assumed to hold if a join gets it from a parameter. The planner's guess
/// of ten would favour joins that take quadratic time on a large batch; this one does little harm
/// to a small batch.
const UNKNOWN_JOIN_KEYS: f64 = 1000.0;

/// The `operand operator ANY (array)` tests under a clause's ANDs and ORs whose arrays are not
/// constants.
pub fn lists_in(clause: Expr) -> Vec<(Expr, Call)> {
    fn collect(clause: Expr, found: &mut Vec<(Expr, Call)>) {
        match clause.shape() {
            Shape::And(parts) | Shape::Or(parts) => {
                check_stack_depth();
                parts.iter().for_each(|part| collect(part, found));
            }
            Shape::Any(call)
                if !matches!(call.right.shape(), Shape::Constant(_))
                    && is_comparison(call.operator) =>
            {
                found.push((clause, call));
            }
            _ => {}
        }
    }
    let mut found = Vec::new();
    collect(clause, &mut found);
    if found.len() > MOST_LISTS { Vec::new() } else { found }
}

/// When an array can be split, if at all. `is_conjunct` says that its test is not inside an arm.
///
/// At startup it is evaluated whether or not a row ever gets to the test. That is allowed for an
/// array that cannot raise; and for one that planning has evaluated too, in a statement where no
/// other condition decides whether the table is scanned. Any other waits until it is needed.
pub fn timing(array: Expr, rel: Rel, is_conjunct: bool) -> Option<Timing> {
    let hazard = Hazard::of(array, rel.planner);
    let has =
        |test: fn(Shape) -> bool| hazard.deferred && array.contains(&mut |node| test(node.shape()));
    catalog::data_type(catalog::element_type(array.data_type())?).array?;
    if hazard.has_columns || hazard.volatile || has(|shape| matches!(shape, Shape::Subquery)) {
        return None;
    }
    let unguarded = || !hazard.deferred && is_conjunct && rel.planner.always_scans();
    let at_startup = !has(|shape| matches!(shape, Shape::ExecutorParameter(_)))
        && (!hazard.raises || unguarded());
    Some(if at_startup { Timing::Startup } else { Timing::Execution })
}

/// Keys that a table is joined to, without which none of its rows matters.
pub struct JoinedKeys {
    pub columns: Vec<Call>,
    pub count: f64,
    /// One of the join's equalities.
    pub clause: Restriction,
}

pub fn joined_keys(rel: Rel) -> impl Iterator<Item = JoinedKeys> {
    rel.planner.key_sources().filter_map(move |source| {
        let equalities = rel.clauses_with(source).into_iter().filter_map(|clause| {
            let call = join_equality(clause.clause(), rel)?;
            let Shape::Column { number, .. } = call.right.unlabelled().shape() else { return None };
            let array = source.column_as_array(number)?;
            (timing(array, rel, false)? == Timing::Startup)
                .then_some((Call { right: array, ..call }, clause))
        });
        let (columns, clauses): (Vec<Call>, Vec<Restriction>) = equalities.unzip();
        let length = |call: &Call| match call.right.shape() {
            Shape::Constant(_) => rel.planner.array_length(call.right),
            _ => call
                .right
                .array_elements()
                .map_or(UNKNOWN_JOIN_KEYS, |elements| elements.len() as f64),
        };
        let count = columns.iter().map(length).min_by(f64::total_cmp)?;
        let clause =
            clauses.into_iter().sorted_by_key(|clause| clause.security_level()).next_back()?;
        Some(JoinedKeys { columns, count, clause })
    })
}

/// `clause` as `column of rel = something else`, if it is such an equality.
pub fn join_equality(clause: Expr, rel: Rel) -> Option<Call> {
    let Shape::Operator(call) = clause.shape() else { return None };
    let is_own = |operand: Expr| matches!(operand.unlabelled().shape(), Shape::Column { rel: owner, number } if owner == rel.index() && number > 0);
    let call = if is_own(call.left) { call } else { commuted(call)? };
    (is_own(call.left) && batch::is_equality(call.operator)).then_some(call)
}
