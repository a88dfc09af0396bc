//! Lining up what was written about each table with what the planner and the executor made of it.

use std::rc::Rc;

use hashbrown::HashSet;

use super::audience::Listener;
use super::translate::{Printer, Unknowns};
use super::tree::{Set, Tree, is_never_true};
use super::wording;
use super::written::{self, Subject, Written};
use crate::pg::{Entry, Expr, Oid, Sandbox, Scanned, Shape, Statement, check_for_interrupts};
use crate::prune::{Hazard, Scan};
use crate::shards::commuted;

/// One conjunct of a table's filter, over that table's columns.
pub struct Conjunct {
    pub text: Rc<str>,
    /// The written branches of an OR, or else the conjunct alone; simplified.
    pub arms: Vec<Expr>,
    /// The OR of those that can be TRUE.
    pub clause: Expr,
    pub hazard: Hazard,
    /// It is known to be a filter of the scan. If not, only the plan's shards can tell.
    pub is_applied: bool,
}

/// One table of the statement.
pub struct Study<'a> {
    pub entry: Entry,
    /// As written, and then those that the planner derived.
    pub conjuncts: Vec<Conjunct>,
    pub unknowns: Unknowns,
    pub hides_rows: bool,
    pub sandbox: &'a Sandbox,
    /// `None` if the planner did away with the table before it came to its shards.
    pub scan: Option<&'a Scan>,
    /// Of the filter as the planner saw it.
    pub hazard: Hazard,
    /// `column = ANY (keys)` for each list of keys that it is joined to and split by.
    pub joined_keys: Vec<Expr>,
    planned: HashSet<Oid>,
    started: Option<HashSet<Oid>>,
    /// For a Citus table, the shards that its filter reaches, which stand for those of the plan.
    tasks: Option<Set>,
}

/// Plans a statement, and shows `visit` each table that `is_wanted`, with its shards if it has any.
pub fn each_table(
    statement: &Statement,
    is_wanted: &dyn Fn(Entry) -> bool,
    mut visit: impl FnMut(&Study, Option<Tree>),
) {
    for query in statement.queries() {
        let subjects = written::subjects(query, is_wanted);
        let listener = Listener::new();
        let plan = statement.plan(query);
        let scans = listener.take(statement.source()).unwrap_or_default().scans;
        let (planned, started) = (plan.tables(), statement.start(plan));
        drop(listener);

        let sandbox = Sandbox::new(statement);
        for subject in subjects {
            let mark = subject.mark;
            let scan = scans.iter().find(|scan| scan.rel.as_entry().marked_as() == mark);
            let mut tree = Tree::of(subject.entry, scan, &sandbox);
            let mut study = Study::new(subject, scan, &sandbox);
            let own = |scans: &[Scanned]| {
                let members = tree.as_ref().and_then(|tree| tree.members_among(scans));
                let marked = scans.iter().filter(|scan| scan.0 == mark);
                members.unwrap_or_else(|| marked.map(|scan| scan.1).collect())
            };
            (study.planned, study.started) = (own(&planned), started.as_deref().map(own));
            study.tasks = tree.as_mut().filter(|tree| tree.is_in_citus()).map(|tree| {
                let filter = study.conjuncts.iter().filter(|conjunct| conjunct.is_applied);
                let all = Set::repeat(true, tree.leaves.len());
                filter.fold(all, |kept, conjunct| kept & tree.reach(conjunct.clause))
            });
            visit(&study, tree);
        }
    }
}

