//! Not starting parallel workers for a batch of point look-ups.
//!
//! The planner prices each look-up as two reads from disk, so a thousand of them seem to be worth
//! several workers. On one table that does no harm, since it cannot share them out. On a
//! partitioned table it can, with a Parallel Append, and starting the workers then takes longer
//! than the whole batch does. So for this one decision, the first index page and table page of each
//! key are taken to be in memory. Sequential scans, further rows and expressions keep their full
//! cost.

use crate::pg::{Prices, Rel};

/// What a look-up in memory costs, next to the planner's price for it.
const CACHED_SHARE: f64 = 1.0 / 16.0;

/// Two workers save a little over half of the work, so it must be this many times their start-up.
const BREAK_EVEN: f64 = 1.75;

/// The cost of scanning the leaves of one table.
#[derive(Default)]
pub struct Work {
    cost: f64,
    keys: f64,
}

impl Work {
    /// Adds a leaf that looks up this many keys, once its paths are built.
    pub fn add(&mut self, leaf: Rel, keys: f64) {
        let paths = leaf.paths().filter(|path| !path.is_parameterized() && !path.is_partial());
        let Some(best) = paths.min_by(|one, other| one.cost().total_cmp(&other.cost())) else {
            return;
        };
        let look_ups =
            if best.is_sequential() { 0.0 } else { keys * 2.0 * Prices::current().random_page };
        self.keys += keys;
        self.cost += best.cost() - look_ups.min(best.cost()) * (1.0 - CACHED_SHARE);
    }

    /// Whether some leaf, at any depth, was given keys of its own.
    pub fn has_keys(&self) -> bool {
        self.keys > 0.0
    }

    /// Keeps the statement serial if reading `top` is all that it does, and is soon done.
    pub fn decide(&self, top: Rel) {
        let worth_it = || {
            self.cost + top.rows() * top.planner.output_cost()
                >= BREAK_EVEN * Prices::current().workers
        };
        if self.has_keys() && top.may_be_parallel() && top.planner.reads_only(top) && !worth_it() {
            top.keep_serial();
        }
    }
}
