//! Running a plan's startup splits, and extending its parameters with their results.
//!
//! They run whatever the settings say by now: the plan cannot do without them.
//!
//! An array that can raise is evaluated in a subtransaction, because the plan might never have
//! needed it. If it does raise, the split is *put off*: the plan runs with all its partitions, and
//! the array is evaluated again when a scan asks for its slice, as it would have been anyway.

use std::ptr::null_mut;

use pgrx::pg_sys::{self, NodeTag, ParamExternData, ParamListInfo};

use super::guard::{attempt, guard};
use super::memory::{self, in_context, palloc};
use super::split_plan::AT_STARTUP;
use super::{Expr, List, Plan, Value, compat, private};
use crate::runtime::Recipe;

/// What a query is to start with in the place of its own.
#[derive(Clone, Copy)]
pub(super) struct Start {
    pub plan: *mut pg_sys::PlannedStmt,
    pub parameters: ParamListInfo,
    /// Owns the parameters.
    pub memory: pg_sys::MemoryContext,
}

view!(Split, pg_sys::CustomScan);

/// Behind a list of parameters that fetches its values.
#[derive(Clone, Copy)]
struct Sources {
    /// The statement's own list, and how many of its values are in use.
    given: ParamListInfo,
    inherited: i32,
    memory: pg_sys::MemoryContext,
}

/// `None` if the plan has no startup split.
#[inline]
pub(super) unsafe fn prepare(query: &pg_sys::QueryDesc, flags: i32) -> Option<Start> {
    // SAFETY: the caller passes a query that is about to start. A subplan may be null.
    let subplans = List::<Split>::new(unsafe { (*query.plannedstmt).subplans }).iter();
    let is_ours = |plan: &Split| {
        !plan.0.is_null()
            && Expr(plan.0.cast()).fields().type_ == NodeTag::T_CustomScan
            && std::ptr::eq(plan.fields().methods, &AT_STARTUP.0)
    };
    let splits = subplans.filter(is_ours);
    if splits.clone().next().is_none() || compat::explains_without_values(flags) {
        return None;
    }
    // SAFETY: the context is new, and the query's parameters and plan are live.
    Some(guard(|| unsafe {
        let memory = memory::new_context(c"pg_orprune split");
        let splits: Vec<_> = splits.map(|split| (split, split.recipe())).collect();
        let (parameters, all_ran) = in_context(memory, || extend(query.params, &splits));
        let plan = if all_ran { query.plannedstmt } else { without_pruning(query.plannedstmt) };
        Start { plan, parameters, memory }
    }))
}

/// Returns the extended list, and whether no split was put off.
unsafe fn extend(given: ParamListInfo, splits: &[(Split, Recipe)]) -> (ParamListInfo, bool) {
    let ids = splits.iter().flat_map(|split| split.1.outputs()).map(|output| output.0 as i32);
    let (first, last) = ids.fold((i32::MAX, 0), |(first, last), id| (first.min(id), last.max(id)));
    // SAFETY: the new list has `last` elements. The statement uses no `$n` from `first` on, so
    // whatever the given list has there can be left out.
    unsafe {
        let list = pg_sys::makeParamList(last);
        (*list).params.as_mut_ptr().write_bytes(0, last as usize);
        let inherited = given.as_ref().map_or(0, |given| given.numParams).min(first - 1).min(last);
        (*list).paramFetchArg =
            palloc(Sources { given, inherited, memory: pg_sys::CurrentMemoryContext }).cast();
        match given.as_ref() {
            // PL/pgSQL's values are not copied: asking for one that is never needed can raise.
            Some(given) if given.paramFetch.is_some() => (*list).paramFetch = Some(fetch),
            Some(given) => {
                element(list, 1).copy_from_nonoverlapping(given.params.as_ptr(), inherited as usize)
            }
            None => {}
        }

        let mut all_ran = true;
        for (split, recipe) in splits {
            for (id, ptype) in recipe.outputs() {
                // Until it has run, each result is a NULL that remembers its split.
                *element(list, id as i32) =
                    ParamExternData { value: split.0.into(), isnull: true, pflags: 0, ptype };
            }
            if !recipe.can_raise {
                split.run(recipe, list);
            } else if attempt(|| split.run(recipe, list)).is_none() {
                (*list).paramFetch = Some(fetch);
                all_ran = false;
            }
        }
        (list, all_ran)
    }
}

unsafe fn element(list: ParamListInfo, id: i32) -> *mut ParamExternData {
    // SAFETY: the caller passes an id within the list.
    unsafe { (*list).params.as_mut_ptr().add(id as usize - 1) }
}

impl Split {
    fn recipe(self) -> Recipe {
        private::read(self.fields().custom_private)
    }

    /// Sets its results in `list`, and allocates them in the current memory context.
    unsafe fn run(self, recipe: &Recipe, list: ParamListInfo) {
        // SAFETY: the arrays use only parameters of the list, which has room for the results.
        unsafe {
            let context = pg_sys::CreateStandaloneExprContext();
            (*context).ecxt_param_list_info = list;
            let evaluate = |array: Expr| {
                Value::of(array, pg_sys::ExecInitExprWithParams(array.0.cast(), list), context)
            };
            let arrays: Vec<_> =
                List::new(self.fields().custom_exprs).iter().map(evaluate).collect();
            recipe.outputs().for_each(|(id, _)| (*element(list, id as i32)).value = 0.into());
            recipe.run(&arrays, |id, result| {
                let value = &mut *element(list, id as i32);
                (value.value, value.isnull) = (result.datum, false);
            });
            pg_sys::FreeExprContext(context, true);
        }
    }
}

unsafe extern "C-unwind" fn fetch(
    list: ParamListInfo,
    id: i32,
    speculative: bool,
    workspace: *mut ParamExternData,
) -> *mut ParamExternData {
    // SAFETY: `extend` made the list, and the server asks only for ids within it. The given list
    // and the plan live as long as the query does. This frame owns nothing.
    unsafe {
        let (sources, value) = (*(*list).paramFetchArg.cast::<Sources>(), element(list, id));
        if id <= sources.inherited {
            return (*sources.given)
                .paramFetch
                .map_or(value, |fetch| fetch(sources.given, id, speculative, workspace));
        }
        if (*value).isnull && !(*value).value.is_null() && !speculative {
            let split = Split((*value).value.cast_mut_ptr());
            guard(|| in_context(sources.memory, || split.run(&split.recipe(), list)));
        }
        value
    }
}

/// A copy of the plan that starts every partition, and no worker: those get all parameters at once.
unsafe fn without_pruning(plan: *mut pg_sys::PlannedStmt) -> *mut pg_sys::PlannedStmt {
    // SAFETY: the caller passes a plan.
    let copy = Plan(unsafe { pg_sys::copyObjectImpl(plan.cast()) }.cast());
    copy.edit(|plan| plan.parallelModeNeeded = false);
    compat::expect_no_pruning(copy);
    for table in copy.pruned_tables() {
        table.edit(|table| {
            (table.initial_pruning_steps, table.exec_pruning_steps) = (null_mut(), null_mut());
            table.execparamids = null_mut();
        });
    }
    copy.0
}
