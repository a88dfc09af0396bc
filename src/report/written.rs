//! The conjuncts of each table in a statement as the user wrote them.
//!
//! The query is read before the planner has touched it. Each AND term of a WHERE or ON clause is
//! offered to every table below it, through views and subqueries, and [`translate`]d to that
//! table's columns. A table takes the terms that mention it, and those that mention no table.
//!
//! [`translate`]: super::translate

use std::rc::Rc;

use itertools::Itertools;
use once_cell::unsync::OnceCell;

use super::translate::{Columns, Origin, Translator, Unknowns};
use super::wording;
use crate::pg::{
    Entry, EntryKind, Expr, FromItem, FromNode, Namespace, Query, Shape, Side,
    check_for_interrupts, check_stack_depth,
};

/// A table of the statement, or a UNION ALL.
pub struct Subject {
    /// The number with which its entry is marked.
    pub mark: u32,
    pub entry: Entry,
    pub conjuncts: Vec<Written>,
    pub unknowns: Unknowns,
    /// A policy or a security-barrier view stands between its rows and the user.
    pub hides_rows: bool,
}

pub struct Written {
    pub text: Rc<str>,
    /// The branches of an OR, or else the conjunct alone, over the subject's columns.
    pub arms: Vec<Expr>,
    /// No outer join, LIMIT or the like keeps it from being a filter of the subject's scan.
    pub is_direct: bool,
}

/// A subject as one query level sees it.
struct Seen {
    subject: usize,
    columns: Columns,
    is_direct: bool,
}

struct Reader<'a> {
    is_wanted: &'a dyn Fn(Entry) -> bool,
    subjects: Vec<Subject>,
    marks: u32,
    /// The query being read, after all that it lies within.
    levels: Vec<Query>,
}

/// Marks all tables and set operations, and returns those that `is_wanted` picks.
pub fn subjects(query: Query, is_wanted: &dyn Fn(Entry) -> bool) -> Vec<Subject> {
    let mut reader = Reader { is_wanted, subjects: Vec::new(), marks: 0, levels: Vec::new() };
    reader.read_query(query);
    reader.subjects
}

