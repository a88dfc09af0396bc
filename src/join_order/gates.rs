//! The conditions under which a join is left to the stock search.

use super::chunk::Chunk;
use super::outcome::Reason;
use crate::citus;
use crate::pg::{Planner, join_search};
use crate::settings;

/// The gates that need only the number of joins in a query level.
pub fn admit_level(joins: usize, is_hinted: impl FnOnce() -> bool) -> Result<(), Reason> {
    if !settings::join_reorder() {
        Err(Reason::Disabled)
    } else if citus::is_coordinating() {
        Err(Reason::Distributed)
    } else if joins < 2 {
        Err(Reason::TooFewJoins)
    } else if joins > settings::join_reorder_max_joins() {
        Err(Reason::TooManyJoins)
    } else if join_search::collapse_limit() == 1 || is_hinted() {
        Err(Reason::OrderPinned)
    } else {
        Ok(())
    }
}

/// The gates that need the whole join.
pub fn admit_join(planner: Planner, join: &Chunk) -> Result<(), Reason> {
    if join.is_undivided() && !join_search::is_for_geqo(join.inputs().len()) {
        Err(Reason::AlreadyExhaustive)
    } else if planner.guesses_row_counts() {
        Err(Reason::NoStatistics)
    } else {
        Ok(())
    }
}

/// Tells whether pg_hint_plan has hints for a statement, from a comment or from its table.
///
/// If it was loaded after us, it keeps a hinted join from our hook altogether. If before, it runs
/// inside our planner hook, and opens a scope of settings for exactly the statements with hints.
pub struct HintWatch(Option<i32>);

impl HintWatch {
    pub fn before_planning() -> Self {
        Self(join_search::hint_plan_scopes())
    }

    pub fn is_hinted(&self) -> bool {
        self.0.is_some() && join_search::hint_plan_scopes() > self.0
    }
}
