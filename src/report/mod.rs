//! The SQL functions of schema `orprune`.

mod foreign_bounds;
mod status;
