//! Choosing the index for a probe, and costing it.

use itertools::Itertools;

use super::{Keys, batch};
use crate::pg::catalog::{self, Test};
use crate::pg::{Call, Index, Oid, Prices, ProbePath, Rel, Restriction, clamp_rows};
use crate::settings;
use crate::shards::is_equality;

pub struct Probe {
    pub path: ProbePath,
    pub rows_per_key: f64,
    /// The conjuncts of the filter that became index conditions.
    pub enforced: Vec<Restriction>,
}

/// An equality that the probe could apply.
#[derive(Clone, Copy)]
struct Condition {
    call: Call,
    /// The conjunct that it is, if it has one value for all keys rather than an array.
    conjunct: Option<Restriction>,
}

impl Condition {
    /// The share of the rows that one key passes.
    fn selectivity(self, rel: Rel) -> f64 {
        match self.conjunct {
            Some(conjunct) => rel.selectivity(conjunct.clause()),
            None => {
                rel.selectivity(self.call.to_unhashed_any())
                    / rel.planner.array_length(self.call.right).max(1.0)
            }
        }
    }
}

/// The cheapest probe of a plain table for these keys, if any index suits them.
pub fn best(rel: Rel, keys: &Keys) -> Option<Probe> {
    // A probe sees rows before the filter does, so it must not reveal what a policy hides.
    let is_usable = |call: &Call, security_level| {
        call.left.is_user_column()
            && (rel.may_run_first(security_level) || catalog::operator(call.operator).leakproof)
    };
    (settings::key_probe() && keys.columns.iter().all(|call| is_usable(call, keys.security_level)))
        .then_some(())?;
    let fixed = rel.filter().iter().filter_map(|conjunct| {
        let call = batch::column_test(conjunct.clause())?;
        (is_usable(&call, conjunct.security_level()) && is_equality(call.operator))
            .then_some(Condition { call, conjunct: Some(conjunct) })
    });
    let conditions = keys
        .columns
        .iter()
        .map(|&call| Condition { call, conjunct: None })
        .chain(fixed)
        .collect_vec();
    let probes = rel.btree_indexes().filter_map(|index| through(index, rel, keys, &conditions));
    probes.min_by(|one, other| one.path.total_cost.total_cmp(&other.path.total_cost))
}

fn through(index: Index, rel: Rel, keys: &Keys, conditions: &[Condition]) -> Option<Probe> {
    // For each leading column of the index, a condition and the function that sorts its values.
    let leading = index.columns().map_while(|column| {
        conditions.iter().enumerate().find_map(|(at, Condition { call, .. })| {
            let suits = call.left.column().is_some_and(|own| own.1 == column.number)
                && (column.collation == Oid::INVALID || column.collation == call.collation)
                && column.family.test(call.operator) == Some(Test::Equal);
            let value_type = suits.then(|| catalog::operator(call.operator).right_type)?;
            Some((at, column.family.comparison(value_type, value_type)?))
        })
    });
    let (indexed, orderings): (Vec<usize>, Vec<Oid>) = leading.unzip();
    indexed.iter().any(|&at| at < keys.columns.len()).then_some(())?;
    let unindexed =
        (0..keys.columns.len()).filter(|at| keys.are_exact && !indexed.contains(at)).collect_vec();

    let passing = |positions: &[usize]| {
        positions.iter().map(|&at| conditions[at].selectivity(rel)).product::<f64>()
    };
    let is_point = index.is_unique() && indexed.len() == index.columns().len();
    let rows_per_key = if is_point { 1.0 } else { rel.tuples() * passing(&indexed) };
    // Less than one key is the chance of having one.
    let (count, chance) = (keys.count.max(1.0), keys.count.min(1.0));
    let fetched = (count * rows_per_key).min(rel.tuples());
    let enforced = indexed.iter().filter_map(|&at| conditions[at].conjunct).collect_vec();
    // The relation's own estimate is for its filter, part of which the index has applied by then.
    let applied: f64 = enforced.iter().map(|conjunct| rel.selectivity(conjunct.clause())).product();
    let filtered = (rel.rows() / (rel.tuples() * applied).max(1.0)).min(1.0);

    // The terms are those of the server's B-tree scans, with no credit for visiting keys in order.
    let price = Prices::current();
    let (filter_startup, filter_per_row) = rel.filter_cost();
    let descent =
        (rel.tuples().max(1.0).log2().ceil() + (index.height() + 1.0) * 50.0) * price.operator;
    let sort = 2.0 * count * count.max(2.0).log2() * price.operator;
    let further_leaves = fetched * index.pages() / rel.tuples().max(1.0);
    let pages = rel.cost_of_visits(count + further_leaves, index, true)
        + rel.cost_of_visits(fetched, index, false);
    let per_row = price.index_entry
        + price.row
        + filter_per_row
        + (indexed.len() + unindexed.len()) as f64 * price.operator;

    let test = |&at: &usize| match conditions[at] {
        Condition { call, conjunct: None } => call.to_unhashed_any(),
        Condition { call, .. } => call.to_expr(),
    };
    let path = ProbePath {
        index,
        tests: indexed.iter().chain(&unindexed).map(test).collect(),
        orderings,
        can_go_backward: is_point,
        rows: clamp_rows(fetched * passing(&unindexed) * filtered),
        startup_cost: filter_startup + chance * (sort + descent),
        total_cost: filter_startup
            + price.idle_partition
            + chance * (sort + descent * count + pages + fetched * per_row),
    };
    Some(Probe { path, rows_per_key, enforced })
}
