//! Tests on a real Citus cluster. `make test-citus` runs them.

mod fixture;
mod left_alone;
mod movement;
mod reports;
mod rows;
mod switch;
mod trimming;
