//! The settings. Changing one that affects plans also discards the connection's cached plans.

use crate::citus::{self, Role};
use crate::pg::guc::{self, Choice, Limit, Override, Switch};

static ARM_PRUNING: Switch = Switch::new(
    c"orprune.enable_or_clause_arm_pruning",
    c"Gives each shard only the OR arms and list elements that can match there.",
    true,
);

/// The server reads its files before it loads libraries, and refuses to start on a name without a
/// dot that it does not know. So this name is for SET only.
static ARM_PRUNING_NOW: Override = Override::new(
    c"enable_or_clause_arm_pruning",
    c"Overrides orprune.enable_or_clause_arm_pruning in this connection.",
    &ARM_PRUNING,
);

static KEY_PROBE: Switch = Switch::new(
    c"orprune.enable_key_probe",
    c"Lets a shard look up a batch of keys in one index scan.",
    true,
);

static TRUST_FOREIGN_BOUNDS: Switch = Switch::new(
    c"orprune.trust_foreign_bounds",
    c"Assumes that the rows of a foreign shard obey its bounds and CHECK constraints.",
    false,
);

static JOIN_REORDER: Switch = Switch::new(
    c"orprune.enable_join_reorder",
    c"Orders a large join as a whole, instead of in chunks as written.",
    false,
);

static JOIN_REORDER_MAX_JOINS: Limit = Limit::new(
    c"orprune.join_reorder_max_joins",
    c"Leaves a query level with more joins than this to the stock search.",
    64,
    2..=crate::join_order::MOST_JOINS as i32,
);

static JOIN_REORDER_BUDGET: Limit = Limit::new(
    c"orprune.join_reorder_budget",
    c"Sets how many candidate joins may be priced in the search for one join order.",
    200_000,
    1..=i32::MAX,
);

static FEEDBACK: Choice = Choice::new(
    c"orprune.feedback",
    c"Sends an account of each statement planned to the client or to the server log.",
    &[c"off", c"notice", c"log"],
);

#[derive(PartialEq, Eq)]
pub enum Feedback {
    Off,
    Notice,
    Log,
}

static SWITCHES: [&Switch; 4] = [&ARM_PRUNING, &JOIN_REORDER, &KEY_PROBE, &TRUST_FOREIGN_BOUNDS];
static LIMITS: [&Limit; 2] = [&JOIN_REORDER_BUDGET, &JOIN_REORDER_MAX_JOINS];

pub fn define() {
    SWITCHES.iter().for_each(|switch| switch.define());
    LIMITS.iter().for_each(|limit| limit.define());
    ARM_PRUNING_NOW.define();
    FEEDBACK.define();
    guc::reserve_prefix(c"orprune");
}

pub fn arm_pruning() -> bool {
    match citus::role() {
        Role::Local => ARM_PRUNING_NOW.get(),
        Role::Coordinator { .. } => false,
        Role::Task { is_marked } => is_marked,
    }
}

pub fn key_probe() -> bool {
    KEY_PROBE.get() && guc::index_scans()
}

pub fn trust_foreign_bounds() -> bool {
    TRUST_FOREIGN_BOUNDS.get()
}

pub fn join_reorder() -> bool {
    JOIN_REORDER.get()
}

pub fn join_reorder_max_joins() -> usize {
    JOIN_REORDER_MAX_JOINS.get() as usize
}

pub fn join_reorder_budget() -> usize {
    JOIN_REORDER_BUDGET.get() as usize
}

pub fn feedback() -> Feedback {
    match FEEDBACK.get() {
        0 => Feedback::Off,
        1 => Feedback::Notice,
        _ => Feedback::Log,
    }
}

/// Every setting, with its value as SHOW prints it.
pub fn in_force() -> impl Iterator<Item = (String, String)> {
    std::iter::once(ARM_PRUNING_NOW.name())
        .chain(SWITCHES.iter().map(|switch| switch.name()))
        .chain(LIMITS.iter().map(|limit| limit.name()))
        .chain([FEEDBACK.name()])
        .map(|name| (name.to_string_lossy().into_owned(), guc::show(name)))
}
