//! Citus: what the coordinator tells the nodes that hold the shards.
//!
//! Citus prints a statement once for each shard and sends it as SQL, a *task*. The node that plans
//! a task trims its filter to the shard's own arms ([`crate::prune`]). Two things have to reach it
//! first, and the text of the task is the only thing that travels:
//!
//! * The switch. Citus forwards no SET, so while pruning is on the coordinator *marks* the alias of
//!   each Citus table: `orders o` is sent as `orders_102008 orprune_o`. A task is pruned if and
//!   only if it has a mark. With pruning off, Citus sends exactly what it would send without us.
//! * A long OR, which costs more to print and parse for every shard than to run. It travels as
//!   arrays ([`packed`]).
//!
//! Both are plain SQL with the statement's own meaning, so a node without the library runs the task
//! correctly.

pub mod packed;

use std::cell::Cell;

use itertools::Itertools;

use crate::pg::{Entry, Query, Request, citus};
use crate::{prune, settings};

const MARK: &str = "orprune_";

/// What one run of the planner is for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    /// A statement of this node's own, to which its settings apply.
    Local,
    /// A statement on Citus tables. Citus studies the planner's state to make tasks, and discards
    /// the plan, so that state must be the stock one.
    Coordinator { is_pruning: bool },
    /// A task from another node.
    Task { is_marked: bool },
}

thread_local!(static ROLE: Cell<Role> = const { Cell::new(Role::Local) });

#[inline]
pub fn role() -> Role {
    if citus::is_loaded() { ROLE.get() } else { Role::Local }
}

pub fn is_coordinating() -> bool {
    matches!(role(), Role::Coordinator { .. })
}

/// Holds the role of a run. Planning nests, so it hides that of the enclosing run while it exists.
pub struct Scope {
    enclosing: Role,
}

impl Scope {
    /// `None` without Citus.
    #[inline]
    pub fn open(request: Request, is_reported: bool) -> Option<Scope> {
        citus::is_loaded().then(|| {
            let scope = Scope { enclosing: ROLE.replace(Role::Local) };
            ROLE.set(prepare(request, is_reported));
            scope
        })
    }
}

impl Drop for Scope {
    fn drop(&mut self) {
        ROLE.set(self.enclosing);
    }
}

pub fn is_marked(entry: Entry) -> bool {
    entry.alias_starts_with(MARK)
}

/// An alias as the user wrote it.
pub fn unmarked(alias: String) -> String {
    alias.strip_prefix(MARK).filter(|_| citus::is_loaded()).map(str::to_owned).unwrap_or(alias)
}

/// Finds the role of a run, and readies a coordinator's statement for its tasks.
fn prepare(request: Request, is_reported: bool) -> Role {
    let (levels, has_keys) = prune::survey(request);
    let tables = || levels.iter().flat_map(|&level| tables_of(level));

    let managed = match has_keys || is_reported || settings::join_reorder() {
        true => tables().filter(|table| table.is_managed()).collect_vec(),
        false => Vec::new(),
    };
    if managed.is_empty() {
        return match citus::runs_tasks() {
            true => Role::Task { is_marked: tables().any(|table| is_marked(table.entry)) },
            false => Role::Local,
        };
    }
    let is_pruning = settings::arm_pruning();
    if has_keys && is_pruning {
        for Table { level, index, entry } in managed {
            // Citus plans parts of a statement again, and prints an INSERT's target in its own way.
            // A report wants the conjuncts as they were written, and sends no task.
            let is_free = !is_marked(entry) && !level.returns_as(MARK);
            if is_free && entry.marked_as() == 0 && !level.inserts_into(index) {
                entry.prefix_alias(MARK);
                packed::pack(request, level, index, entry);
            }
        }
    }
    Role::Coordinator { is_pruning }
}

/// One mention of a table in a statement.
struct Table {
    level: Query,
    index: u32,
    entry: Entry,
}

impl Table {
    fn is_managed(&self) -> bool {
        self.entry.table().is_some_and(citus::manages)
    }
}

fn tables_of(level: Query) -> impl Iterator<Item = Table> {
    let tables = level.numbered_entries().filter(|(_, entry)| entry.table().is_some());
    tables.map(move |(index, entry)| Table { level, index, entry })
}
