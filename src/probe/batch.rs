//! Recognising an OR whose arms differ only in their values.

use smallvec::SmallVec;

use crate::pg::{Call, Expr, Oid, Shape};
use crate::shards::{commuted, is_equality};

/// The keys of an OR or of a constant list as a test for each column, and how many there are.
pub fn keys_of(clause: Expr, least: usize) -> Option<(Vec<Call>, usize)> {
    match clause.shape() {
        Shape::Or(arms) => Some((columns_of(clause, least)?, arms.len())),
        Shape::Any(call) => {
            let Shape::Constant(Some(array)) = call.right.shape() else { return None };
            let count = array.array_length();
            (count >= least && call.left.is_user_column() && is_equality(call.operator))
                .then(|| (vec![call], count))
        }
        _ => None,
    }
}

/// Turns `(k=1 AND v=7) OR (k=2 AND v=8)` into `k = {1,2}` and `v = {7,8}`, if the OR has at least
/// `least` arms, and each has the same equalities with constants or parameters and nothing else.
pub fn columns_of(clause: Expr, least: usize) -> Option<Vec<Call>> {
    let Shape::Or(arms) = clause.shape() else { return None };
    (arms.len() >= least).then_some(())?;
    let first: SmallVec<[Call; 4]> = arms.get(0).terms().map(column_test).collect::<Option<_>>()?;
    first.iter().all(|test| is_equality(test.operator)).then_some(())?;

    let types: SmallVec<[Oid; 4]> = first.iter().map(|test| test.right.data_type()).collect();
    let mut values = vec![Vec::with_capacity(arms.len()); first.len()];
    for (filled, arm) in arms.iter().enumerate() {
        (arm.terms().len() == first.len()).then_some(())?;
        for term in arm.terms() {
            let test = column_test(term)?;
            let column = (0..first.len()).find(|&column| {
                let like = first[column];
                values[column].len() == filled
                    && (like.operator, like.collation, types[column])
                        == (test.operator, test.collation, test.right.data_type())
                    && like.left.unlabelled().equals(test.left.unlabelled())
            })?;
            values[column].push(test.right);
        }
    }
    first
        .into_iter()
        .zip(values)
        .map(|(test, values)| Some(Call { right: Expr::array(values)?, ..test }))
        .collect()
}

/// `column operator value`, turned round if need be, where the value is a constant or a parameter.
#[inline]
pub fn column_test(term: Expr) -> Option<Call> {
    let Shape::Operator(call) = term.shape() else { return None };
    let is_value = |operand: Expr| {
        matches!(operand.unlabelled().shape(), Shape::Constant(_) | Shape::Parameter(_))
    };
    let call = if is_value(call.left) { commuted(call)? } else { call };
    (call.left.is_user_column() && is_value(call.right)).then_some(call)
}
