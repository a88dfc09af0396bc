//! Shards known by their CHECK constraints: inheritance children, the members of a UNION ALL, and
//! partitions that also limit another column.
//!
//! Intervals and value lists are indexed, so that an arm is not tested against every shard. Other
//! constraints, and arms that the index does not understand, go to the server's prover.
//!
//! A CHECK passes when it is NULL, so it says nothing about a NULL operand. The index is asked only
//! about comparisons, which are not TRUE for one.

use itertools::Itertools;

use super::intervals::{Axis, Extent};
use super::{Comparison, Kind, Reach, Reason, ShardId, Term, mentions};
use crate::pg::catalog::{self, BtreeFamily};
use crate::pg::{
    AttrNumber, Expr, Family, List, Oid, Rel, Shape, Table, UnionMember, check_for_interrupts,
    check_stack_depth, guc,
};

/// An expression that constraints compare, with the order they compare it in.
#[derive(Clone, Copy)]
struct Subject {
    operand: Expr,
    family: BtreeFamily,
    collation: Oid,
}

impl Subject {
    fn of(comparison: &Comparison) -> Option<Subject> {
        let family = BtreeFamily::default_for(catalog::operator(comparison.operator).left_type)?;
        family.test(comparison.operator)?;
        Some(Subject {
            operand: comparison.operand.unlabelled(),
            family,
            collation: comparison.collation,
        })
    }

    /// That of the first comparison in a constraint.
    fn leading(constraint: Expr) -> Option<Subject> {
        check_stack_depth();
        match constraint.shape() {
            Shape::And(parts) | Shape::Or(parts) => parts.iter().find_map(Subject::leading),
            Shape::Any(_) => Subject::of(&Comparison::of_list(constraint)?.flatten().next()?),
            _ => Subject::of(&Comparison::of(constraint)?),
        }
    }

    fn is(&self, other: &Subject) -> bool {
        self.family == other.family
            && self.collation == other.collation
            && self.operand.equals(other.operand)
    }

    /// The values for which `constraint` is not FALSE. Clears `exact` if that is not all it says.
    fn extent(&self, constraint: Expr, exact: &mut bool) -> Extent {
        check_stack_depth();
        let test = |comparison: Option<Comparison>| {
            let comparison = comparison
                .filter(|found| Subject::of(found).is_some_and(|subject| subject.is(self)))?;
            let value_type = catalog::operator(comparison.operator).right_type;
            Some(Extent::Test(
                self.family.test(comparison.operator)?,
                (comparison.value, value_type),
            ))
        };
        let mut parts =
            |parts: List<Expr>| parts.iter().map(|part| self.extent(part, exact)).collect();
        let extent = match constraint.shape() {
            Shape::And(terms) => Some(Extent::All(parts(terms))),
            Shape::Or(arms) => Some(Extent::Any(parts(arms))),
            Shape::Any(_) => Comparison::of_list(constraint)
                .and_then(|list| list.map(test).collect::<Option<_>>().map(Extent::Any)),
            _ if constraint
                .tested_for_null()
                .is_some_and(|tested| tested.unlabelled().equals(self.operand)) =>
            {
                Some(Extent::Any(Vec::new()))
            }
            _ => test(Comparison::of(constraint)),
        };
        *exact &= extent.is_some();
        extent.unwrap_or(Extent::UNLIMITED)
    }
}

/// Constraints for the prover, with the columns that make it worth asking.
#[derive(Default)]
struct Premises {
    constraints: Vec<Expr>,
    columns: Vec<AttrNumber>,
}

impl Premises {
    fn add(&mut self, constraint: Expr) {
        self.constraints.push(constraint);
        self.columns.extend(constraint.columns());
    }
}

#[derive(Default)]
struct Shard {
    all: Premises,
    unindexed: Premises,
    /// It has `CHECK (false)`, as the parent of an inheritance tree often does.
    is_empty: bool,
}

pub struct Checks {
    rel: Rel,
    shards: Vec<Shard>,
    axes: Vec<Axis>,
    columns: Vec<AttrNumber>,
    unindexed_columns: Vec<AttrNumber>,
}

impl Checks {
    /// From partitions or inheritance children, whose columns go by the names of the parent's.
    pub fn of_children(
        rel: Rel,
        count: usize,
        children: impl IntoIterator<Item = (ShardId, Oid)>,
    ) -> Option<Checks> {
        // A partition stands for its own partitions too; an inheritance child for itself alone.
        let inherited = rel.family() == Some(Family::Partitions);
        let constraints = children.into_iter().filter(|&(_, oid)| Table::has_checks(oid)).flat_map(
            |(shard, oid)| {
                let table = Table::open(oid, rel.lock());
                let moved = table.iter().flat_map(|table| {
                    let rename = |check: Expr| {
                        check.moved_to(rel.index(), |column| {
                            Table::same_column(oid, column, rel.table())
                        })
                    };
                    table.checks(inherited).into_iter().filter_map(rename)
                });
                moved.map(|check| (shard, check)).collect_vec()
            },
        );
        Self::new(rel, count, constraints)
    }

