//! Protecting partitions from the server's pruning by a filter that we trimmed.
//!
//! The server prunes the partitions of a partitioned child by the filter we hand it. For some
//! clauses it [wrongly rules one out](misjudged), and the arms we removed may have been what hid
//! the mistake. When it is about to drop such a partition and we cannot confirm that, the clauses
//! on the key are *veiled* as `clause IS TRUE`, which it does not prune by. The child unveils them
//! when it becomes a parent, and routes them itself.

use super::cache::Cache;
use super::route::Router;
use crate::pg::{Expr, Rel, Restriction};
use crate::shards::{Shards, misjudged};

/// Veils the clauses for `child` if that is needed, and says whether it was.
pub fn veil(child: Rel, clauses: &mut [Restriction]) -> bool {
    let mut dropped = misjudged(child);
    if dropped.is_empty() {
        return false;
    }
    let filter: Vec<Expr> =
        clauses.iter().flat_map(|clause| child.inherit_conjuncts(clause.clause())).collect();
    let kept = child.would_keep(filter.iter().copied());
    dropped.retain(|shard| kept.binary_search(shard).is_err());
    if dropped.is_empty() {
        return false;
    }
    let mut shards = Shards::of(child);
    let reach = Router::new(&mut shards, &mut Cache::default()).route(Expr::and(filter)).reach;
    if !dropped.iter().any(|&shard| reach.contains(shard)) {
        return false;
    }
    for clause in clauses.iter_mut().filter(|clause| shards.concern(child.inherit(clause.clause())))
    {
        *clause = clause.with_clause(clause.clause().test_for_truth());
    }
    true
}

/// Undoes [`veil`] on the filter of the child, whose own children are now being added.
pub fn unveil(shards: &Shards) {
    let unveiled = shards.rel().filter().iter().flat_map(|conjunct| {
        let veiled = conjunct.clause().tested_for_truth().filter(|&clause| shards.concern(clause));
        veiled.unwrap_or(conjunct.clause()).terms().map(move |term| conjunct.with_clause(term))
    });
    shards.rel().set_filter(unveiled.collect());
}
