//! Allocation in the server's memory contexts.

use std::ffi::{CStr, c_void};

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

/// Moves the first `len` items, which must exist, into the current memory context.
pub(super) fn palloc_slice<T: Copy>(items: impl Iterator<Item = T>, len: usize) -> *mut [T] {
    // SAFETY: as for `palloc`; no more than `len` items are written.
    unsafe {
        let start = pg_sys::palloc_extended(len * size_of::<T>(), pg_sys::MCXT_ALLOC_HUGE as i32)
            .cast::<T>();
        let written = (0..len).zip(items).map(|(at, item)| start.add(at).write(item)).count();
        assert_eq!(written, len);
        std::ptr::slice_from_raw_parts_mut(start, len)
    }
}

/// A child of the current memory context.
pub(super) fn new_context(name: &'static CStr) -> pg_sys::MemoryContext {
    let (least, first, most) = (
        pg_sys::ALLOCSET_DEFAULT_MINSIZE,
        pg_sys::ALLOCSET_DEFAULT_INITSIZE,
        pg_sys::ALLOCSET_DEFAULT_MAXSIZE,
    );
    // SAFETY: the name is static, as the server requires.
    unsafe {
        let parent = pg_sys::CurrentMemoryContext;
        pg_sys::AllocSetContextCreateInternal(
            parent,
            name.as_ptr(),
            least as usize,
            first as usize,
            most as usize,
        )
    }
}

/// Runs `work` in a live memory context. After an error it is for the server to pick one.
pub(super) unsafe fn in_context<R>(context: pg_sys::MemoryContext, work: impl FnOnce() -> R) -> R {
    // SAFETY: the caller passes a live context.
    unsafe {
        let outer = (&raw mut pg_sys::CurrentMemoryContext).replace(context);
        let result = work();
        pg_sys::CurrentMemoryContext = outer;
        result
    }
}

/// Runs `work`, and frees the nodes that it builds. It must neither return nor store one.
pub(super) unsafe fn with_scratch<R>(work: impl FnOnce() -> R) -> R {
    let scratch = new_context(c"pg_orprune scratch");
    // SAFETY: nothing refers to the context afterwards. On an error its parent frees it.
    unsafe {
        let result = in_context(scratch, work);
        pg_sys::MemoryContextDelete(scratch);
        result
    }
}
