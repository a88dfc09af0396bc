//! What evaluating a clause can do besides giving its answer.

use std::ops::BitOr;

use crate::pg::{Condition, Expr, Planner, Shape, catalog, check_for_interrupts};

/// We walk no deeper into a clause than this, and so never run out of stack where the server would
/// not. The planner has flattened every AND in an AND, and every OR in an OR.
const MOST_LEVELS: u32 = 100;

#[derive(Clone, Copy, Default)]
pub struct Hazard {
    /// It can raise an error for some rows, so it may rely on another clause to run first.
    pub raises: bool,
    /// An operand without columns can raise, and has a value that planning does not compute. An
    /// index scan would compute it before it has looked at a row.
    pub raises_early: bool,
    /// Each call is an effect.
    pub volatile: bool,
    /// It has the result of a subquery that is run once, if it is needed at all.
    pub has_lazy_subquery: bool,
    /// It has a subquery that is run for each row.
    has_row_subquery: bool,
    /// It has a parameter or a subquery.
    pub deferred: bool,
    /// It may give another answer for the same row in another execution.
    pub varies: bool,
    pub has_columns: bool,
    /// It is nested too deeply to look at, and nothing may recurse into it.
    pub too_deep: bool,
    /// Of a whole filter: see [`Hazard::of_level`].
    pub hangs_on_join: bool,
}

impl BitOr for Hazard {
    type Output = Hazard;

    fn bitor(self, other: Hazard) -> Hazard {
        Hazard {
            raises: self.raises | other.raises,
            raises_early: self.raises_early | other.raises_early,
            volatile: self.volatile | other.volatile,
            has_lazy_subquery: self.has_lazy_subquery | other.has_lazy_subquery,
            has_row_subquery: self.has_row_subquery | other.has_row_subquery,
            too_deep: self.too_deep | other.too_deep,
            hangs_on_join: self.hangs_on_join | other.hangs_on_join,
            deferred: self.deferred | other.deferred,
            varies: self.varies | other.varies,
            has_columns: self.has_columns | other.has_columns,
        }
    }
}

impl Hazard {
    pub fn of(expr: Expr, planner: Planner) -> Hazard {
        let found = Hazard::below(expr, planner, MOST_LEVELS);
        // The server's test for volatile functions does not look into a planned subquery.
        let hidden = found.has_row_subquery && planner.run().subqueries_have_effects();
        Hazard { volatile: found.volatile || hidden, ..found }
    }

    /// What every filter of a query level has to allow for: that it has a join, and a condition
    /// which is apt to raise on rows that only the join keeps from it, as `value::int > 5` does in
    /// a table of all kinds of values. Fewer arms mean other costs, and so maybe another join.
    pub fn of_level(planner: Planner) -> Hazard {
        let (conditions, joined) = planner.level().join_tree();
        let is_brittle = |node: Expr| match node.shape() {
            Shape::Operator(call) => {
                catalog::operator(call.operator).divides && call.right.has_columns()
            }
            _ => node.is_cast_from_text() && node.has_columns(),
        };
        let mut conjuncts = conditions.iter().flat_map(Condition::conjuncts);
        let hangs_on_join =
            joined.len() > 1 && conjuncts.any(|it| it.contains(&mut { is_brittle }));
        Hazard { hangs_on_join, ..Hazard::default() }
    }

    #[inline]
    fn below(expr: Expr, planner: Planner, levels: u32) -> Hazard {
        let none = Hazard::default();
        match expr.shape() {
            Shape::Constant(_) => none,
            Shape::Column { .. } => Hazard { has_columns: true, ..none },
            Shape::Parameter(_) => Hazard { deferred: true, varies: true, ..none },
            shape => Hazard::of_node(expr, shape, planner, levels),
        }
    }

    fn of_node(expr: Expr, shape: Shape, planner: Planner, levels: u32) -> Hazard {
        let none = Hazard::default();
        let deferred = Hazard { deferred: true, varies: true, ..none };
        let called = |raises| Hazard {
            raises,
            volatile: expr.is_volatile(),
            varies: expr.is_mutable(),
            ..none
        };
        let Some(levels) = levels.checked_sub(1) else {
            let unknown =
                Hazard { too_deep: true, has_row_subquery: true, has_columns: true, ..deferred };
            return unknown | called(true);
        };
        let with_operands = |own: Hazard, operands: &[Expr]| {
            let (mut all, mut early_operand) = (own, false);
            for &operand in operands {
                let operand = Hazard::below(operand, planner, levels);
                early_operand |= operand.raises && operand.deferred && !operand.has_columns;
                all = all | operand;
            }
            Hazard { raises_early: all.raises_early || (early_operand && all.has_columns), ..all }
        };
        let own = match shape {
            Shape::And(parts) | Shape::Or(parts) => {
                check_for_interrupts();
                return parts
                    .iter()
                    .fold(none, |all, part| all | Hazard::below(part, planner, levels));
            }
            Shape::Operator(call) | Shape::Any(call) | Shape::All(call) => {
                let facts = catalog::operator(call.operator);
                let own = Hazard {
                    raises: !facts.cannot_raise,
                    volatile: facts.volatile,
                    varies: !facts.immutable,
                    ..none
                };
                return with_operands(own, &[call.left, call.right]);
            }
            Shape::ExecutorParameter(id) => {
                let lazy = planner.is_subquery_result(id);
                Hazard { raises: lazy, has_lazy_subquery: lazy, ..deferred }
            }
            Shape::Subquery => Hazard { raises: true, has_row_subquery: true, ..deferred },
            Shape::Function(function) => called(!catalog::is_leakproof(function)),
            Shape::Inert => none,
            _ => called(expr.row_operators().is_none_or(|operators| {
                operators.into_iter().any(|operator| !catalog::operator(operator).cannot_raise)
            })),
        };
        with_operands(own, &expr.children())
    }
}
