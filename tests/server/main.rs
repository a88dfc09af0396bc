//! Tests that need more than one psql session: restarts, other servers and real drivers.

mod drivers;
mod errors;
mod foreign;
mod install;
mod join_order;
mod memory;
mod neighbours;
mod reports;