impl Reader<'_> {
    /// Returns each subject in the query, with what the query's columns are to it.
    fn read_query(&mut self, query: Query) -> Vec<(Seen, Vec<Expr>)> {
        self.levels.push(query);
        for with_query in query.independent_with_queries() {
            self.read_query(with_query);
        }
        let seen = match query.merge() {
            Some((target, condition)) => self.read_merge(query, target, condition),
            None => self.read_from(query, query.body()),
        };
        for subquery in query.subqueries() {
            self.read_query(subquery);
        }
        let outputs = seen.into_iter().map(|seen| {
            let mut translator = self.translator(&seen);
            let outputs = match query.is_set_operation() {
                true => translator.branch_outputs(query.outputs()),
                false => query.outputs().map(|output| translator.translate(output)).collect(),
            };
            (seen, outputs)
        });
        let outputs = outputs.collect();
        self.levels.pop();
        outputs
    }

    /// Which side of a MERGE is preserved depends on its actions, so its condition is not direct.
    fn read_merge(&mut self, query: Query, target: u32, condition: Option<Expr>) -> Vec<Seen> {
        let FromItem::Join { members, filter } = query.body().item() else { return Vec::new() };
        let mut seen = self.read_entry(query, target);
        for (member, _) in members {
            if !matches!(member.item(), FromItem::Entry(index) if index == target) {
                seen.extend(self.read_from(query, member));
            }
        }
        for clause in filter.into_iter().chain(condition) {
            self.offer(clause, seen.iter().map(|seen| (seen, false)));
        }
        seen
    }

    fn read_from(&mut self, query: Query, node: FromNode) -> Vec<Seen> {
        check_stack_depth();
        match node.item() {
            FromItem::Entry(index) => self.read_entry(query, index),
            FromItem::Branches(branches) => {
                branches.into_iter().flat_map(|branch| self.read_from(query, branch)).collect()
            }
            FromItem::Join { members, filter } => {
                let mut all: Vec<(Seen, Side)> = Vec::new();
                for (member, side) in members {
                    all.extend(self.read_from(query, member).into_iter().map(|seen| (seen, side)));
                }
                if let Some(filter) = filter {
                    self.offer(filter, all.iter().map(|(seen, side)| (seen, !side.is_preserved)));
                }
                let above = |(seen, side): (Seen, Side)| Seen {
                    is_direct: seen.is_direct && !side.is_nullable,
                    ..seen
                };
                all.into_iter().map(above).collect()
            }
        }
    }

    fn read_entry(&mut self, query: Query, index: u32) -> Vec<Seen> {
        let (entry, first_subject) = (query.entry(index), self.subjects.len());
        let (mut seen, mut is_transparent) = (Vec::new(), false);
        let inner = match entry.kind() {
            EntryKind::Table => {
                seen.extend(self.add_subject(entry, index));
                Vec::new()
            }
            EntryKind::Subquery(subquery) => {
                if subquery.is_set_operation() {
                    seen.extend(self.add_subject(entry, index));
                }
                is_transparent = subquery.is_transparent() && !entry.is_security_barrier();
                self.read_query(subquery)
            }
            EntryKind::With(levels_up) => {
                let within = self.levels.split_off(self.levels.len() - levels_up);
                let with_query = self.levels.last().and_then(|owner| owner.with_query(entry));
                let inner = with_query.map_or(Vec::new(), |with_query| self.read_query(with_query));
                self.levels.extend(within);
                inner
            }
            EntryKind::Aliases(_) | EntryKind::Other => Vec::new(),
        };
        for subject in &mut self.subjects[first_subject..] {
            subject.hides_rows |= entry.hides_rows() || entry.is_security_barrier();
        }
        seen.extend(inner.into_iter().map(|(inner, outputs)| Seen {
            subject: inner.subject,
            columns: Columns { entry: index, outputs: Some(outputs) },
            is_direct: inner.is_direct && is_transparent,
        }));
        seen
    }

    fn add_subject(&mut self, entry: Entry, index: u32) -> Option<Seen> {
        self.marks += 1;
        let entry = Some(entry.mark(self.marks)).filter(|&entry| (self.is_wanted)(entry))?;
        let subject = self.subjects.len();
        self.subjects.push(Subject {
            mark: self.marks,
            entry,
            conjuncts: Vec::new(),
            unknowns: Unknowns::default(),
            hides_rows: false,
        });
        Some(Seen { subject, columns: Columns { entry: index, outputs: None }, is_direct: true })
    }

    fn translator<'a>(&'a mut self, seen: &'a Seen) -> Translator<'a> {
        let unknowns = &mut self.subjects[seen.subject].unknowns;
        Translator { levels: &self.levels, columns: &seen.columns, unknowns }
    }

    /// Offers each AND term to the subjects, each given with whether the clause filters its rows.
    fn offer<'a>(&mut self, filter: Expr, to: impl Iterator<Item = (&'a Seen, bool)> + Clone) {
        let namespace = OnceCell::new();
        for conjunct in filter.flattened(|shape| matches!(shape, Shape::And(_))) {
            let written = conjunct.flattened(|shape| matches!(shape, Shape::Or(_)));
            let mut text = None;
            for (seen, is_filtered) in to.clone() {
                check_for_interrupts();
                let mut translator = self.translator(seen);
                let arms = match written[..] {
                    [whole] => vec![translator.translate_conjunct(whole)],
                    _ => written.iter().map(|&arm| translator.translate(arm)).collect_vec(),
                };
                let subject = &mut self.subjects[seen.subject];
                let has = |origin| arms.iter().any(|&arm| subject.unknowns.occur(origin, arm));
                let is_mentioned = arms.iter().any(|arm| arm.has_columns()) || has(Origin::ThisRow);
                if !is_mentioned && has(Origin::OtherTable) {
                    continue;
                }
                let text = text.get_or_insert_with(|| {
                    let namespace = namespace.get_or_init(|| Namespace::of_query(&self.levels));
                    Rc::from(wording::conjunct(&written, *namespace))
                });
                let is_direct = seen.is_direct && is_filtered;
                subject.conjuncts.push(Written { text: Rc::clone(text), arms, is_direct });
            }
        }
    }
}
