//! What is remembered while one statement is planned.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::{Duration, Instant};

use hashbrown::HashMap;

use super::chunk::{Chunk, Member};
use super::gates::{self, HintWatch};
use super::outcome::{Outcome, Reason};
use super::reorder::reorder;
use crate::pg::{Plan, Planner, Query, Rel, join_search};
use crate::report::milliseconds;
use crate::settings;

struct Statement {
    hints: HintWatch,
    /// The chunks of joins that are not complete yet, each under the relation that we gave for it.
    chunks: RefCell<HashMap<Rel, Chunk>>,
    /// The one that the statement reports.
    verdict: Cell<Option<Verdict>>,
    most_joins: Cell<usize>,
    time: Cell<Duration>,
}

/// What became of one join. Of several, a reordered one tells most, and then the largest.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Verdict {
    is_reordered: bool,
    joins: usize,
    reason: Option<Reason>,
}

thread_local!(static CURRENT: RefCell<Option<Rc<Statement>>> = const { RefCell::new(None) });

/// One run of the planner. Planning nests, so it hides the enclosing statement while it exists.
struct Scope {
    enclosing: Option<Rc<Statement>>,
}

impl Scope {
    fn open(statement: Option<Rc<Statement>>) -> Scope {
        Scope { enclosing: CURRENT.replace(statement) }
    }
}

impl Drop for Scope {
    fn drop(&mut self) {
        CURRENT.set(self.enclosing.take());
    }
}

/// Plans a statement, which `planner` does.
pub fn plan(query: Query, planner: impl FnOnce(Query) -> Plan) -> Plan {
    let _scope = Scope::open(settings::join_reorder().then(Statement::new));
    planner(query)
}

/// As [`plan`], and tells what was done. If a join is reordered, the statement is planned a second
/// time without that, for comparison. `planner_again` does so.
pub fn plan_and_report(
    query: Query,
    planner: impl FnOnce(Query) -> Plan,
    planner_again: impl FnOnce(Query) -> Plan,
) -> (Plan, Outcome) {
    let statement = Statement::new();
    let copy = settings::join_reorder().then(|| query.copy());
    let plan = {
        let _scope = Scope::open(Some(statement.clone()));
        planner(query)
    };
    let Verdict { joins: num_joins, reason, .. } = statement.verdict();
    let outcome = match (reason, copy) {
        (None, Some(copy)) => {
            let _scope = Scope::open(None);
            let stock = planner_again(copy);
            let to_hundredths = |cost: f64| (cost * 100.0).round() / 100.0;
            Outcome::Applied {
                num_joins,
                plan_changed: plan.outline() != stock.outline(),
                estimated_cost_before: to_hundredths(stock.total_cost()),
                estimated_cost_after: to_hundredths(plan.total_cost()),
                reorder_time_ms: milliseconds(statement.time.get()),
            }
        }
        _ => Outcome::Skipped { reason: reason.unwrap_or(Reason::Disabled), num_joins },
    };
    (plan, outcome)
}

/// Notes the size of a query level, whose join search may never reach us.
pub fn paths_added(rel: Rel) {
    CURRENT.with_borrow(|statement| {
        if let Some(statement) = statement {
            statement.most_joins.set(statement.most_joins.get().max(joins_in(rel.planner)));
        }
    });
}

fn joins_in(level: Planner) -> usize {
    level.base_tables().count().saturating_sub(1)
}

/// Answers one call of the join search. `None` leaves it to the stock search.
pub fn join(planner: Planner, members: impl Iterator<Item = Rel>) -> Option<Rel> {
    CURRENT.with_borrow(Option::clone)?.join(planner, members.collect())
}

impl Statement {
    fn new() -> Rc<Self> {
        Rc::new(Self {
            hints: HintWatch::before_planning(),
            chunks: RefCell::default(),
            verdict: Cell::default(),
            most_joins: Cell::default(),
            time: Cell::default(),
        })
    }

    /// Without any, there was no join, or a hook around ours chose the order by itself.
    fn verdict(&self) -> Verdict {
        self.verdict.get().unwrap_or_else(|| {
            let joins = self.most_joins.get();
            Verdict { is_reordered: false, joins, reason: gates::admit_level(joins, || true).err() }
        })
    }

    fn join(&self, planner: Planner, members: Vec<Rel>) -> Option<Rel> {
        let joins = joins_in(planner);
        let member = |&rel: &Rel| {
            self.chunks.borrow_mut().remove(&rel).map_or(Member::Input(rel), Member::Chunk)
        };
        let chunk = Chunk(members.iter().map(member).collect());
        // An extension whose hook is around ours must never see a stand-in.
        let puts_off = join_search::is_outermost();

        let admitted = gates::admit_level(joins, || self.hints.is_hinted());
        if admitted.is_ok() && !chunk.is_complete(planner) {
            let rel = if puts_off { planner.stand_in() } else { planner.stock_join(&members) };
            self.chunks.borrow_mut().insert(rel, chunk);
            return Some(rel);
        }

        let started = Instant::now();
        let result = admitted
            .and_then(|()| gates::admit_join(planner, &chunk))
            .and_then(|()| reorder(planner, &chunk));
        self.time.set(self.time.get() + started.elapsed());
        let verdict = Verdict { is_reordered: result.is_ok(), joins, reason: result.err() };
        self.verdict.set(self.verdict.get().max(Some(verdict)));
        result
            .ok()
            .or_else(|| (puts_off && !chunk.is_undivided()).then(|| chunk.plan_as_stock(planner)))
    }
}
