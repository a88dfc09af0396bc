//! Tests on a real Citus cluster. `make test-citus` runs them.

mod fixture;
mod left_alone;
mod movement;
mod rows;
mod switch;
mod trimming;
