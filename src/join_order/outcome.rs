//! What the phase did with a statement, as reports show it.

use serde::Serialize;

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(tag = "outcome", rename_all = "SCREAMING_SNAKE_CASE")]
pub enum Outcome {
    Applied {
        num_joins: usize,
        plan_changed: bool,
        estimated_cost_before: f64,
        estimated_cost_after: f64,
        reorder_time_ms: f64,
    },
    Skipped {
        reason: Reason,
        num_joins: usize,
    },
}

impl Outcome {
    /// Of several, the heaviest tells most: a reordered join, and then the largest.
    pub fn weight(self) -> (bool, usize) {
        match self {
            Outcome::Applied { num_joins, .. } => (true, num_joins),
            Outcome::Skipped { num_joins, .. } => (false, num_joins),
        }
    }

    /// Whether the phase is on, and the statement has a join.
    pub fn is_news(self) -> bool {
        !matches!(
            self,
            Outcome::Skipped { reason: Reason::Disabled, .. }
                | Outcome::Skipped { num_joins: 0, .. }
        )
    }
}

/// Why a join was left to the stock search, in the order in which the gates are tested.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum Reason {
    Disabled,
    /// Citus plans the statement, and keeps no join order of the server's.
    Distributed,
    TooFewJoins,
    TooManyJoins,
    /// By `join_collapse_limit = 1`, or by a hint.
    OrderPinned,
    /// The stock search tries every order by itself.
    AlreadyExhaustive,
    /// Some row count is a mere default.
    NoStatistics,
    /// No complete order was found within the budget.
    BudgetExceeded,
}
