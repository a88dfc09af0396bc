//! The SQL functions of schema `orprune`, and the other ways to ask what the planner did.

mod audience;
mod document;
mod explain;
mod foreign_bounds;
mod status;

#[allow(unused_imports, reason = "only PostgreSQL 18 has options for EXPLAIN")]
pub use audience::Listener;
pub use audience::{is_wanted, publish};
pub use explain::explain;
pub use status::warn_unless_preloaded;

pgrx::extension_sql_file!("functions.sql", name = "reports");
