//! The rewrite: each child of a relation gets a filter with only the arms that can match there.
//!
//! When the planner adds a parent's first child, every arm of the parent's filter is routed once to
//! the shards it reaches ([`route`], through the job's [`cache`]). Each child then looks up its own
//! arms ([`parent`]), so the work is arms + shards, not their product. A child that has children is
//! a parent in turn, and routes only the arms it was given.
//!
//! Removing arms cannot change a filter's result, but it can change what is evaluated, and in what
//! order. [`hazard`] finds out when that matters, and [`order`] keeps the order that the whole
//! filter would have had.

mod cache;
mod child;
mod conjunct;
mod cursor;
mod deferred;
mod estimates;
mod filter;
mod fold;
mod hazard;
mod job;
mod join_or;
mod observer;
mod order;
mod outcome;
mod parent;
mod route;
mod task;
mod veil;
mod workers;

use crate::pg::{PartitionJoin, Query, Rel, Request, Restriction};
use crate::{settings, shards};
pub use cache::{Cache, Usage};
pub use conjunct::{Conjunct, objection};
pub use cursor::Cursor;
pub use fold::fold_long_ors;
pub use hazard::Hazard;
use job::Job;
pub use job::{Account, JobScope, Mode};
pub use observer::{Scan, arm_count};
pub use outcome::Outcome;
pub use route::{Routed, Router, has_arms};
use task::Task;

/// A statement's levels, and whether it has an OR, a list, or what may be a list of keys.
pub fn survey(request: Request) -> (Vec<Query>, bool) {
    let mut has_keys = false;
    let levels = request.levels(|node| has_keys |= has_arms(node));
    has_keys |= levels.iter().any(|level| level.generates_rows());
    (levels, has_keys)
}

pub fn table_added(table: Rel) {
    let task = (Job::is_observed() || settings::arm_pruning()).then(|| Task::completed_by(table));
    if let Some(task) = task.flatten().filter(|task| Job::is_observed() || task.has_arms())
        && let Some(job) = Job::of(table.planner.run(), || true)
    {
        job.borrow_mut().take_on(&task);
    }
}

pub fn child_added(child: Rel) {
    let Some(parent) = child.parent() else { return };
    let is_needed = || settings::arm_pruning() && may_prune(parent, child);
    if let Some(job) = Job::of(child.planner.run(), is_needed) {
        job.borrow_mut().child_added(parent, child);
    }
}

/// A quick look, so that a statement with nothing to prune costs next to nothing.
fn may_prune(parent: Rel, child: Rel) -> bool {
    let mut clauses = parent.filter().iter().map(Restriction::clause);
    parent.has_joins()
        || clauses
            .any(|clause| route::has_arms(clause) && shards::may_concern(clause, parent, child))
}

pub fn paths_added(rel: Rel) {
    if let Some(job) = Job::of(rel.planner.run(), || false) {
        job.borrow_mut().paths_added(rel);
    }
}

pub fn partitions_joined(join: PartitionJoin) {
    if let Some(job) = Job::of(join.planner.run(), || false).filter(|_| settings::arm_pruning()) {
        job.borrow_mut().partitions_joined(join);
    }
}
