//! Differences between major versions, each shimmed up to the newest one.

use std::ffi::c_void;

use pgrx::pg_sys;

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
