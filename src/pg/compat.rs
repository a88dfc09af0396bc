//! Differences between major versions, each shimmed up to the newest one.

use std::ffi::c_void;

use pgrx::pg_sys;

use super::{Expr, Planner, Rel};

/// Allocates what a setting's check hook may return as `extra`.
pub unsafe fn guc_malloc(size: usize) -> *mut c_void {
    #[cfg(feature = "pg15")]
    unsafe extern "C" {
        fn malloc(size: usize) -> *mut c_void;
    }
    // SAFETY: both return null on failure, and the server frees with the matching function.
    unsafe {
        #[cfg(feature = "pg15")]
        return malloc(size);
        #[cfg(not(feature = "pg15"))]
        return pg_sys::guc_malloc(pg_sys::LOG as i32, size);
    }
}

/// The partitioning strategy as its letter, which was a `char` before it became an enum.
pub fn partition_strategy(bounds: &pg_sys::PartitionBoundInfoData) -> u8 {
    bounds.strategy as u8
}

/// The set of the topmost join of a query level. Since 16 it includes the outer joins.
pub fn all_query_rels(root: &pg_sys::PlannerInfo) -> pg_sys::Relids {
    #[cfg(feature = "pg15")]
    return root.all_baserels;
    #[cfg(not(feature = "pg15"))]
    return root.all_query_rels;
}

/// Whether the planner keeps several versions of a join clause, of which a plan uses one.
pub fn is_one_of_clones(_clause: &pg_sys::RestrictInfo) -> bool {
    #[cfg(feature = "pg15")]
    return false;
    #[cfg(not(feature = "pg15"))]
    return _clause.has_clone || _clause.is_clone;
}

/// A conjunct of a scan's filter, at the security level of `like`.
pub fn make_restrictinfo(
    planner: Planner,
    clause: Expr,
    like: &pg_sys::RestrictInfo,
) -> *mut pg_sys::RestrictInfo {
    let (root, clause, pushed_down, level) =
        (planner.0, clause.0.cast(), like.is_pushed_down, like.security_level);
    let none = std::ptr::null_mut();
    // SAFETY: the clause is an expression of this query level, and not an AND.
    unsafe {
        #[cfg(feature = "pg15")]
        return pg_sys::make_restrictinfo(
            root,
            clause,
            pushed_down,
            false,
            false,
            level,
            none,
            none,
            none,
        );
        #[cfg(not(feature = "pg15"))]
        return pg_sys::make_restrictinfo(
            root,
            clause,
            pushed_down,
            false,
            false,
            false,
            level,
            none,
            none,
            none,
        );
    }
}

pub unsafe fn generate_join_implied_equalities(
    inner: Rel,
    both: pg_sys::Relids,
    outer: pg_sys::Relids,
) -> *mut pg_sys::List {
    let (root, inner) = (inner.planner.0, inner.info.0);
    // SAFETY: as for the server's function.
    unsafe {
        #[cfg(feature = "pg15")]
        return pg_sys::generate_join_implied_equalities(root, both, outer, inner);
        #[cfg(not(feature = "pg15"))]
        return pg_sys::generate_join_implied_equalities(
            root,
            both,
            outer,
            inner,
            std::ptr::null_mut(),
        );
    }
}

/// Adds a join clause to those that the scans with this parameterization enforce.
pub unsafe fn add_enforced_clause(
    scans: *mut pg_sys::ParamPathInfo,
    clause: *mut pg_sys::RestrictInfo,
) {
    // SAFETY: the caller passes live nodes.
    unsafe {
        (*scans).ppi_clauses = pg_sys::lappend((*scans).ppi_clauses, clause.cast());
        #[cfg(not(feature = "pg15"))]
        {
            (*scans).ppi_serials =
                pg_sys::bms_add_member((*scans).ppi_serials, (*clause).rinfo_serial);
        }
    }
}

pub fn estimate_array_length(_planner: Planner, array: Expr) -> f64 {
    // SAFETY: the argument is an expression.
    unsafe {
        #[cfg(any(feature = "pg15", feature = "pg16"))]
        return pg_sys::estimate_array_length(array.0).into();
        #[cfg(not(any(feature = "pg15", feature = "pg16")))]
        return pg_sys::estimate_array_length(_planner.0, array.0);
    }
}

/// Asks for the kind of scan slot that heap tables need, where a custom scan can ask.
pub fn expect_heap_rows(_node: &mut pg_sys::CustomScanState) {
    #[cfg(not(feature = "pg15"))]
    {
        _node.slotOps = &raw const pg_sys::TTSOpsBufferHeapTuple;
    }
}

pub unsafe fn index_beginscan(
    table: pg_sys::Relation,
    index: pg_sys::Relation,
    snapshot: pg_sys::Snapshot,
    keys: i32,
) -> pg_sys::IndexScanDesc {
    // SAFETY: as for the server's function.
    unsafe {
        #[cfg(not(feature = "pg18"))]
        return pg_sys::index_beginscan(table, index, snapshot, keys, 0);
        #[cfg(feature = "pg18")]
        return pg_sys::index_beginscan(table, index, snapshot, std::ptr::null_mut(), keys, 0);
    }
}

/// Whether the executor is started for `EXPLAIN (GENERIC_PLAN)`, in which parameters have no values.
pub fn explains_without_values(_flags: i32) -> bool {
    #[cfg(feature = "pg15")]
    return false;
    #[cfg(not(feature = "pg15"))]
    return _flags & pg_sys::EXEC_FLAG_EXPLAIN_GENERIC as i32 != 0;
}

/// Raises unless the user has the privileges on tables that a plan needs.
pub fn check_permissions(plan: &pg_sys::PlannedStmt) {
    // SAFETY: the lists are those of a finished plan.
    unsafe {
        #[cfg(feature = "pg15")]
        pg_sys::ExecCheckRTPerms(plan.rtable, true);
        #[cfg(not(feature = "pg15"))]
        pg_sys::ExecCheckPermissions(plan.rtable, plan.permInfos, true);
    }
}
