//! What was decided for a table.

use serde::Serialize;

use crate::pg::{Oid, Timing};
use crate::shards::Reason;

#[derive(Clone, Copy, Debug, Serialize)]
#[serde(tag = "outcome", rename_all = "SCREAMING_SNAKE_CASE")]
pub enum Outcome {
    /// Arms are summed over the shards that the planner considered.
    Applied {
        shards: usize,
        arms_before: usize,
        arms_after: usize,
    },
    /// The keys are split among the shards each time the plan is run.
    Deferred {
        shards: usize,
        timing: Timing,
    },
    Skipped {
        reason: Reason,
    },
}

pub struct Decision {
    /// Invalid for a UNION ALL.
    pub table: Oid,
    pub outcome: Outcome,
}

/// What a parent has counted of its children so far.
#[derive(Default)]
pub struct Tally {
    pub shards: usize,
    pub arms_before: usize,
    pub arms_after: usize,
    pub has_shares: bool,
    pub has_untrusted_child: bool,
}
