//! Everything that is remembered during one run of the planner, and how long it lives.
//!
//! Planning nests, since the planner evaluates functions that run queries, so there is a stack of
//! jobs. A job starts when its run first meets something to prune. It ends when the planner returns
//! or raises; or, if another extension started that run behind our back, when its memory is freed.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::Instant;

use hashbrown::HashMap;

use super::cache::{Cache, Usage};
use super::child::Child;
use super::conjunct;
use super::hazard::Hazard;
use super::observer::{Observer, Scan};
use super::parent::Parent;
use super::route::has_arms;
use super::task::Task;
use crate::citus;
use crate::pg::{Expr, Forget, PartitionJoin, Planner, Rel, Run, Shape};
use crate::runtime::Parameters;

#[derive(Default)]
pub struct Job {
    cache: Cache,
    /// Keyed by the planner's own structures: range-table indexes repeat between query levels.
    parents: HashMap<Rel, Parent>,
    children: HashMap<Rel, Child>,
    levels: HashMap<Planner, Hazard>,
    parameters: Parameters,
    observer: Option<Box<Observer>>,
    effect: Effect,
}

/// How a plan may differ from the stock one.
#[derive(Clone, Copy, Default)]
pub struct Effect {
    pub changed_a_scan: bool,
    pub dropped_a_shard: bool,
}

/// How the statement that is being planned is to be treated.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    Normal,
    /// Somebody wants an account of it, so it has a job even if there is nothing to prune.
    Observed,
    /// It has no job, whatever the settings say.
    Stock,
}

/// What the jobs of one statement did.
#[derive(Default)]
pub struct Account {
    pub scans: Vec<Scan>,
    pub cache: Usage,
}

thread_local! {
    static MODE: Cell<Mode> = const { Cell::new(Mode::Normal) };
    static JOBS: RefCell<Vec<(Run, Rc<RefCell<Job>>)>> = const { RefCell::new(Vec::new()) };
}

impl Job {
    /// The job of a run, which is started if it `is_needed`.
    #[inline]
    pub(super) fn of(run: Run, is_needed: impl FnOnce() -> bool) -> Option<Rc<RefCell<Job>>> {
        let is_wanted = || Job::is_observed() || (MODE.get() == Mode::Normal && is_needed());
        JOBS.with_borrow(|jobs| jobs.iter().rfind(|job| job.0 == run).map(|job| job.1.clone()))
            .or_else(|| is_wanted().then(|| Job::start(run)))
    }

    fn start(run: Run) -> Rc<RefCell<Job>> {
        run.when_freed::<Job>();
        let observer = Job::is_observed().then(Box::default);
        let job = Rc::new(RefCell::new(Job { observer, ..Job::default() }));
        JOBS.with_borrow_mut(|jobs| jobs.push((run, job.clone())));
        job
    }

    pub(super) fn is_observed() -> bool {
        MODE.get() == Mode::Observed
    }

    /// Does some work for `rel`, and has the observer, if any, note its filter first and the time.
    #[inline]
    fn timed(&mut self, rel: Rel, work: impl FnOnce(&mut Job)) {
        let started = self.observer.as_mut().map(|observer| {
            observer.scan_of(rel);
            Instant::now()
        });
        work(self);
        if let Some((observer, started)) = self.observer.as_mut().zip(started) {
            observer.scan_of(rel).time += started.elapsed();
        }
    }

    pub(super) fn child_added(&mut self, parent: Rel, child: Rel) {
        self.timed(parent, |job| job.hand_over(parent, child));
        if let Some(observer) = &mut self.observer
            && let Some(parent) = self.parents.get_mut(&parent)
        {
            let has_share = self.children.get(&child).is_some_and(|it| !it.shares.is_empty());
            observer.child_added(parent, child, has_share);
        }
    }

    fn hand_over(&mut self, parent: Rel, child: Rel) {
        let parent = self.parents.entry(parent).or_insert_with(|| {
            let origin = self.children.remove(&parent);
            self.effect.dropped_a_shard |= origin.is_some() && parent.has_pruned_partitions();
            let mut clauses = parent.filter().iter().chain(parent.join_filter().iter());
            let has_keys = clauses.any(|conjunct| has_arms(conjunct.clause()))
                || parent.planner.key_sources().next().is_some();
            let level = has_keys.then(|| {
                *self.levels.entry(parent.planner).or_insert_with_key(|&it| Hazard::of_level(it))
            });
            Parent::new(parent, child, origin, level.unwrap_or_default(), &mut self.cache)
        });
        if let Some(record) = parent.hand_over(child, &mut self.parameters) {
            self.effect.changed_a_scan = true;
            self.children.insert(child, record);
        }
    }

    pub(super) fn take_on(&mut self, task: &Task) {
        for &table in task.tables() {
            let started = self.observer.is_some().then(Instant::now);
            let Some((outcome, record)) = task.handle(table, &mut self.cache) else { continue };
            self.effect.changed_a_scan |= record.is_some();
            self.children.extend(record.map(|record| (table, record)));
            if let Some((observer, started)) = self.observer.as_mut().zip(started) {
                observer.citus_tables.insert(table, (outcome, started.elapsed()));
            }
        }
    }

    pub(super) fn paths_added(&mut self, rel: Rel) {
        self.timed(rel, |job| job.finish(rel));
    }

    fn finish(&mut self, rel: Rel) {
        self.effect.dropped_a_shard |= self.children.contains_key(&rel) && rel.is_proven_empty();
        if let Some(parent) = self.parents.get_mut(&rel) {
            parent.finish(&mut self.parameters);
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
    outer_mode: Mode,
}

impl JobScope {
    pub fn open(mode: Mode) -> JobScope {
        JobScope { outer_jobs: JOBS.with_borrow(Vec::len), outer_mode: MODE.replace(mode) }
    }

    fn jobs(&self) -> Vec<Rc<RefCell<Job>>> {
        JOBS.with_borrow(|all| all.iter().skip(self.outer_jobs).map(|job| job.1.clone()).collect())
    }

    pub(super) fn effect(&self) -> Effect {
        self.jobs().first().map(|job| job.borrow().effect).unwrap_or_default()
    }

    /// Raises if a table never came back to us once its paths were built, which takes another
    /// extension that does not chain its hooks. The plan would lack what we had kept back.
    #[inline]
    pub fn assert_complete(&self) {
        JOBS.with_borrow(|jobs| {
            for (_, job) in jobs.iter().skip(self.outer_jobs) {
                let is_open = |parent: &Parent| parent.rel.is_top() && !parent.is_finished;
                assert!(
                    !job.borrow().parents.values().any(is_open),
                    "set_rel_pathlist_hook did not reach pg_orprune"
                );
            }
        });
    }

    /// Collects what the observers of its jobs have noted.
    pub fn account(&self) -> Account {
        let mut account = Account::default();
        for job in self.jobs() {
            let mut job = job.borrow_mut();
            let scans = job.observer.take().into_iter().flat_map(|observer| observer.scans);
            account.scans.extend(scans.filter(|scan| !scan.rel.planner.is_min_max_trial()));
            account.cache += job.cache.usage;
            // Citus runs the planner again on what it has made of the statement.
            if citus::is_coordinating() {
                break;
            }
        }
        account
    }
}

impl Drop for JobScope {
    fn drop(&mut self) {
        MODE.set(self.outer_mode);
        JOBS.with_borrow_mut(|jobs| jobs.truncate(self.outer_jobs));
    }
}
