//! A clause as it stands when the plan starts, in a form that can be routed.

use crate::pg::catalog::{self, BtreeFamily, Test};
use crate::pg::{Call, Expr, Sandbox, Shape, check_stack_depth};
use crate::shards::commuted;

/// Evaluates what is stable in `clause`, once.
pub fn evaluate(clause: Expr, sandbox: &Sandbox) -> Expr {
    sandbox.simplify(settle(sandbox.evaluate(clause), sandbox))
}

/// Replaces the comparisons that are only stable, such as that of a date with a `timestamptz`.
fn settle(clause: Expr, sandbox: &Sandbox) -> Expr {
    check_stack_depth();
    let settled = match clause.shape() {
        Shape::And(terms) => Some(Expr::and(terms.iter().map(|term| settle(term, sandbox)))),
        Shape::Or(arms) => Some(Expr::or(arms.iter().map(|arm| settle(arm, sandbox)))),
        Shape::Operator(call) | Shape::Any(call) if catalog::operator(call.operator).immutable => {
            None
        }
        Shape::Operator(call) => {
            same_type(call, sandbox).or_else(|| same_type(commuted(call)?, sandbox))
        }
        Shape::Any(call) => clause.list_elements().and_then(|elements| {
            let arm = |value| same_type(Call { right: Expr::constant(value), ..call }, sandbox);
            elements.flatten().map(arm).collect::<Option<Vec<_>>>().map(Expr::or)
        }),
        _ => None,
    };
    settled.unwrap_or(clause)
}

/// The same test with a constant of the operand's own type. The cast gives a neighbour of the
/// constant, so all that is left to find out is whether that neighbour itself passes.
fn same_type(call: Call, sandbox: &Sandbox) -> Option<Expr> {
    matches!(call.right.shape(), Shape::Constant(Some(_))).then_some(())?;
    let facts = catalog::operator(call.operator);
    let family = BtreeFamily::default_for(facts.left_type).filter(|_| !facts.volatile)?;
    let test = family.test(call.operator)?;
    let neighbour = sandbox.evaluate(call.right.cast_to(facts.left_type)?);
    let passes = !sandbox.evaluate(Call { left: neighbour, ..call }.to_expr()).is_false();
    let test = match (test, passes) {
        (Test::Equal, false) => return Some(Expr::boolean(false)),
        (Test::Equal, true) => Test::Equal,
        (Test::Less | Test::AtMost, false) => Test::Less,
        (Test::Less | Test::AtMost, true) => Test::AtMost,
        (Test::Greater | Test::AtLeast, false) => Test::Greater,
        (Test::Greater | Test::AtLeast, true) => Test::AtLeast,
    };
    Some(
        Call { operator: family.operator(test, facts.left_type)?, right: neighbour, ..call }
            .to_expr(),
    )
}
