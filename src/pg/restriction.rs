//! A clause together with what the planner knows about it.

use pgrx::pg_sys;

use super::memory::palloc;
use super::{Expr, Planner};

view!(Restriction, pg_sys::RestrictInfo);

impl Restriction {
    /// A clause about which nothing is known, fit only to be handed to a child or to prune by.
    pub fn bare(clause: Expr) -> Restriction {
        Restriction(palloc(pg_sys::RestrictInfo {
            type_: pg_sys::NodeTag::T_RestrictInfo,
            clause: clause.0.cast(),
            is_pushed_down: true,
            norm_selec: 1.0,
            ..Default::default()
        }))
    }

    pub fn clause(self) -> Expr {
        Expr(self.fields().clause.cast())
    }

    pub fn security_level(self) -> u32 {
        self.fields().security_level
    }

    /// A clause for a child's filter that follows from this join clause, and is as secret.
    pub fn as_filter(self, clause: Expr) -> Restriction {
        let implied = Restriction::bare(clause);
        implied.edit(|fields| fields.security_level = self.security_level());
        implied
    }

    /// Has an inner join assume that every row passes.
    pub fn assume_satisfied(self) {
        self.edit(|fields| fields.norm_selec = 1.0);
    }

    /// A copy that stands for another clause, at the same security level and place in the plan.
    /// The planner sees no arms in it, and builds no paths for them.
    pub fn with_clause(self, clause: Expr) -> Restriction {
        let copy = Restriction(palloc(*self.fields()));
        copy.set_clause(clause);
        copy
    }

    pub fn set_clause(self, clause: Expr) {
        self.edit(|fields| {
            fields.clause = clause.0.cast();
            fields.orclause = std::ptr::null_mut();
        });
    }

    /// The cost for each row, by which the planner orders the clauses of a filter.
    pub fn cost(self, planner: Planner) -> f64 {
        Expr(self.0.cast()).cost(planner)
    }

    /// Overrides that cost, and with it the clause's place in the order of evaluation.
    pub fn set_cost(self, per_row: f64) {
        self.edit(|fields| {
            fields.eval_cost.startup = fields.eval_cost.startup.max(0.0);
            fields.eval_cost.per_tuple = per_row;
        });
    }
}

impl Expr {
    /// The cost for each row.
    pub fn cost(self, planner: Planner) -> f64 {
        let mut cost = pg_sys::QualCost::default();
        // SAFETY: accepts an expression, or a RestrictInfo in which it caches the answer.
        unsafe { pg_sys::cost_qual_eval_node(&mut cost, self.0, planner.0) };
        cost.per_tuple
    }
}
