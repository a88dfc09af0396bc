//! The settings. Changing one that affects plans also discards the connection's cached plans.

use crate::pg::guc::{self, Override, Switch};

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

static TRUST_FOREIGN_BOUNDS: Switch = Switch::new(
    c"orprune.trust_foreign_bounds",
    c"Assumes that the rows of a foreign shard obey its bounds and CHECK constraints.",
    false,
);

static SWITCHES: [&Switch; 2] = [&ARM_PRUNING, &TRUST_FOREIGN_BOUNDS];

pub fn define() {
    SWITCHES.iter().for_each(|switch| switch.define());
    ARM_PRUNING_NOW.define();
    guc::reserve_prefix(c"orprune");
}

pub fn arm_pruning() -> bool {
    ARM_PRUNING_NOW.get()
}

pub fn trust_foreign_bounds() -> bool {
    TRUST_FOREIGN_BOUNDS.get()
}

/// Every setting, with its value as SHOW prints it.
pub fn in_force() -> impl Iterator<Item = (String, String)> {
    std::iter::once(ARM_PRUNING_NOW.name())
        .chain(SWITCHES.iter().map(|switch| switch.name()))
        .map(|name| (name.to_string_lossy().into_owned(), guc::show(name)))
}
