//! Orders a large join as a whole, where the stock planner would order it in chunks as written.
//!
//! The server cuts a join into *chunks* of at most `join_collapse_limit` members, and calls the
//! join search once for each, innermost first. We answer each inner call with a stand-in and keep
//! its members. The outermost call then shows the whole join, and one of two things happens:
//!
//! * One of the [`gates`] declines. The calls that were put off are made now, with the same
//!   arguments, so the plan is the stock plan. No setting was changed, and no other state.
//! * The join is described as a plain graph ([`survey`]), orders are shortlisted on that graph
//!   ([`search`]), and the server builds those and chooses among them ([`reorder`]).
//!
//! Every join is built by the server's `make_join_rel`, which refuses what is not legal. A flaw in
//! the search can therefore cost time, but cannot change the rows.

mod chunk;
mod gates;
mod outcome;
mod reorder;
mod search;
mod statement;
mod survey;

pub use outcome::Outcome;
pub use statement::{join, paths_added, plan, plan_and_report};

/// The highest that `orprune.join_reorder_max_joins` can be.
pub const MOST_JOINS: usize = search::Set::CAPACITY - 1;
