//! Server symbols that pgrx does not bind, or that we must call without its error handling.
//!
//! An error in any of these jumps. Under Rust frames that own something, call them through
//! [`pg_guard_ffi_boundary`](pgrx::pg_sys::ffi::pg_guard_ffi_boundary).

use std::ffi::{c_char, c_int};

use pgrx::pg_sys::{self, Datum, ErrorData, LOCKMODE, List, Oid, Param, PlannerInfo};

pub const BTORDER_PROC: i16 = 1;
pub const HASHSTANDARD_PROC: i16 = 1;
pub const HASHEXTENDED_PROC: i16 = 2;
/// The number of that column in `pg_partitioned_table`.
pub const PARTCOLLATION: i16 = 7;

#[repr(C)]
#[derive(Default)]
pub struct BrinStatsData {
    pub pages_per_range: u32,
    revmap_pages: u32,
}

unsafe extern "C-unwind" {
    pub static mut SharedInvalidMessageCounter: u64;

    pub fn strnlen(text: *const c_char, most: usize) -> usize;

    pub fn CopyErrorData() -> *mut ErrorData;
    pub fn FreeErrorData(error: *mut ErrorData);
    pub fn ThrowErrorData(error: *mut ErrorData);
    pub fn geterrposition() -> c_int;
    pub fn errposition(position: c_int) -> c_int;
    pub fn internalerrposition(position: c_int) -> c_int;
    pub fn internalerrquery(text: *const c_char) -> c_int;
    pub fn errstart(level: c_int, domain: *const c_char) -> bool;
    pub fn errcode(code: c_int) -> c_int;
    pub fn errmsg(format: *const c_char, ...) -> c_int;
    pub fn errfinish(file: *const c_char, line: c_int, function: *const c_char);
    pub fn geterrcode() -> c_int;
    pub fn pg_re_throw() -> !;

    pub fn ExecScan(
        node: *mut pg_sys::ScanState,
        next: pg_sys::ExecScanAccessMtd,
        recheck: pg_sys::ExecScanRecheckMtd,
    ) -> *mut pg_sys::TupleTableSlot;
    pub fn standard_planner(
        query: *mut pg_sys::Query,
        text: *const c_char,
        options: c_int,
        parameters: pg_sys::ParamListInfo,
    ) -> *mut pg_sys::PlannedStmt;
    pub fn standard_ExecutorStart(query: *mut pg_sys::QueryDesc, flags: c_int);

    pub fn generate_new_exec_param(
        root: *mut PlannerInfo,
        data_type: Oid,
        typmod: i32,
        collation: Oid,
    ) -> *mut Param;
    pub fn SS_identify_outer_params(root: *mut PlannerInfo);
    pub fn SS_make_initplan_from_plan(
        root: *mut PlannerInfo,
        subroot: *mut PlannerInfo,
        plan: *mut pg_sys::Plan,
        result: *mut Param,
    );

    pub fn has_partition_attrs(
        table: pg_sys::Relation,
        columns: *mut pg_sys::Bitmapset,
        in_expression: *mut bool,
    ) -> bool;
    pub fn brinGetStats(index: pg_sys::Relation, statistics: *mut BrinStatsData);
    pub fn datumGetSize(value: Datum, by_value: bool, length: c_int) -> usize;
    pub fn find_all_inheritors(parent: Oid, lock: LOCKMODE, parents: *mut *mut List) -> *mut List;
}
