//! Running the splits that [`super::split_plan`] put into a plan.
//!
//! They run whatever the settings say by now: the plan cannot do without their results.

use std::ffi::CStr;
use std::ptr::{null, null_mut};

use pgrx::pg_sys::{self, NodeTag, TupleTableSlot};

use super::guard::guard;
use super::memory::{in_context, palloc, palloc_slice};
use super::private::{self, Methods};
use super::split_plan::AT_STARTUP;
use super::{Expr, List, Value, catalog, compat};
use crate::runtime::Recipe;

pub(super) const NAME: &CStr = c"KeySplit";

/// The parameters of a statement with the results of its startup splits added, and the memory
/// context that owns both.
#[derive(Clone, Copy)]
pub(super) struct Extended {
    pub parameters: pg_sys::ParamListInfo,
    pub memory: pg_sys::MemoryContext,
}

/// `None` if the plan has no startup split.
pub(super) unsafe fn split_at_startup(query: &pg_sys::QueryDesc, flags: i32) -> Option<Extended> {
    // SAFETY: the caller passes a query that is about to start. A subplan may be null.
    unsafe {
        let subplans = List::<Expr>::new((*query.plannedstmt).subplans)
            .iter()
            .filter(|plan| !plan.0.is_null());
        let scans = subplans.filter_map(|plan| {
            plan.downcast::<pg_sys::CustomScan>(NodeTag::T_CustomScan).map(std::ptr::from_ref)
        });
        let mut splits =
            scans.filter(|&scan| std::ptr::eq((*scan).methods, &AT_STARTUP.0)).peekable();
        if splits.peek().is_none() || compat::explains_without_values(flags) {
            return None;
        }
        Some(guard(|| {
            let memory = super::memory::new_context(c"pg_orprune split");
            let splits: Vec<_> = splits
                .map(|scan| {
                    (List::new((*scan).custom_exprs), private::read((*scan).custom_private))
                })
                .collect();
            Extended { parameters: in_context(memory, || extend(query.params, &splits)), memory }
        }))
    }
}

unsafe fn extend(
    given: pg_sys::ParamListInfo,
    splits: &[(List<Expr>, Recipe)],
) -> pg_sys::ParamListInfo {
    let ids = splits.iter().flat_map(|split| split.1.outputs()).map(|output| output.0 as usize);
    let (first, last) =
        ids.fold((usize::MAX, 0), |(first, last), id| (first.min(id), last.max(id)));
    // SAFETY: the new list has `last` elements. The statement uses no `$n` from `first` on, so
    // whatever the given list has there can be left out.
    unsafe {
        let list = pg_sys::makeParamList(last as i32);
        let values = (*list).params.as_mut_ptr();
        values.write_bytes(0, last);
        let inherited =
            given.as_ref().map_or(0, |given| given.numParams as usize).min(first - 1).min(last);
        match given.as_ref() {
            Some(source) if source.paramFetch.is_some() => {
                (*list).paramFetch = Some(fetch);
                (*list).paramFetchArg =
                    palloc(Inherited { list: given, count: inherited as i32 }).cast();
            }
            Some(source) => values.copy_from_nonoverlapping(source.params.as_ptr(), inherited),
            None => {}
        }

        let context = pg_sys::CreateStandaloneExprContext();
        (*context).ecxt_param_list_info = list;
        for (arrays, recipe) in splits {
            let evaluate = |array: Expr| {
                Value::of(array, pg_sys::ExecInitExprWithParams(array.0.cast(), list), context)
            };
            let arrays: Vec<_> = arrays.iter().map(evaluate).collect();
            for (id, data_type) in recipe.outputs() {
                let value = &mut *values.add(id as usize - 1);
                (value.ptype, value.isnull) = (data_type, true);
            }
            recipe.run(&arrays, |id, result| {
                let value = &mut *values.add(id as usize - 1);
                (value.value, value.isnull) = (result.datum, false);
            });
        }
        pg_sys::FreeExprContext(context, true);
        list
    }
}

/// A list that computes its values on demand, as PL/pgSQL's does, and how many of them are in use.
#[derive(Clone, Copy)]
struct Inherited {
    list: pg_sys::ParamListInfo,
    count: i32,
}

/// Such values are not copied: asking for one that the plan never needs can raise.
unsafe extern "C-unwind" fn fetch(
    list: pg_sys::ParamListInfo,
    id: i32,
    speculative: bool,
    workspace: *mut pg_sys::ParamExternData,
) -> *mut pg_sys::ParamExternData {
    // SAFETY: `extend` made the list, and the server asks only for ids within it. The inherited
    // list lives as long as the query does. This frame owns nothing.
    unsafe {
        let inherited = *(*list).paramFetchArg.cast::<Inherited>();
        match (*inherited.list).paramFetch {
            Some(fetch) if id <= inherited.count => {
                fetch(inherited.list, id, speculative, workspace)
            }
            _ => (*list).params.as_mut_ptr().add(id as usize - 1),
        }
    }
}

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