    pub fn of_union(rel: Rel, members: &[UnionMember]) -> Option<Checks> {
        let constraints = (0..).zip(members).flat_map(|(shard, member)| {
            let checks = Table::open(member.table, member.lock)
                .map(|table| table.checks(member.includes_children));
            let rename =
                move |check: Expr| check.moved_to(rel.index(), |column| member.shown_as(column));
            checks.into_iter().flatten().filter_map(rename).map(move |check| (shard, check))
        });
        Self::new(rel, members.len(), constraints)
    }

    fn new(
        rel: Rel,
        count: usize,
        constraints: impl Iterator<Item = (ShardId, Expr)>,
    ) -> Option<Checks> {
        let mut constraints = guc::constraint_exclusion().then_some(constraints)?.peekable();
        constraints.peek()?;

        let mut shards = std::iter::repeat_with(Shard::default).take(count).collect_vec();
        let mut subjects: Vec<(Subject, Vec<Vec<Extent>>)> = Vec::new();
        for (number, constraint) in constraints {
            check_for_interrupts();
            let shard = &mut shards[number as usize];
            shard.all.add(constraint);
            shard.is_empty |= constraint.is_false();
            let mut exact = false;
            if let Some(subject) = Subject::leading(constraint) {
                let at =
                    subjects.iter().position(|known| known.0.is(&subject)).unwrap_or_else(|| {
                        subjects.push((
                            subject,
                            std::iter::repeat_with(Vec::new).take(count).collect(),
                        ));
                        subjects.len() - 1
                    });
                exact = true;
                subjects[at].1[number as usize].push(subject.extent(constraint, &mut exact));
            }
            if !exact {
                shard.unindexed.add(constraint);
            }
        }
        let axes = subjects.into_iter().filter_map(|(subject, limits)| {
            let extents =
                limits.into_iter().zip(&shards).map(|(limits, shard)| match shard.is_empty {
                    true => Extent::Any(Vec::new()),
                    false => Extent::All(limits),
                });
            Axis::new(subject.operand, subject.family, subject.collation, extents.collect())
        });
        let columns = |of: fn(&Shard) -> &Premises| {
            shards.iter().flat_map(|shard| &of(shard).columns).copied().unique().collect()
        };
        Some(Checks {
            rel,
            axes: axes.collect(),
            columns: columns(|shard| &shard.all),
            unindexed_columns: columns(|shard| &shard.unindexed),
            shards,
        })
    }

    fn is_indexed(&self, term: &Term) -> bool {
        term.comparison()
            .is_some_and(|term| self.axes.iter().any(|axis| axis.test_of(term).is_some()))
    }

    /// Puts to the prover what the index has not settled.
    fn prove(&self, terms: &[Term], candidates: Reach) -> Reach {
        let concerns =
            |term: &Term, columns: &[AttrNumber]| mentions(term.subject(), self.rel, columns);
        let beyond_index =
            terms.iter().any(|term| concerns(term, &self.columns) && !self.is_indexed(term));
        if !beyond_index && !terms.iter().any(|term| concerns(term, &self.unindexed_columns)) {
            return candidates;
        }
        let clauses: List<Expr> = terms.iter().map(|term| term.to_expr()).collect();
        let possible = |&shard: &ShardId| {
            check_for_interrupts();
            let shard = &self.shards[shard as usize];
            let premises = if beyond_index { &shard.all } else { &shard.unindexed };
            let worth_asking = terms.iter().any(|term| concerns(term, &premises.columns));
            !(shard.is_empty || (worth_asking && Expr::refute(&premises.constraints, clauses)))
        };
        match candidates {
            Reach::Only(shards) => shards.into_iter().filter(possible).collect(),
            Reach::All(reason) => {
                match (0..self.shards.len() as ShardId).filter(possible).collect() {
                    Reach::Only(kept) if kept.len() == self.shards.len() => {
                        Reach::All(reason.max(self.why_all(terms)))
                    }
                    fewer => fewer,
                }
            }
        }
    }

    fn why_all(&self, terms: &[Term]) -> Reason {
        let why = |term: &Term| match (term, term.subject().shape()) {
            _ if self.is_indexed(term) => Reason::SpansAllShards,
            (Term::Comparison(term), _) if term.operand.column().is_some() => {
                Reason::OperatorMismatch
            }
            (Term::Comparison(_), _) => Reason::KeyInExpression,
            (_, Shape::Operator(call) | Shape::Any(call)) => match () {
                () if call.left.column().or(call.right.column()).is_none() => {
                    Reason::KeyInExpression
                }
                () if call.left.has_columns() && call.right.has_columns() => Reason::ValueFromRow,
                () => Reason::ValueNotConstant,
            },
            (_, Shape::Function(_)) => Reason::KeyInExpression,
            _ => Reason::SpansAllShards,
        };
        let on_key = terms.iter().filter(|term| mentions(term.subject(), self.rel, &self.columns));
        on_key.map(why).max().unwrap_or(Reason::NoKeyCondition)
    }
}

impl Kind for Checks {
    fn columns(&self) -> &[AttrNumber] {
        &self.columns
    }

    fn narrow(&mut self, terms: &[Term], candidates: Reach) -> Reach {
        self.prove(
            terms,
            self.axes.iter().fold(candidates, |candidates, axis| axis.narrow(terms, candidates)),
        )
    }
}
