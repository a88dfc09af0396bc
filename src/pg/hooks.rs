//! The server's hooks, each a thin adapter that chains to the hook before it and calls [`Hooks`].

use std::ffi::{c_char, c_int};

use once_cell::sync::OnceCell;
use pgrx::pg_sys;

use super::guard::{check_for_interrupts, guard, pass_through};
use super::{
    List, PartitionJoin, Plan, Planner, Query, Rel, Request, Source, catalog, citus, handover,
    probe_plan, split_plan, split_startup, unbound,
};
use crate::Extension;

pub trait Hooks {
    /// The library was loaded.
    fn load();

    /// A statement is to be planned, which `planner` does.
    fn plan(request: Request, planner: impl Fn(Query) -> Plan) -> Plan;

    /// Some relations are to be joined. `None` leaves that to the stock search.
    fn join(planner: super::Planner, members: impl Iterator<Item = Rel>) -> Option<Rel>;

    /// A table was added to a FROM list, on a server with Citus.
    fn table_added(table: Rel);

    /// A table was added as the child of another relation, and is about to get its filter.
    fn child_added(child: Rel);

    /// The server has built its ways to scan a relation. Children come before their parent.
    fn paths_added(rel: Rel);

    /// The server has built ways to join some partitions.
    fn partitions_joined(join: PartitionJoin);
}

struct Previous {
    planner: pg_sys::planner_hook_type,
    relation_info: pg_sys::get_relation_info_hook_type,
    rel_pathlist: pg_sys::set_rel_pathlist_hook_type,
    join_pathlist: pg_sys::set_join_pathlist_hook_type,
    executor_start: pg_sys::ExecutorStart_hook_type,
}

static PREVIOUS: OnceCell<Previous> = OnceCell::new();

#[unsafe(no_mangle)]
extern "C-unwind" fn _PG_init() {
    guard(|| {
        Extension::load();
        super::reserve::fill();
        citus::detect();
        super::join_search::install();
        catalog::watch_for_changes();
        probe_plan::register();
        split_plan::register();
        #[cfg(feature = "pg18")]
        super::explain_option::register();
        // SAFETY: the server calls this once, before any of the hooks can fire.
        PREVIOUS.get_or_init(|| unsafe {
            Previous {
                planner: (&raw mut pg_sys::planner_hook).replace(Some(planner)),
                relation_info: (&raw mut pg_sys::get_relation_info_hook)
                    .replace(Some(relation_info)),
                rel_pathlist: (&raw mut pg_sys::set_rel_pathlist_hook).replace(Some(rel_pathlist)),
                join_pathlist: (&raw mut pg_sys::set_join_pathlist_hook)
                    .replace(Some(join_pathlist)),
                executor_start: (&raw mut pg_sys::ExecutorStart_hook).replace(Some(executor_start)),
            }
        });
    });
}

unsafe extern "C-unwind" fn planner(
    query: *mut pg_sys::Query,
    text: *const c_char,
    options: c_int,
    parameters: pg_sys::ParamListInfo,
) -> *mut pg_sys::PlannedStmt {
    let next = PREVIOUS.wait().planner.unwrap_or(unbound::standard_planner);
    // SAFETY: passes the server's arguments on.
    let chain =
        |Query(query)| Plan(unsafe { pass_through(|| next(query, text, options, parameters)) });
    super::reserve::fill();
    let request =
        Request { top: Query(query), parameters, source: Source(text), options: options as u32 };
    let plan = guard(|| {
        let _noted = super::parameters::Noted::new(request);
        Extension::plan(request, chain)
    });
    plan.0
}

unsafe extern "C-unwind" fn relation_info(
    root: *mut pg_sys::PlannerInfo,
    table: pg_sys::Oid,
    is_parent: bool,
    rel: *mut pg_sys::RelOptInfo,
) {
    if let Some(previous) = PREVIOUS.wait().relation_info {
        // SAFETY: passes the server's arguments on, from a frame that owns nothing.
        unsafe { previous(root, table, is_parent, rel) };
    }
    // Simplifying a long filter, and then pruning by it, heed no cancel.
    guard(check_for_interrupts);
    let rel = Rel::new(root, rel);
    if rel.fields().reloptkind == pg_sys::RelOptKind::RELOPT_OTHER_MEMBER_REL {
        guard(|| {
            handover::assert_undone(rel.planner.run());
            Extension::child_added(rel);
        });
    } else if citus::is_loaded() {
        guard(|| Extension::table_added(rel));
    }
}

unsafe extern "C-unwind" fn rel_pathlist(
    root: *mut pg_sys::PlannerInfo,
    rel: *mut pg_sys::RelOptInfo,
    index: pg_sys::Index,
    entry: *mut pg_sys::RangeTblEntry,
) {
    // Ours goes first, so that another extension builds its paths from the complete filter.
    guard(|| {
        let rel = Rel::new(root, rel);
        handover::assert_undone(rel.planner.run());
        Extension::paths_added(rel);
    });
    if let Some(previous) = PREVIOUS.wait().rel_pathlist {
        // SAFETY: passes the server's arguments on, from a frame that owns nothing.
        unsafe { previous(root, rel, index, entry) };
    }
}

/// Whether another extension may build scans, from whatever it finds in a relation's filter.
pub fn others_add_paths() -> bool {
    // SAFETY: reads the hook.
    let first = unsafe { pg_sys::set_rel_pathlist_hook }.map(|hook| hook as usize);
    PREVIOUS.wait().rel_pathlist.is_some() || first != Some(rel_pathlist as *const () as usize)
}

unsafe extern "C-unwind" fn join_pathlist(
    root: *mut pg_sys::PlannerInfo,
    join: *mut pg_sys::RelOptInfo,
    outer: *mut pg_sys::RelOptInfo,
    inner: *mut pg_sys::RelOptInfo,
    kind: pg_sys::JoinType::Type,
    extra: *mut pg_sys::JoinPathExtraData,
) {
    // SAFETY: reads the server's arguments and passes them on, from a frame that owns nothing.
    unsafe {
        if let Some(previous) = PREVIOUS.wait().join_pathlist {
            previous(root, join, outer, inner, kind, extra);
        }
        if (*join).reloptkind == pg_sys::RelOptKind::RELOPT_OTHER_JOINREL {
            let clauses = List::new((*extra).restrictlist);
            let join = PartitionJoin { planner: Planner(root), clauses, relids: (*join).relids };
            guard(|| Extension::partitions_joined(join));
        }
    }
}

unsafe extern "C-unwind" fn executor_start(query: *mut pg_sys::QueryDesc, flags: c_int) {
    let start = PREVIOUS.wait().executor_start.unwrap_or(unbound::standard_ExecutorStart);
    // SAFETY: passes the server's arguments on, from a frame that owns nothing. The executor takes
    // the extended list into its own state, and the caller gets its own back.
    unsafe {
        let Some(extended) = split_startup::prepare(&*query, flags) else {
            return start(query, flags);
        };
        (*query).plannedstmt = extended.plan;
        let given = std::mem::replace(&mut (*query).params, extended.parameters);
        start(query, flags);
        (*query).params = given;
        guard(|| pg_sys::MemoryContextSetParent(extended.memory, (*(*query).estate).es_query_cxt));
    }
}
