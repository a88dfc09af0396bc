//! Running a split that [`super::split_plan`] made an InitPlan.

use std::ffi::CStr;
use std::ptr::{null, null_mut};

use pgrx::pg_sys::{self, NodeTag, TupleTableSlot};

use super::guard::guard;
use super::memory::{in_context, palloc, palloc_slice};
use super::private::{self, Methods};
use super::split_plan::AT_STARTUP;
use super::{Expr, List, Value, catalog};
use crate::runtime::Recipe;

pub(super) const NAME: &CStr = c"KeySplit";

/// The InitPlan. Everything in it belongs to the query's memory context.
#[derive(Clone, Copy)]
#[repr(C)]
struct Split {
    node: pg_sys::CustomScanState,
    arrays: &'static [(Expr, *mut pg_sys::ExprState)],
    results: *mut TupleTableSlot,
    is_done: bool,
}

static EXECUTOR: Methods<pg_sys::CustomExecMethods> = Methods(pg_sys::CustomExecMethods {
    CustomName: NAME.as_ptr(),
    BeginCustomScan: Some(begin),
    ExecCustomScan: Some(execute),
    EndCustomScan: Some(end),
    ReScanCustomScan: Some(rescan),
    // SAFETY: the other callbacks are optional, and zero is `None`.
    ..unsafe { std::mem::zeroed() }
});

pub(super) unsafe extern "C-unwind" fn create(_plan: *mut pg_sys::CustomScan) -> *mut pg_sys::Node {
    let mut node = pg_sys::CustomScanState { methods: &EXECUTOR.0, ..Default::default() };
    node.ss.ps.type_ = NodeTag::T_CustomScanState;
    guard(|| palloc(Split { node, arrays: &[], results: null_mut(), is_done: false }).cast())
}

unsafe extern "C-unwind" fn begin(
    node: *mut pg_sys::CustomScanState,
    state: *mut pg_sys::EState,
    _flags: i32,
) {
    // SAFETY: the node is a `Split`, and the server is in the query's memory context.
    guard(|| unsafe {
        let plan = &*(*node).ss.ps.plan.cast::<pg_sys::CustomScan>();
        if std::ptr::eq(plan.methods, &AT_STARTUP.0) {
            return;
        }
        let recipe: Recipe = private::read(plan.custom_private);
        let columns = pg_sys::CreateTemplateTupleDesc(recipe.outputs().count() as i32);
        for (column, data_type) in recipe.outputs() {
            pg_sys::TupleDescInitEntry(columns, column as i16, null(), data_type, -1, 0);
        }
        let arrays = List::<Expr>::new(plan.custom_exprs);
        let compiled =
            arrays.iter().map(|array| (array, pg_sys::ExecInitExpr(array.0.cast(), node.cast())));
        let compiled = palloc_slice(compiled, arrays.len());
        let split = &mut *node.cast::<Split>();
        split.arrays = &*compiled;
        split.results =
            pg_sys::ExecInitExtraTupleSlot(state, columns, &raw const pg_sys::TTSOpsVirtual);
    })
}

unsafe extern "C-unwind" fn execute(node: *mut pg_sys::CustomScanState) -> *mut TupleTableSlot {
    // SAFETY: the node is a `Split` with one array. Results live in its per-row context until the
    // server has copied them.
    unsafe {
        let split = node.cast::<Split>();
        if std::mem::replace(&mut (*split).is_done, true) {
            return null_mut();
        }
        // Not guarded: this runs the subquery that yields the array.
        let (context, (array, compiled)) = ((*node).ss.ps.ps_ExprContext, (*split).arrays[0]);
        let (memory, caller) = ((*context).ecxt_per_tuple_memory, pg_sys::CurrentMemoryContext);
        guard(|| pg_sys::MemoryContextReset(memory));
        let mut is_null = false;
        pg_sys::CurrentMemoryContext = memory;
        let datum = (*compiled).evalfunc.unwrap_unchecked()(compiled, context, &mut is_null);
        pg_sys::CurrentMemoryContext = caller;

        guard(|| {
            let slot = pg_sys::ExecClearTuple((*split).results);
            let array =
                (!is_null).then(|| Value::new(datum, catalog::data_type(array.data_type())));
            let recipe: Recipe =
                private::read((*(*node).ss.ps.plan.cast::<pg_sys::CustomScan>()).custom_private);
            (*slot).tts_isnull.write_bytes(1, (*(*slot).tts_tupleDescriptor).natts as usize);
            in_context(memory, || {
                recipe.run(&[array], |column, result| {
                    *(*slot).tts_values.add(column as usize - 1) = result.datum;
                    *(*slot).tts_isnull.add(column as usize - 1) = false;
                })
            });
            pg_sys::ExecStoreVirtualTuple(slot)
        })
    }
}

unsafe extern "C-unwind" fn rescan(node: *mut pg_sys::CustomScanState) {
    // SAFETY: the node is a `Split`.
    unsafe { (*node.cast::<Split>()).is_done = false }
}

unsafe extern "C-unwind" fn end(_node: *mut pg_sys::CustomScanState) {}
