//! Finding arrays of keys in a query, and deciding when they may be evaluated.

use itertools::Itertools;

use super::Role;
use crate::pg::{Call, Expr, Prices, Rel, Restriction, Shape, Timing, Value, catalog};
use crate::prune::Hazard;
use crate::shards::{is_comparison, join_equality};

/// The server prunes by a list of parameters itself. Splitting one shorter than this saves less
/// than it costs.
pub const LEAST_PARAMETERS: usize = 8;

/// Each list takes a parameter for each partition, so a clause of very many is left alone.
const MOST_LISTS: usize = 8;

/// What the server takes an array parameter to hold.
pub const ASSUMED_ELEMENTS: f64 = 10.0;

/// A join to a parameter is planned for this many times as many rows as that. For ten, the planner
/// would pick a join that takes quadratic time on a large batch.
const UNKNOWN_KEYS_LEEWAY: f64 = 100.0;

/// The `operand operator ANY (array)` tests under a clause's ANDs and ORs whose arrays are not
/// constants.
pub fn lists_in(clause: Expr) -> Vec<(Expr, Call)> {
    fn collect(clause: Expr, found: &mut Vec<(Expr, Call)>) {
        match clause.shape() {
            Shape::And(parts) | Shape::Or(parts) => {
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

/// When an array can be split, if at all.
pub fn timing(array: Expr, rel: Rel) -> Option<Timing> {
    let hazard = Hazard::of(array, rel.planner);
    let has = |test: fn(Shape) -> bool| array.contains(&mut |node| test(node.shape()));
    catalog::data_type(catalog::element_type(array.data_type())?).array?;
    if hazard.has_columns || hazard.volatile || has(|shape| matches!(shape, Shape::Subquery)) {
        return None;
    }
    if has(|shape| matches!(shape, Shape::ExecutorParameter(_))) {
        // A parallel plan, or a recheck of an updated row, runs an InitPlan before it is needed. It
        // does so with the subquery anyway, but the split must add nothing that can raise.
        let computes = has(|shape| {
            !matches!(
                shape,
                Shape::ExecutorParameter(_)
                    | Shape::Parameter(_)
                    | Shape::Constant(_)
                    | Shape::Inert
            )
        });
        // The server prunes by the elements of `ARRAY[...]`, but sends a worker, and watches on a
        // rescan, only the values that some scan uses.
        let is_listed = array.unlabelled().array_elements().is_some();
        return (!computes && !is_listed).then_some(Timing::Execution);
    }
    let may_change = hazard.raises && array.is_mutable() && rel.planner.may_see_changes();
    (!may_change).then_some(Timing::Startup)
}

/// Whether the filter of `rel` equates `operand` with a single value, by which the server finds the
/// one partition sooner than a split could.
pub fn is_fixed(operand: Expr, rel: Rel) -> bool {
    rel.filter().iter().any(|conjunct| {
        join_equality(conjunct.clause(), rel).is_some_and(|equality| {
            equality.left.unlabelled().equals(operand.unlabelled()) && !equality.right.has_columns()
        })
    })
}

/// Keys that a table is joined to, without which none of its rows matters.
pub struct JoinedKeys {
    pub columns: Vec<Call>,
    /// `None` if it is not known while planning.
    count: Option<f64>,
    /// One of the join's equalities.
    clause: Restriction,
}

impl JoinedKeys {
    pub fn count(&self) -> f64 {
        self.count.unwrap_or(ASSUMED_ELEMENTS)
    }

    pub fn role(&self) -> Role {
        Role::Join { clause: self.clause, leeway: self.count.map_or(UNKNOWN_KEYS_LEEWAY, |_| 1.0) }
    }

    /// Whether splitting the keys among this many partitions, each like `sample`, will pay.
    ///
    /// The server's nested loop also takes each key to its own partition. On a few partitions it is
    /// as good as a split, unless the batch is so large that it would read every partition instead.
    /// On many, it is slowed by starting them all and by visiting them all for each key.
    pub fn is_worth_splitting(&self, partitions: usize, sample: Rel) -> bool {
        let partitions = partitions as f64;
        let Some(count) = self.count else { return partitions >= 16.0 };
        // The server charges each partition for every key, at two pages each.
        let shuns_loop =
            count * 2.0 * Prices::current().random_page > sample.full_scan_cost() / 2.0;
        let is_sparse = partitions >= 8.0 && count <= partitions / 2.0;
        // With fewer keys, this plan would look cheaper than a generic plan that runs faster.
        let outweighs_generic = partitions >= 16.0 || count >= ASSUMED_ELEMENTS * partitions;
        partitions >= 32.0 || is_sparse || (shuns_loop && outweighs_generic)
    }
}

pub fn joined_keys(rel: Rel) -> impl Iterator<Item = JoinedKeys> {
    // A nested loop fetches only the keys that get past the list's own filter, and can stop.
    let is_read_whole =
        move |source: &Rel| source.filter().len() == 0 && !rel.planner.may_stop_early();
    rel.planner.key_sources().filter(is_read_whole).filter_map(move |source| {
        let equalities = rel.clauses_with(source).into_iter().filter_map(|clause| {
            let call = join_equality(clause.clause(), rel)?;
            let array = source.column_as_array(call.right.column()?.1)?;
            (timing(array, rel)? == Timing::Startup && !Hazard::of(array, rel.planner).raises)
                .then_some((Call { right: array, ..call }, clause))
        });
        let (columns, clauses): (Vec<Call>, Vec<Restriction>) = equalities.unzip();
        let length = |call: &Call| match call.right.shape() {
            Shape::Constant(array) => Some(array.map_or(0, Value::array_length)),
            _ => call.right.array_elements().map(|elements| elements.len()),
        };
        let count = columns.iter().filter_map(length).min().map(|count| count as f64);
        let clause =
            clauses.into_iter().sorted_by_key(|clause| clause.security_level()).next_back()?;
        Some(JoinedKeys { columns, count, clause })
    })
}
