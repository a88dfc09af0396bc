//! Throwaway servers and connections to them, for the tests and the benchmark.
//!
//! Everything here runs under `scripts/with-server`, which stages the installation and removes
//! whatever servers are left at the end. Helpers panic on failure, naming the statement.

pub mod citus;
mod server;
mod sql;

pub use postgres::Client;
pub use server::{Database, PRELOAD, Server};
pub use sql::{Sql, describe, hash_partitions};

/// Reads an option that `make` passes in the environment. Empty counts as not given.
pub fn option<T: std::str::FromStr>(name: &str) -> Option<T> {
    let text = std::env::var(name).ok().filter(|text| !text.is_empty())?;
    let value = text.parse();
    Some(value.unwrap_or_else(|_| panic!("{name}={text} is not valid")))
}
