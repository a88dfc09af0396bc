//! Keys that are known only at run time: `k = ANY($1)`, `k = ANY(ARRAY(SELECT ...))`, ORs of
//! parameters, and joins to `unnest` or VALUES.
//!
//! The plan gives each partition parameters of its own, its *slices*, and carries a [`Recipe`] by
//! which the arrays are split into them once for each execution. A cached plan is never changed,
//! and parallel workers, foreign-data wrappers and EXPLAIN see nothing but parameters.
//!
//! A split that is made at startup also yields a *witness* for each partition: one of its keys, or
//! NULL if it has none. The server is given the witnesses to prune by, and so never starts the
//! partitions whose slices are empty.
//!
//! [`source`] finds the arrays in a query, and [`split`] plans their way down the partition tree.

mod recipe;
pub mod source;
mod split;

pub use recipe::Recipe;
pub use split::{Branch, Parameters, Role, Share};
