//! The terms of an arm, as far as the kinds of shard need to understand them.

use crate::pg::catalog::{self, BtreeFamily, Test};
use crate::pg::{Call, Expr, Oid, Rel, Shape, Value};

/// `operand operator value`, by a strict and immutable operator: never TRUE for a NULL operand,
/// and TRUE for the same rows whenever it is run.
#[derive(Clone, Copy)]
pub struct Comparison {
    pub operand: Expr,
    pub operator: Oid,
    pub collation: Oid,
    pub value: Value,
}

impl Comparison {
    /// `expr`, turned round if its constant is on the left.
    #[inline]
    pub fn of(expr: Expr) -> Option<Comparison> {
        let Shape::Operator(call) = expr.shape() else { return None };
        let call = match call.left.shape() {
            Shape::Constant(_) => commuted(call)?,
            _ => call,
        };
        let Shape::Constant(Some(value)) = call.right.shape() else { return None };
        is_comparison(call.operator).then(|| Comparison::with(call, value))
    }

    /// A comparison for each element of `operand operator ANY (constant)`; `None` for a NULL.
    pub fn of_list(expr: Expr) -> Option<impl ExactSizeIterator<Item = Option<Comparison>>> {
        let Shape::Any(call) = expr.shape() else { return None };
        let elements = is_comparison(call.operator).then(|| expr.list_elements())??;
        Some(elements.map(move |element| element.map(|value| Comparison::with(call, value))))
    }

    pub fn with(call: Call, value: Value) -> Comparison {
        Comparison { operand: call.left, operator: call.operator, collation: call.collation, value }
    }

    pub fn to_call(self, right: Expr) -> Call {
        Call { operator: self.operator, collation: self.collation, left: self.operand, right }
    }

    pub fn to_expr(self) -> Expr {
        self.to_call(Expr::constant(self.value)).to_expr()
    }
}

/// Whether an operator is fit for a [`Comparison`].
#[inline]
pub fn is_comparison(operator: Oid) -> bool {
    let facts = catalog::operator(operator);
    facts.strict && facts.immutable
}

/// Whether it is the ordinary equality of its type, and may be applied to any row in any order.
pub fn is_equality(operator: Oid) -> bool {
    let facts = catalog::operator(operator);
    is_comparison(operator)
        && facts.cannot_raise
        && BtreeFamily::default_for(facts.left_type)
            .is_some_and(|family| family.test(operator) == Some(Test::Equal))
}

/// `clause` as `column of rel = something else`, if it is such an equality.
pub fn join_equality(clause: Expr, rel: Rel) -> Option<Call> {
    let Shape::Operator(call) = clause.shape() else { return None };
    let is_own = |operand: Expr| operand.column_of(rel.index()).is_some_and(|number| number > 0);
    let call = if is_own(call.left) { call } else { commuted(call)? };
    (is_own(call.left) && is_equality(call.operator)).then_some(call)
}

/// The same test with its operands exchanged.
pub fn commuted(call: Call) -> Option<Call> {
    let operator = catalog::operator(call.operator).commutator?;
    Some(Call { operator, left: call.right, right: call.left, ..call })
}

#[derive(Clone, Copy)]
pub enum Term {
    Comparison(Comparison),
    Other(Expr),
}

impl Term {
    #[inline]
    pub fn of(expr: Expr) -> Term {
        Comparison::of(expr).map_or(Term::Other(expr), Term::Comparison)
    }

    pub fn comparison(&self) -> Option<&Comparison> {
        match self {
            Term::Comparison(comparison) => Some(comparison),
            Term::Other(_) => None,
        }
    }

    /// The part of the term that holds its columns.
    pub fn subject(&self) -> Expr {
        match *self {
            Term::Comparison(comparison) => comparison.operand,
            Term::Other(expr) => expr,
        }
    }

    pub fn to_expr(self) -> Expr {
        match self {
            Term::Comparison(comparison) => comparison.to_expr(),
            Term::Other(expr) => expr,
        }
    }
}
