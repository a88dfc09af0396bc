//! What was decided for a table.

use serde::Serialize;

use crate::pg::Oid;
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
    Skipped {
        reason: Reason,
    },
}

pub struct Decision {
    /// Invalid for a UNION ALL.
    pub table: Oid,
    pub outcome: Outcome,
}
