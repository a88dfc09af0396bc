//! The `KeyProbe` custom scan in the planner and in EXPLAIN. It is run by [`super::probe_scan`].
//!
//! Its expressions are one test for each key column: `column = ANY (array)` or `column = value`.
//! The arrays are read in step, so that the values at one position make one key.

use std::ffi::{CStr, CString};

use itertools::Itertools;
use pgrx::pg_sys::{self, NodeTag, Oid};
use serde::{Deserialize, Serialize};

use super::guard::guard;
use super::memory::palloc;
use super::private::{self, Methods};
use super::{Call, Expr, Index, List, Rel, Shape, probe_scan};

#[derive(Serialize, Deserialize)]
pub(super) struct Search {
    pub index: Oid,
    /// The first tests are on the index's leading columns, in order. For each of them, the
    /// function that orders its values.
    pub orderings: Vec<Oid>,
}

/// A probe, ready to be offered to the planner.
pub struct ProbePath {
    pub index: Index,
    pub tests: Vec<Expr>,
    /// See [`Search::orderings`].
    pub orderings: Vec<Oid>,
    /// Rows with the same key do not come back in the opposite order, so there must be none.
    pub can_go_backward: bool,
    pub rows: f64,
    pub startup_cost: f64,
    pub total_cost: f64,
}

pub(super) const NAME: &CStr = c"KeyProbe";

static PATH: Methods<pg_sys::CustomPathMethods> = Methods(pg_sys::CustomPathMethods {
    CustomName: NAME.as_ptr(),
    PlanCustomPath: Some(plan),
    ReparameterizeCustomPathByChild: None,
});

static PLAN: Methods<pg_sys::CustomScanMethods> = Methods(pg_sys::CustomScanMethods {
    CustomName: NAME.as_ptr(),
    CreateCustomScanState: Some(probe_scan::create),
});

/// Lets parallel workers find the scan by its name.
pub(super) fn register() {
    // SAFETY: the table is static.
    unsafe { pg_sys::RegisterCustomScanMethods(&PLAN.0) }
}

impl Rel {
    pub fn offer_probe(self, probe: ProbePath) {
        let search = Search { index: probe.index.oid(), orderings: probe.orderings };
        let tests: List<Expr> = probe.tests.into_iter().collect();
        // SAFETY: a relation has a target.
        let output = unsafe { (*self.fields().reltarget).cost };
        let path = palloc(pg_sys::CustomPath {
            path: pg_sys::Path {
                type_: NodeTag::T_CustomPath,
                pathtype: NodeTag::T_CustomScan,
                parent: self.info.0,
                pathtarget: self.fields().reltarget,
                parallel_safe: self.fields().consider_parallel,
                rows: probe.rows,
                startup_cost: probe.startup_cost + output.startup,
                total_cost: probe.total_cost + output.startup + output.per_tuple * probe.rows,
                ..Default::default()
            },
            flags: pg_sys::CUSTOMPATH_SUPPORT_PROJECTION
                | if probe.can_go_backward { pg_sys::CUSTOMPATH_SUPPORT_BACKWARD_SCAN } else { 0 },
            custom_private: List::from_iter([
                Expr(private::write(&search).cast()),
                Expr(tests.0.cast()),
            ])
            .0,
            methods: &PATH.0,
            ..Default::default()
        });
        // SAFETY: the path is complete, and palloc'd so that the server can free it.
        unsafe { pg_sys::add_path(self.info.0, path.cast()) }
    }

    /// Has the probes of this relation leave a conjunct out of their filter: they enforce it.
    pub fn enforced_by_probes(self, conjunct: super::Restriction) {
        for path in self.paths().filter(|path| path.fields().pathtype == NodeTag::T_CustomScan) {
            // SAFETY: that is a custom path, and its private list is ours if its methods are.
            unsafe {
                let path = &mut *path.0.cast::<pg_sys::CustomPath>();
                if std::ptr::eq(path.methods, &PATH.0) {
                    path.custom_private = pg_sys::lappend(path.custom_private, conjunct.0.cast());
                }
            }
        }
    }
}

unsafe extern "C-unwind" fn plan(
    _root: *mut pg_sys::PlannerInfo,
    rel: *mut pg_sys::RelOptInfo,
    path: *mut pg_sys::CustomPath,
    target: *mut pg_sys::List,
    filter: *mut pg_sys::List,
    _children: *mut pg_sys::List,
) -> *mut pg_sys::Plan {
    // SAFETY: the path is one of `offer_probe`, and the filter is a list of RestrictInfos.
    guard(|| unsafe {
        let private = List::<Expr>::new((*path).custom_private);
        let enforced = |conjunct: &Expr| private.iter().skip(2).contains(conjunct);
        let filter: List<Expr> =
            List::new(filter).iter().filter(|conjunct| !enforced(conjunct)).collect();
        let scan = palloc(pg_sys::CustomScan {
            flags: (*path).flags,
            custom_private: private.get(0).0.cast(),
            custom_exprs: private.get(1).0.cast(),
            methods: &PLAN.0,
            ..Default::default()
        });
        (*scan).scan.scanrelid = (*rel).relid;
        (*scan).scan.plan.type_ = NodeTag::T_CustomScan;
        (*scan).scan.plan.targetlist = target;
        (*scan).scan.plan.qual = pg_sys::extract_actual_clauses(filter.0, false);
        scan.cast()
    })
}

/// A test, and whether its right operand is an array.
pub(super) fn read_test(test: Expr) -> (Call, bool) {
    match test.shape() {
        Shape::Any(call) => (call, true),
        Shape::Operator(call) => (call, false),
        _ => unreachable!("a probe's tests are comparisons"),
    }
}

/// Shows `Index Name: t_pkey` and `Index Cond: ((k, v) IN unnest('{1,2}', '{7,8}'))`.
pub(super) unsafe extern "C-unwind" fn explain(
    node: *mut pg_sys::CustomScanState,
    ancestors: *mut pg_sys::List,
    state: *mut pg_sys::ExplainState,
) {
    // SAFETY: the node's plan is one of `plan`. The server returns strings in its own encoding,
    // and they are passed on as bytes.
    guard(|| unsafe {
        let plan = (*node).ss.ps.plan;
        let scan = &*plan.cast::<pg_sys::CustomScan>();
        let context = pg_sys::set_deparse_context_plan((*state).deparse_cxt, plan, ancestors);
        let text = |expr: Expr| {
            CStr::from_ptr(pg_sys::deparse_expression(expr.0, context, (*state).verbose, false))
                .to_bytes()
        };
        let (arrays, values): (Vec<Expr>, Vec<Expr>) =
            List::new(scan.custom_exprs).iter().partition(|&test| read_test(test).1);
        let side = |pick: fn(Call) -> Expr| {
            arrays.iter().map(|&test| text(pick(read_test(test).0))).collect_vec().join(&b", "[..])
        };
        let keys = match arrays[..] {
            [list] => text(list).to_vec(),
            _ => [
                b"((",
                &side(|call| call.left)[..],
                b") IN unnest(",
                &side(|call| call.right),
                b"))",
            ]
            .concat(),
        };
        let condition =
            values.into_iter().map(text).chain([&keys[..]]).collect_vec().join(&b" AND "[..]);
        let condition = CString::new(condition).expect("made of C strings");

        let search: Search = private::read(scan.custom_private);
        pg_sys::ExplainPropertyText(
            c"Index Name".as_ptr(),
            pg_sys::get_rel_name(search.index),
            state,
        );
        pg_sys::ExplainPropertyText(c"Index Cond".as_ptr(), condition.as_ptr(), state);
    })
}
