//! Everything that is remembered during one run of the planner, and how long it lives.
//!
//! Planning nests, since the planner evaluates functions that run queries, so there is a stack of
//! jobs. A job starts when its run first meets something to prune. It ends when the planner returns
//! or raises; or, if another extension started that run behind our back, when its memory is freed.

use std::cell::RefCell;
use std::rc::Rc;

use hashbrown::HashMap;

use super::cache::Cache;
use super::child::Child;
use super::conjunct;
use super::hazard::Hazard;
use super::outcome::Decision;
use super::parent::Parent;
use crate::pg::{Expr, Forget, PartitionJoin, Rel, Run, Shape};
use crate::runtime::Parameters;

#[derive(Default)]
pub struct Job {
    cache: Cache,
    /// Keyed by the planner's own structures: range-table indexes repeat between query levels.
    parents: HashMap<Rel, Parent>,
    children: HashMap<Rel, Child>,
    parameters: Parameters,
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
        let parent = self.parents.entry(parent).or_insert_with(|| {
            Parent::new(parent, child, self.children.remove(&parent), &mut self.cache)
        });
        if let Some(record) = parent.hand_over(child, &mut self.parameters) {
            self.children.insert(child, record);
        }
    }

    pub(super) fn paths_added(&mut self, rel: Rel) {
        if let Some(parent) = self.parents.get_mut(&rel) {
            parent.finish(&mut self.parameters);
            let Decision { table, outcome } = parent.decision();
            pgrx::debug2!("arm pruning of table {table}: {outcome:?}");
        } else if rel.family().is_none() {
            let record = self.children.remove(&rel);
            let keys = record.as_ref().map_or(0.0, |record| record.keys);
            record.into_iter().for_each(|record| record.finish(rel));
            if let Some((top, child)) = lineage(rel).last()
                && let Some(top) = self.parents.get_mut(&top)
            {
                top.restore_join_ors(rel, child);
                top.work.add(rel, keys);
            }
        }
    }

    /// Trims the ORs of a join of partitions to the arms that reach them all.
    pub(super) fn partitions_joined(&mut self, join: PartitionJoin) {
        for join_or in join.clauses.iter() {
            let Shape::Or(arms) = join_or.clause().shape() else { continue };
            let hazard = Hazard::of(join_or.clause(), join.planner);
            if conjunct::objection(hazard, hazard, join.planner).is_some() {
                continue;
            }
            let steps: Vec<_> = join
                .members()
                .flat_map(|member| lineage(member).map(move |step| (member, step)))
                .collect();
            let mut reaches_all = |arm: &Expr| {
                steps.iter().all(|&(member, (parent, child))| {
                    self.parents
                        .get_mut(&parent)
                        .is_none_or(|parent| parent.admits(*arm, member, child, &mut self.cache))
                })
            };
            let kept: Vec<Expr> = join
                .planner
                .run()
                .keeping_memory(|| arms.iter().filter(&mut reaches_all).collect());
            if kept.len() < arms.len() {
                // It keeps its cost, and so its place among the join's clauses.
                join_or.cost(join.planner);
                join_or.set_clause(Expr::or(kept));
            }
        }
    }
}

/// Each parent above `rel`, nearest first, with its child on the way to `rel`.
fn lineage(rel: Rel) -> impl Iterator<Item = (Rel, Rel)> {
    std::iter::successors(rel.parent().map(|parent| (parent, rel)), |step| {
        Some((step.0.parent()?, step.0))
    })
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