impl<'a> Study<'a> {
    fn new(subject: Subject, scan: Option<&'a Scan>, sandbox: &'a Sandbox) -> Study<'a> {
        let mut study = Study {
            entry: subject.entry,
            conjuncts: subject.conjuncts.into_iter().map(|it| Conjunct::new(it, sandbox)).collect(),
            unknowns: subject.unknowns,
            hides_rows: subject.hides_rows,
            sandbox,
            scan,
            hazard: Hazard::default(),
            joined_keys: Vec::new(),
            planned: HashSet::new(),
            started: None,
            tasks: None,
        };
        if let Some(scan) = scan {
            study.match_filter(scan);
            let keys = scan.joined_keys.iter().map(|keys| keys.to_unhashed_any());
            study.joined_keys = keys.map(|it| study.unknowns.adopt(it, scan.rel.index())).collect();
        }
        study
    }

    /// Finds each clause of the planner's filter among the written ones, or adds it as derived.
    fn match_filter(&mut self, scan: &Scan) {
        let pieces =
            self.conjuncts.iter().enumerate().flat_map(|(at, conjunct)| {
                conjunct.clause.factored().map(move |piece| (at, piece))
            });
        let pieces: Vec<_> = pieces.collect();
        self.hazard = Hazard::of_level(scan.rel.planner);
        for &planned in &scan.filter {
            check_for_interrupts();
            let hazard = Hazard::of(planned, scan.rel.planner);
            self.hazard = self.hazard | hazard;
            let clause = self.unknowns.adopt(planned, scan.rel.index());
            let turned = match clause.shape() {
                Shape::Operator(call) => commuted(call).map(|call| call.to_expr()),
                _ => None,
            };
            let is_same =
                |piece: Expr| piece.equals(clause) || turned.is_some_and(|it| piece.equals(it));
            let mut is_written = hazard.deferred
                && planned.contains(&mut |node| matches!(node.shape(), Shape::Subquery));
            for &(at, _) in pieces.iter().filter(|piece| is_same(piece.1)) {
                let conjunct = &mut self.conjuncts[at];
                (conjunct.is_applied, conjunct.hazard) = (true, conjunct.hazard | hazard);
                is_written = true;
            }
            let is_known_false =
                is_never_true(clause) && pieces.iter().any(|it| is_never_true(it.1));
            if !is_written && !is_known_false {
                let arms = match clause.shape() {
                    Shape::Or(arms) => arms.iter().collect(),
                    _ => vec![clause],
                };
                let text = wording::derived(&arms, self.printer()).into();
                self.conjuncts.push(Conjunct { text, arms, clause, hazard, is_applied: true });
            }
        }
    }

    pub fn printer(&self) -> Printer {
        self.unknowns.printer(self.entry)
    }

    /// Those of `leaves` that are in the plan.
    pub fn planned(&self, leaves: &[Oid]) -> Set {
        let planned = || leaves.iter().map(|leaf| self.planned.contains(leaf)).collect();
        self.tasks.clone().unwrap_or_else(planned)
    }

    /// Those that EXPLAIN shows, unless there are placeholders without values.
    pub fn started(&self, leaves: &[Oid]) -> Option<Set> {
        if self.tasks.is_some() {
            return self.tasks.clone();
        }
        let started = self.started.as_ref()?;
        Some(leaves.iter().map(|leaf| started.contains(leaf)).collect())
    }

    /// Those that may be scanned, as far as is known.
    pub fn scanned(&self, leaves: &[Oid]) -> Set {
        self.started(leaves).unwrap_or_else(|| self.planned(leaves))
    }
}

impl Conjunct {
    /// The AND of the conjuncts that filter the scan.
    pub fn all_of(conjuncts: &[Conjunct]) -> Conjunct {
        let applied = || conjuncts.iter().filter(|it| it.is_applied && !it.hazard.volatile);
        let clause = Expr::and(applied().flat_map(|it| it.clause.terms()));
        let hazard = applied().fold(Hazard::default(), |all, it| all | it.hazard);
        Conjunct { text: Rc::default(), arms: vec![clause], clause, hazard, is_applied: true }
    }

    fn new(written: Written, sandbox: &Sandbox) -> Conjunct {
        let simplify = |&arm: &Expr| match Hazard::of(arm, sandbox.planner()).raises {
            true => sandbox.try_simplify(arm).unwrap_or_else(|| Expr::boolean(true)),
            false => sandbox.simplify(arm),
        };
        let arms: Vec<_> = written.arms.iter().map(simplify).collect();
        let clause = Expr::or(arms.iter().copied().filter(|&arm| !is_never_true(arm)));
        let hazard = Hazard::of(clause, sandbox.planner());
        Conjunct { text: written.text, arms, clause, hazard, is_applied: written.is_direct }
    }
}
