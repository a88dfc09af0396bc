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

use crate::pg::{PartitionJoin, Rel, Restriction};
use crate::{settings, shards};
pub use cache::{Cache, Usage};
pub use conjunct::{Conjunct, objection};
pub use fold::fold_long_ors;
pub use hazard::Hazard;
use job::Job;
pub use job::{Account, JobScope};
pub use observer::{Scan, arm_count};
pub use outcome::Outcome;
pub use route::{Routed, Router, has_arms};
use task::Task;

pub fn table_added(table: Rel) {
    let is_observed = Job::is_observed();
    let task = (is_observed || settings::arm_pruning()).then(|| Task::completed_by(table));
    if let Some(task) = task.flatten().filter(|task| is_observed || task.has_arms()) {
        let run = table.planner.run();
        Job::find(run).unwrap_or_else(|| Job::start(run)).borrow_mut().take_on(&task);
    }
}

pub fn child_added(child: Rel) {
    let Some(parent) = child.parent() else { return };
    let run = child.planner.run();
    if let Some(job) = Job::find(run).or_else(|| {
        (Job::is_observed() || (settings::arm_pruning() && may_prune(parent, child)))
            .then(|| Job::start(run))
    }) {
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
    let run = rel.planner.run();
    if let Some(job) = Job::find(run).or_else(|| Job::is_observed().then(|| Job::start(run))) {
        job.borrow_mut().paths_added(rel);
    }
}

pub fn partitions_joined(join: PartitionJoin) {
    if let Some(job) = Job::find(join.planner.run()).filter(|_| settings::arm_pruning()) {
        job.borrow_mut().partitions_joined(join);
    }
}
