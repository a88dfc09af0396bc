//! The SQL functions of schema `orprune`, and the other ways to ask what the planner did.
//!
//! There are two kinds of report. The [`document`] is the planner's own account of its work, kept
//! for whoever is in the [`audience`].
//!
//! [`conjunct_stats`] and [`shard_arms`] speak of the conjuncts as [`written`], which the planner
//! never sees. A [`study`] lines those up with the real plan, and puts each to the whole [`tree`]
//! of the table's shards, through the code that the planner asks, for a [`verdict`].

mod audience;
mod block_ranges;
mod conjunct_stats;
mod document;
mod explain;
mod foreign_bounds;
mod shard_arms;
mod startup;
mod status;
mod study;
mod translate;
mod tree;
mod verdict;
mod wording;
mod written;

#[allow(unused_imports, reason = "only PostgreSQL 18 has options for EXPLAIN")]
pub use audience::Listener;
pub use audience::{is_wanted, publish};
pub use conjunct_stats::conjunct_stats;
pub use document::milliseconds;
pub use explain::explain;
pub use shard_arms::shard_arms;
pub use status::warn_unless_preloaded;

/// The columns of a function's result, each as its type's input text.
pub type Row = Vec<Option<String>>;

pgrx::extension_sql_file!("functions.sql", name = "reports");
