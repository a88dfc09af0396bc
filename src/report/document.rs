//! The document that `orprune.explain()`, `orprune.feedback` and `EXPLAIN (ORPRUNE)` all show.

use std::time::Duration;

use serde::Serialize;

use crate::citus;
use crate::join_order;
use crate::pg::{Family, names};
use crate::prune::{Account, Outcome, Scan, Usage};
use crate::shards::Reason;

#[derive(Default, Serialize)]
pub struct Document {
    arm_pruning: Vec<Entry>,
    reachability_cache: Usage,
    /// Missing only if nothing was planned.
    #[serde(skip_serializing_if = "Option::is_none")]
    join_reorder: Option<join_order::Outcome>,
}

/// One sharded table of the statement.
#[derive(Serialize)]
struct Entry {
    relation: String,
    /// Given if it is not the table's own name.
    #[serde(skip_serializing_if = "Option::is_none")]
    alias: Option<String>,
    #[serde(flatten)]
    outcome: Outcome,
    #[serde(skip_serializing_if = "Option::is_none")]
    time_ms: Option<f64>,
}

/// What stands for the name of a UNION ALL.
pub const UNION_ALL: &str = "UNION ALL";

impl Document {
    pub fn of(account: &Account, joins: join_order::Outcome) -> Document {
        let sharded = account.scans.iter().filter(|scan| scan.is_sharded);
        Document {
            arm_pruning: sharded.map(Entry::of).collect(),
            reachability_cache: account.cache,
            join_reorder: Some(joins),
        }
    }

    /// Adds the document of another query that a rule made of the same statement.
    pub fn merge(mut self, other: Document) -> Document {
        self.arm_pruning.extend(other.arm_pruning);
        self.reachability_cache += other.reachability_cache;
        let joins = self.join_reorder.into_iter().chain(other.join_reorder);
        self.join_reorder = joins.max_by_key(|joins| joins.weight());
        self
    }

    /// Whether it is worth sending to somebody who did not ask about this very statement.
    pub fn has_news(&self) -> bool {
        !self.arm_pruning.is_empty() || self.join_reorder.is_some_and(|joins| joins.is_news())
    }

    pub fn to_json(&self) -> serde_json::Value {
        serde_json::to_value(self).expect("a document is plain data")
    }
}

impl Entry {
    fn of(scan: &Scan) -> Entry {
        let (rel, outcome) = (scan.rel, scan.outcome());
        let is_union = rel.family() == Some(Family::UnionAll);
        Entry {
            relation: match outcome {
                _ if is_union => UNION_ALL.into(),
                Outcome::Skipped { reason: Reason::IntermediateResult } => {
                    "intermediate result".into()
                }
                _ => names::qualified(rel.table()),
            },
            alias: Some(citus::unmarked(rel.alias()))
                .filter(|alias| is_union || *alias != names::bare(rel.table())),
            outcome,
            time_ms: (!matches!(outcome, Outcome::Skipped { .. })).then(|| milliseconds(scan.time)),
        }
    }
}

/// To the microsecond.
pub fn milliseconds(time: Duration) -> f64 {
    time.as_micros() as f64 / 1000.0
}
