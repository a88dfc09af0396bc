//! What the phase did with a statement, as reports show it.

use serde::Serialize;

/// Why a join was left to the stock search, in the order in which the gates are tested.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum Reason {
    Disabled,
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
