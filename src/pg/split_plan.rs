//! How a run-time split travels in a plan, and the parameters that carry its results.
//!
//! A split is a custom scan among the statement's subplans, so the server copies it, caches it and
//! tracks what it depends on. Its expressions are the arrays to split, and its private data is the
//! [`Recipe`]. It is run in one of two ways:
//!
//! * [`Timing::Startup`]: nothing in the plan refers to it. Its results are extra `$n` parameters,
//!   which exist before the executor starts any scan. See [`super::split_startup`].
//! * [`Timing::Execution`]: it is an InitPlan, whose results are executor parameters. See
//!   [`super::split_scan`].

use pgrx::pg_sys::{self, AsPgCStr, NodeTag, Oid, ffi::pg_guard_ffi_boundary};

use super::memory::palloc;
use super::private::{self, Methods};
use super::rel::SubPlan;
use super::{Expr, List, Planner, catalog, split_scan, unbound};
use crate::runtime::Recipe;

#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Timing {
    Startup,
    Execution,
}

pub(super) static AT_STARTUP: Methods<pg_sys::CustomScanMethods> =
    Methods(pg_sys::CustomScanMethods {
        CustomName: c"KeySplitAtStartup".as_ptr(),
        CreateCustomScanState: Some(split_scan::create),
    });

static AS_INITPLAN: Methods<pg_sys::CustomScanMethods> = Methods(pg_sys::CustomScanMethods {
    CustomName: split_scan::NAME.as_ptr(),
    CreateCustomScanState: Some(split_scan::create),
});

pub(super) fn register() {
    for methods in [&AT_STARTUP, &AS_INITPLAN] {
        // SAFETY: the table is static.
        unsafe { pg_sys::RegisterCustomScanMethods(&methods.0) }
    }
}

pub struct SplitPlan {
    planner: Planner,
    scan: *mut pg_sys::CustomScan,
    reference: SubPlan,
}

impl SplitPlan {
    /// The results of an InitPlan are the columns of one row.
    pub const MOST_COLUMNS: usize = pg_sys::MaxHeapAttributeNumber as usize;

    pub fn add(
        planner: Planner,
        timing: Timing,
        arrays: impl Iterator<Item = Expr>,
        cost: f64,
    ) -> SplitPlan {
        let planner = planner.owner_of_init_plans();
        let mut scan = pg_sys::CustomScan {
            custom_exprs: List::from_iter(arrays).0,
            custom_private: private::write(&Recipe::default()),
            methods: if timing == Timing::Startup { &AT_STARTUP.0 } else { &AS_INITPLAN.0 },
            ..Default::default()
        };
        scan.scan.plan = pg_sys::Plan {
            type_: NodeTag::T_CustomScan,
            startup_cost: cost,
            total_cost: cost,
            plan_rows: 1.0,
            ..Default::default()
        };
        let scan = palloc(scan);
        // Every subplan has a query level. This one's reads no table.
        let level = palloc(pg_sys::PlannerInfo {
            type_: NodeTag::T_PlannerInfo,
            parse: palloc(pg_sys::Query { type_: NodeTag::T_Query, ..Default::default() }),
            glob: planner.run().0,
            query_level: planner.fields().query_level + 1,
            parent_root: planner.0,
            planner_cxt: planner.fields().planner_cxt,
            wt_param_id: -1,
            ..Default::default()
        });
        let placeholder = Expr::parameter(0, pg_sys::BOOLOID);
        // SAFETY: the plan and its level are complete. The server appends its reference to the
        // InitPlans, with the placeholder as the one parameter that it sets.
        unsafe {
            pg_guard_ffi_boundary(|| {
                unbound::SS_identify_outer_params(level);
                unbound::SS_make_initplan_from_plan(
                    planner.0,
                    level,
                    scan.cast(),
                    placeholder.0.cast(),
                );
            });
            let init_plans = List::<SubPlan>::new(planner.fields().init_plans);
            let reference = init_plans.get(init_plans.len() - 1);
            let name = format!("InitPlan {}", reference.fields().plan_id).as_pg_cstr();
            reference
                .edit(|fields| (fields.setParam, fields.plan_name) = (std::ptr::null_mut(), name));
            if timing == Timing::Startup {
                (*planner.0).init_plans = pg_sys::list_delete_last(init_plans.0);
            }
            SplitPlan { planner, scan, reference }
        }
    }

    pub fn columns(&self) -> usize {
        List::<Expr>::new(self.reference.fields().setParam).len()
    }

    /// Adds a result to the InitPlan, and returns the parameter that holds it.
    pub fn add_column(&self, data_type: Oid) -> Expr {
        let (root, collation) = (self.planner.0, catalog::data_type(data_type).collation);
        // SAFETY: returns a new Param. `setParam` is a list of integers.
        unsafe {
            let parameter = pg_guard_ffi_boundary(|| {
                unbound::generate_new_exec_param(root, data_type, -1, collation)
            });
            (*self.reference.0).setParam =
                pg_sys::lappend_int(self.reference.fields().setParam, (*parameter).paramid);
            Expr(parameter.cast())
        }
    }

    pub fn set_recipe(&self, recipe: &Recipe) {
        // SAFETY: the node is ours, in the planner's context.
        unsafe { (*self.scan).custom_private = private::write(recipe) }
    }
}

impl Planner {
    /// To plan `min` or `max` as an index scan, the planner copies a level just before it starts on
    /// that level's relations. The copy shares the original's InitPlans and can have none itself.
    fn owner_of_init_plans(self) -> Planner {
        let is_original = |outer: &Planner| {
            !outer.fields().processed_tlist.is_null() && outer.fields().simple_rel_array.is_null()
        };
        self.and_enclosing().nth(1).filter(is_original).unwrap_or(self)
    }
}
