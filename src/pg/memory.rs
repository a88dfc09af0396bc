//! Allocation in the server's memory contexts.

use std::ffi::c_void;

use pgrx::pg_sys;

/// Moves a structure into the current memory context, which frees it without dropping it.
pub(super) fn palloc<T: Copy>(value: T) -> *mut T {
    // SAFETY: palloc returns memory of that size, aligned for any server structure, or raises.
    unsafe {
        let pointer = pg_sys::palloc(size_of::<T>()).cast::<T>();
        pointer.write(value);
        pointer
    }
}

/// Calls `callback(owner)` when the context that holds `owner` is reset or deleted.
pub(super) unsafe fn when_freed(
    owner: *mut c_void,
    callback: unsafe extern "C-unwind" fn(*mut c_void),
) {
    // SAFETY: the caller passes a palloc'd pointer. The record lives in the context it watches.
    unsafe {
        let context = pg_sys::GetMemoryChunkContext(owner);
        let record =
            pg_sys::MemoryContextAllocZero(context, size_of::<pg_sys::MemoryContextCallback>())
                .cast::<pg_sys::MemoryContextCallback>();
        (*record).func = Some(callback);
        (*record).arg = owner;
        pg_sys::MemoryContextRegisterResetCallback(context, record);
    }
}
