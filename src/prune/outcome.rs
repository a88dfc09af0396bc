//! What was decided for a table.

use serde::Serialize;

use crate::pg::Timing;
use crate::shards::Reason;

#[derive(Clone, Copy, Serialize)]
#[serde(tag = "outcome", rename_all = "SCREAMING_SNAKE_CASE")]
pub enum Outcome {
    /// The arms of the filter are summed over the leaves that the planner considered.
    Applied {
        shards: usize,
        arms_before: usize,
        arms_after: usize,
        /// When other keys of the same filter are split.
        #[serde(skip_serializing_if = "Option::is_none")]
        deferred_phase: Option<Timing>,
    },
    /// The keys are split among the shards each time the plan is run.
    Deferred {
        shards: usize,
        phase: Timing,
    },
    Skipped {
        reason: Reason,
    },
}
