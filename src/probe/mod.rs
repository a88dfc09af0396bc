//! Paying once for a batch of keys, rather than once for each arm.
//!
//! On its shard, `(k=1 AND v=7) OR (k=5 AND v=2) OR ...` still costs the server an index path to
//! plan and a bitmap scan to start for every arm, which is far more than fetching the row. So arms
//! of one shape are regrouped ([`batch`]): into `k = ANY (...)` if they test one column, or else
//! into a `KeyProbe`, a scan that looks up all the keys in one B-tree ([`search`]).
//!
//! The OR is kept out of the shard's filter while the server builds its paths, and dealt with here
//! afterwards. If the probe cannot lose, it becomes the only path, and the arms are never planned.
//! Otherwise the OR is put back, the server builds its paths again, and costs decide.

pub mod batch;
mod search;

use crate::pg::{self, Call, Expr, Rel, Restriction};
use crate::settings;
use crate::shards::is_equality;

/// Planning an arm takes about as long as fetching this many rows. With no more than that for each
/// key, no other way to find the keys can win back the time spent on considering it.
const FEW_ROWS_PER_KEY: f64 = 16.0;

/// Keys for one shard to look up.
pub struct Keys {
    /// `column = array` for each column of the key. The arrays are in step.
    pub columns: Vec<Call>,
    /// How many there are, or are expected to be.
    pub count: f64,
    pub security_level: u32,
    /// Nothing else tests them, so the columns that an index lacks must be compared too.
    pub are_exact: bool,
}

pub enum Enforced {
    /// The filter still lacks the conjunct, so no other path may be added.
    ByProbe,
    /// It is back in the filter, as this.
    ByFilter(Restriction),
}

/// Whether a child that is being added is worth keeping a batch from.
pub fn is_candidate(child: Rel) -> bool {
    settings::key_probe()
        && child.is_plain_scan()
        && child.family().is_none()
        && child.has_indexes()
}

/// Whether a probe is better than the server's own scan for a list of `count` keys, given over the
/// parent's columns, on a child that is being added.
///
/// It is for scattered rows of a unique index: it estimates no element and builds no bitmap. The
/// server's scan is better at keys that share pages, at keeping an order, and at sparing the table.
pub fn beats_list_scan(child: Rel, list: Call, count: usize) -> bool {
    let Some(parent) =
        child.parent().filter(|parent| !parent.has_joins() && !parent.is_wanted_in_order())
    else {
        return false;
    };
    let own = |column| child.source_of(column).into_iter().flat_map(Expr::columns);
    let tests = parent.filter().iter().filter_map(|conjunct| batch::column_test(conjunct.clause()));
    let fixed = tests.filter(|test| is_equality(test.operator)).chain([list]);
    let fixed: Vec<_> = fixed.flat_map(|test| test.left.columns()).flat_map(own).collect();
    child.btree_indexes().any(|index| {
        index.is_unique()
            && count as f64 <= index.pages()
            && index.columns().all(|column| fixed.contains(&column.number))
            && !parent
                .output_columns()
                .into_iter()
                .all(|column| own(column).any(|own| index.stores(own)))
    })
}

/// Enforces `conjunct`, which was kept out of the filter of `rel` and is TRUE for exactly these
/// keys. `clause` gives it over the columns of `rel`.
pub fn enforce(
    rel: Rel,
    keys: &Keys,
    conjunct: Restriction,
    clause: impl FnOnce() -> Expr,
) -> Enforced {
    let mut best = search::best(rel, keys);
    let unbeatable = best.take_if(|best| {
        let has_rival =
            || rel.paths().any(|path| !path.is_sequential() && path.cost() < best.path.total_cost);
        best.rows_per_key <= FEW_ROWS_PER_KEY && !has_rival() && !pg::others_add_paths()
    });
    if let Some(probe) = unbeatable {
        rel.clear_paths();
        rel.set_rows(probe.path.rows);
        rel.offer_probe(probe.path);
        probe.enforced.into_iter().for_each(|conjunct| rel.enforced_by_probes(conjunct));
        return Enforced::ByProbe;
    }
    let restored = rel.replan_with(clause(), conjunct);
    if let Some(mut probe) = best {
        probe.path.rows = rel.rows();
        rel.offer_probe(probe.path);
        probe
            .enforced
            .into_iter()
            .chain([restored])
            .for_each(|conjunct| rel.enforced_by_probes(conjunct));
    }
    Enforced::ByFilter(restored)
}

/// Offers a probe for keys that a join will test again anyway. The join is planned for `leeway`
/// times the rows that are expected.
pub fn offer(rel: Rel, keys: &Keys, leeway: f64) {
    if let Some(mut probe) = search::best(rel, keys) {
        probe.path.rows =
            pg::clamp_rows(probe.path.rows * keys.count.min(1.0) * leeway).min(rel.rows());
        rel.offer_probe(probe.path);
    }
}
