//! ORs that span a join, such as `(a.k=1 AND b.y=7) OR (a.k=2 AND b.y=8)`.
//!
//! Three things are done with one.
//!
//! * It implies a filter on each table: here `a.k=1 OR a.k=2`; and, if the join has `a.k = b.k`,
//!   `(b.k=1 AND b.y=7) OR (b.k=2 AND b.y=8)`. The server derives such a filter too, but not
//!   through equalities, and drops it if it looks unselective, as it does on a table never
//!   analysed. We derive our own, which is then trimmed like any other.
//! * The server copies the OR to every child, and builds index paths for each arm there, for which
//!   it goes through the arms of the derived filter again: arms² × shards. So the OR is hidden
//!   while the children's paths are built, and each then gets the arms that reach it. An OR that an
//!   index scan could take values from stays in sight.
//! * A partitionwise join evaluates the OR for each set of partitions, which needs only the arms
//!   that reach all of them.

use itertools::Itertools;

use super::hazard::Hazard;
use crate::pg::catalog::{self, BtreeFamily};
use crate::pg::{Call, Expr, Rel, Restriction, Shape, check_for_interrupts};
use crate::shards::{Comparison, Shards, is_comparison, join_equality};

/// With this many arms, the OR is worth hiding even if it prunes nothing.
pub const MANY_ARMS: usize = 32;

/// What a join's OR implies about one of its tables.
pub struct Implied {
    /// An OR with an arm for each arm of the join's. It cannot raise.
    pub clause: Expr,
    /// Some of it comes from conditions on another table.
    pub uses_equalities: bool,
}

struct Derivation<'a> {
    shards: &'a Shards,
    /// `column of this table = column of another`
    equalities: Vec<Call>,
    uses_equalities: bool,
}

pub fn implied_by(join_or: Restriction, shards: &Shards) -> Option<Implied> {
    let rel = shards.rel();
    let Shape::Or(arms) = join_or.clause().shape() else { return None };
    rel.can_be_restricted_by(join_or).then_some(())?;
    let equalities = rel.partners_in(join_or).flat_map(|partner| rel.clauses_with(partner));
    let equalities = equalities.filter_map(|clause| join_equality(clause.clause(), rel));
    let equalities = equalities.filter(|equality| shards.concern(equality.left)).collect();

    let mut derivation = Derivation { shards, equalities, uses_equalities: false };
    let arms: Vec<Expr> = arms.iter().map(|arm| derivation.weaken(arm)).collect::<Option<_>>()?;
    Some(Implied { clause: Expr::or(arms), uses_equalities: derivation.uses_equalities })
}

impl Derivation<'_> {
    /// A clause over this table alone that is TRUE wherever `clause` is, if there is one.
    fn weaken(&mut self, clause: Expr) -> Option<Expr> {
        check_for_interrupts();
        let rel = self.shards.rel();
        match clause.shape() {
            Shape::And(terms) => {
                let terms = terms
                    .iter()
                    .filter_map(|term| self.weaken(term))
                    .flat_map(Expr::terms)
                    .collect_vec();
                (!terms.is_empty()).then(|| Expr::and(terms))
            }
            Shape::Or(arms) => {
                Some(Expr::or(arms.iter().map(|arm| self.weaken(arm)).collect::<Option<Vec<_>>>()?))
            }
            _ if clause.uses_column(|owner, _| owner != rel.index()) => {
                let carried =
                    self.equalities.iter().find_map(|&equality| carry(clause, equality))?;
                self.uses_equalities = true;
                Some(carried)
            }
            _ => {
                let hazard = Hazard::of(clause, rel.planner);
                (hazard.has_columns && !hazard.raises && !hazard.volatile).then_some(clause)
            }
        }
    }
}

/// From `theirs = 1` and the equality `ours = theirs`, makes `ours = 1`.
fn carry(term: Expr, equality: Call) -> Option<Expr> {
    let (test, is_list) = strict_test(term)?;
    (test.left.unlabelled().equals(equality.right.unlabelled())
        && test.collation == equality.collation)
        .then_some(())?;
    let own_type = catalog::operator(equality.operator).left_type;
    let operator = BtreeFamily::default_for(own_type)?.for_left_type(test.operator, own_type)?;
    (is_comparison(operator) && catalog::operator(operator).cannot_raise).then_some(())?;
    let carried = Call { operator, left: equality.left, ..test };
    Some(if is_list { carried.to_any() } else { carried.to_expr() })
}

/// A comparison of a column with a constant, or with a constant list, and which of the two it is.
/// It is never TRUE for the NULLs that an outer join fills in.
pub fn strict_test(term: Expr) -> Option<(Call, bool)> {
    let (call, is_list) = match term.shape() {
        Shape::Any(call)
            if matches!(call.right.shape(), Shape::Constant(_)) && is_comparison(call.operator) =>
        {
            (call, true)
        }
        _ => Comparison::of(term).map(|test| (test.to_call(Expr::constant(test.value)), false))?,
    };
    call.left.column().map(|_| (call, is_list))
}

/// Whether an arm compares a column of `rel` with another table's. An index scan can then take that
/// value from the other table, and such a path is built only from an OR that is not hidden.
pub fn can_drive_scan(join_or: Restriction, rel: Rel) -> bool {
    let has_column =
        |term: Expr, own: bool| term.uses_column(|owner, _| (owner == rel.index()) == own);
    let mut pending = vec![join_or.clause()];
    while let Some(clause) = pending.pop() {
        match clause.shape() {
            Shape::And(parts) | Shape::Or(parts) => pending.extend(parts.iter()),
            _ if has_column(clause, true) && has_column(clause, false) => return true,
            _ => {}
        }
    }
    false
}

/// Whether `conjunct` is the filter that the server derived from `join_or`, whose nodes it shares.
pub fn is_derived_from(conjunct: Restriction, join_or: Restriction) -> bool {
    let mut first = conjunct.clause();
    while let Shape::And(parts) | Shape::Or(parts) = first.shape() {
        first = parts.get(0);
    }
    let Shape::Or(arms) = join_or.clause().shape() else { return false };
    matches!(conjunct.clause().shape(), Shape::Or(_))
        && arms.get(0).contains(&mut |node| node == first)
}

/// The terms of an arm that limit the columns of `child`, over the columns of `ancestor`.
pub fn terms_on(arm: Expr, child: Rel, ancestor: Rel) -> Option<Expr> {
    let in_ancestor = |column| {
        let mut line = std::iter::successors(Some(child), |rel| rel.parent())
            .take_while(|&rel| rel != ancestor);
        line.try_fold(column, |column, rel| rel.parent_column(column))
    };
    let is_own = |term: &Expr| {
        strict_test(*term).is_some_and(|(test, _)| test.left.column_of(child.index()).is_some())
    };
    let terms = arm
        .terms()
        .filter(is_own)
        .filter_map(|term| term.moved_to(ancestor.index(), in_ancestor))
        .collect_vec();
    (!terms.is_empty()).then(|| Expr::and(terms))
}
