//! Server symbols that pgrx does not bind, or that we must call without its error handling.
//!
//! An error in any of these jumps. Under Rust frames that own something, call them through
//! [`pg_guard_ffi_boundary`](pgrx::pg_sys::ffi::pg_guard_ffi_boundary).

use std::ffi::c_int;

use pgrx::pg_sys::{Datum, ErrorData, LOCKMODE, List, Oid};

pub const BTORDER_PROC: i16 = 1;
pub const HASHEXTENDED_PROC: i16 = 2;

unsafe extern "C-unwind" {
    pub fn CopyErrorData() -> *mut ErrorData;
    pub fn FreeErrorData(error: *mut ErrorData);
    pub fn ThrowErrorData(error: *mut ErrorData);

    pub fn datumGetSize(value: Datum, by_value: bool, length: c_int) -> usize;
    pub fn find_all_inheritors(parent: Oid, lock: LOCKMODE, parents: *mut *mut List) -> *mut List;
}
