//! Everything that is remembered during one run of the planner, and how long it lives.
//!
//! Planning nests, since the planner evaluates functions that run queries, so there is a stack of
//! jobs. A job starts when its run first meets something to prune. It ends when the planner returns
//! or raises; or, if another extension started that run behind our back, when its memory is freed.

use std::cell::RefCell;
use std::rc::Rc;

use hashbrown::HashMap;

use super::cache::Cache;
use super::outcome::Decision;
use super::parent::{Child, Parent};
use crate::pg::{Forget, Rel, Run};

#[derive(Default)]
pub struct Job {
    cache: Cache,
    /// Keyed by the planner's own structures: range-table indexes repeat between query levels.
    parents: HashMap<Rel, Parent>,
    children: HashMap<Rel, Child>,
}

thread_local!(static JOBS: RefCell<Vec<(Run, Rc<RefCell<Job>>)>> = const { RefCell::new(Vec::new()) });

impl Job {
    pub(super) fn find(run: Run) -> Option<Rc<RefCell<Job>>> {
        JOBS.with_borrow(|jobs| jobs.iter().rfind(|job| job.0 == run).map(|job| job.1.clone()))
    }

    pub(super) fn start(run: Run) -> Rc<RefCell<Job>> {
        run.when_freed::<Job>();
        let job = Rc::<RefCell<Job>>::default();
        JOBS.with_borrow_mut(|jobs| jobs.push((run, job.clone())));
        job
    }

    pub(super) fn child_added(&mut self, parent: Rel, child: Rel) {
        let parent = self
            .parents
            .entry(parent)
            .or_insert_with(|| Parent::new(parent, self.children.remove(&parent), &mut self.cache));
        if let Some(record) = parent.hand_over(child) {
            self.children.insert(child, record);
        }
    }

    pub(super) fn paths_added(&mut self, rel: Rel) {
        if let Some(parent) = self.parents.get(&rel) {
            parent.finish();
            let Decision { table, outcome } = parent.decision();
            pgrx::debug2!("arm pruning of table {table}: {outcome:?}");
        } else if let Some(child) = self.children.remove(&rel) {
            child.finish(rel);
        }
    }
}

impl Forget for Job {
    fn forget(run: Run) {
        JOBS.with_borrow_mut(|jobs| jobs.retain(|job| job.0 != run));
    }
}

/// Ends the jobs that start while it exists.
pub struct JobScope {
    outer_jobs: usize,
}

impl JobScope {
    pub fn open() -> JobScope {
        JobScope { outer_jobs: JOBS.with_borrow(Vec::len) }
    }
}

impl Drop for JobScope {
    fn drop(&mut self) {
        JOBS.with_borrow_mut(|jobs| jobs.truncate(self.outer_jobs));
    }
}
