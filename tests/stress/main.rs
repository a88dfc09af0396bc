//! Long runs under hostile conditions, each checked against an unpartitioned copy.
//!
//! Options, from the environment: `DURATION` (seconds, for each timed test), `STATEMENTS` (for the
//! memory test) and `SEED`.

mod churn;
mod interrupts;
mod memory;
mod traps;
mod workload;

use std::time::{Duration, Instant};

use orprune_harness::option;

/// A test for whether there is still time, counted from now.
fn timer() -> impl Fn() -> bool + Sync {
    let end = Instant::now() + Duration::from_secs(option("DURATION").unwrap_or(60));
    move || Instant::now() < end
}

fn random() -> fastrand::Rng {
    fastrand::Rng::with_seed(option("SEED").unwrap_or(1))
}
