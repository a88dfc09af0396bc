//! A run of the planner that plans nothing, in which a report can look at any table's shards.
//!
//! The real run has no [`Rel`] for a partitioned table that it pruned, and has let go of all
//! partition bounds by the time it returns.

use std::ptr::null_mut;

use pgrx::pg_sys::{self, NodeTag};

use super::guard::attempt;
use super::memory::palloc;
use super::{Expr, Planner, Rel, Run, Statement, Table};

/// The views that it gives out must not outlive it.
pub struct Sandbox {
    run: Run,
    /// With the values that planning knows, and with all that are known at startup.
    planning: Planner,
    startup: Planner,
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        let directory = self.run.fields().partition_directory;
        if !directory.is_null() {
            // SAFETY: the run made it, and the transaction is not aborted while we unwind.
            unsafe { pg_sys::DestroyPartitionDirectory(directory) }
        }
    }
}

fn new_run(values: pg_sys::ParamListInfo) -> Run {
    let type_ = NodeTag::T_PlannerGlobal;
    Run(palloc(pg_sys::PlannerGlobal { type_, boundParams: values, ..Default::default() }))
}

fn new_level(run: Run) -> Planner {
    let (type_, command) = (NodeTag::T_Query, pg_sys::CmdType::CMD_SELECT);
    Planner(palloc(pg_sys::PlannerInfo {
        type_: NodeTag::T_PlannerInfo,
        parse: palloc(pg_sys::Query { type_, commandType: command, ..Default::default() }),
        glob: run.0,
        query_level: 1,
        // SAFETY: reads the current context.
        planner_cxt: unsafe { pg_sys::CurrentMemoryContext },
        wt_param_id: -1,
        ..Default::default()
    }))
}

impl Sandbox {
    /// The range-table index of every table in it.
    pub const INDEX: u32 = 1;

    pub fn new(statement: &Statement) -> Sandbox {
        let run = new_run(statement.planning_values());
        Sandbox { run, planning: new_level(run), startup: new_level(new_run(statement.values)) }
    }

    pub fn planner(&self) -> Planner {
        self.planning
    }

    /// The table with all its children, none of them pruned.
    pub fn rel(&self, table: &Table) -> Rel {
        let level = new_level(self.run);
        // SAFETY: sets up a level that scans this one open table, as the parser and planner would.
        unsafe {
            let (parser, lock) =
                (pg_sys::make_parsestate(null_mut()), pg_sys::AccessShareLock as i32);
            pg_sys::LockRelationOid(table.oid(), lock);
            pg_sys::addRangeTableEntryForRelation(parser, table.0, lock, null_mut(), true, true);
            super::compat::take_range_table(&mut *level.fields().parse, &*parser);
            pg_sys::setup_simple_rel_arrays(level.0);
            let info = pg_sys::build_simple_rel(level.0, Self::INDEX as i32, null_mut());
            (*info).live_parts = pg_sys::bms_add_range(null_mut(), 0, (*info).nparts - 1);
            Rel::new(level.0, info)
        }
    }

    /// As the planner simplifies it.
    pub fn simplify(&self, expr: Expr) -> Expr {
        // SAFETY: the expression has no subquery.
        Expr(unsafe { pg_sys::eval_const_expressions(self.planning.0, expr.0) })
    }

    /// The same for an expression that can raise. `None` if it does: the planner, which has been
    /// through the statement, then never got to it.
    pub fn try_simplify(&self, expr: Expr) -> Option<Expr> {
        attempt(|| self.simplify(expr))
    }

    /// With parameters and stable functions evaluated, as they would be when the plan starts. It
    /// stays as it is if that raises.
    pub fn evaluate(&self, expr: Expr) -> Expr {
        // SAFETY: as above.
        let evaluate =
            || Expr(unsafe { pg_sys::estimate_expression_value(self.startup.0, expr.0) });
        attempt(evaluate).unwrap_or(expr)
    }
}
