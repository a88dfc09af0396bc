//! The server's hooks, each a thin adapter that chains to the hook before it and calls [`Hooks`].

use std::ffi::{c_char, c_int};

use once_cell::sync::OnceCell;
use pgrx::pg_sys::{self, ffi::pg_guard_ffi_boundary};

use super::guard::guard;
use super::{Rel, catalog, handover};
use crate::Extension;

view!(
    /// A finished plan.
    Plan,
    pg_sys::PlannedStmt
);

pub trait Hooks {
    /// The library was loaded.
    fn load();

    /// A statement is to be planned, which `planner` does.
    fn plan(planner: impl FnOnce() -> Plan) -> Plan;

    /// Some relations are to be joined. `None` leaves that to the stock search.
    fn join(planner: super::Planner, members: impl Iterator<Item = Rel>) -> Option<Rel>;

    /// A table was added as the child of another relation, and is about to get its filter.
    fn child_added(child: Rel);

    /// The server has built its ways to scan a relation. Children come before their parent.
    fn paths_added(rel: Rel);
}

struct Previous {
    planner: pg_sys::planner_hook_type,
    relation_info: pg_sys::get_relation_info_hook_type,
    rel_pathlist: pg_sys::set_rel_pathlist_hook_type,
}

static PREVIOUS: OnceCell<Previous> = OnceCell::new();

#[unsafe(no_mangle)]
extern "C-unwind" fn _PG_init() {
    guard(|| {
        Extension::load();
        super::join_search::install();
        catalog::watch_for_changes();
        // SAFETY: the server calls this once, before any of the hooks can fire.
        PREVIOUS.get_or_init(|| unsafe {
            Previous {
                planner: (&raw mut pg_sys::planner_hook).replace(Some(planner)),
                relation_info: (&raw mut pg_sys::get_relation_info_hook)
                    .replace(Some(relation_info)),
                rel_pathlist: (&raw mut pg_sys::set_rel_pathlist_hook).replace(Some(rel_pathlist)),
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
    // SAFETY: passes the server's arguments on.
    let chain = || unsafe {
        Plan(match PREVIOUS.wait().planner {
            Some(previous) => pg_guard_ffi_boundary(|| previous(query, text, options, parameters)),
            None => pg_sys::standard_planner(query, text, options, parameters),
        })
    };
    guard(|| Extension::plan(chain)).0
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
    let rel = Rel::new(root, rel);
    if rel.fields().reloptkind == pg_sys::RelOptKind::RELOPT_OTHER_MEMBER_REL {
        guard(|| {
            handover::assert_undone(rel.planner.run());
            Extension::child_added(rel);
        });
    }
}

unsafe extern "C-unwind" fn rel_pathlist(
    root: *mut pg_sys::PlannerInfo,
    rel: *mut pg_sys::RelOptInfo,
    index: pg_sys::Index,
    entry: *mut pg_sys::RangeTblEntry,
) {
    if let Some(previous) = PREVIOUS.wait().rel_pathlist {
        // SAFETY: passes the server's arguments on, from a frame that owns nothing.
        unsafe { previous(root, rel, index, entry) };
    }
    let rel = Rel::new(root, rel);
    guard(|| {
        handover::assert_undone(rel.planner.run());
        Extension::paths_added(rel);
    });
}
