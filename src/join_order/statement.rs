//! What is remembered while one statement is planned.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::{Duration, Instant};

use hashbrown::HashMap;

use super::chunk::{Chunk, Member};
use super::gates::{self, HintWatch};
use super::outcome::Reason;
use super::reorder::reorder;
use crate::pg::{Planner, Rel, join_search};
use crate::settings;

struct Statement {
    hints: HintWatch,
    /// The chunks of joins that are not complete yet, each under the relation that we gave for it.
    chunks: RefCell<HashMap<Rel, Chunk>>,
    /// The one that the statement reports.
    verdict: Cell<Option<Verdict>>,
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
pub struct Scope {
    enclosing: Option<Rc<Statement>>,
}

impl Scope {
    pub fn open() -> Scope {
        let statement = settings::join_reorder().then(|| Statement {
            hints: HintWatch::before_planning(),
            chunks: RefCell::default(),
            verdict: Cell::default(),
            time: Cell::default(),
        });
        Scope { enclosing: CURRENT.replace(statement.map(Rc::new)) }
    }
}

impl Drop for Scope {
    fn drop(&mut self) {
        CURRENT.set(self.enclosing.take());
    }
}

/// Answers one call of the join search. `None` leaves it to the stock search.
pub fn join(planner: Planner, members: impl Iterator<Item = Rel>) -> Option<Rel> {
    CURRENT.with_borrow(Option::clone)?.join(planner, members.collect())
}

impl Statement {
    fn join(&self, planner: Planner, members: Vec<Rel>) -> Option<Rel> {
        let joins = planner.base_tables().iter().count() - 1;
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
