//! Running out of memory without taking the server down.
//!
//! When a call that pgrx wraps raises, pgrx copies the error into the current memory context. If
//! the error was that this context cannot grow, the copy raises too, again and again, until the
//! server panics. So some address space is held back, never touched, and given up at that moment.
//!
//! When Rust's own heap cannot grow, the process would abort, and the server would restart every
//! connection. Our allocator ends just this one instead.

use std::alloc::{GlobalAlloc, Layout, System};
use std::ptr::null_mut;
use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};

use pgrx::{PgLogLevel, PgSqlErrorCode};

use super::unbound;

/// A memory context settles for a block of a megabyte, and the error is copied into two contexts.
const SIZE: Layout = Layout::new::<[u8; 3 << 20]>();

const OUT_OF_MEMORY: i32 = PgSqlErrorCode::ERRCODE_OUT_OF_MEMORY as i32;

static RESERVE: AtomicPtr<u8> = AtomicPtr::new(null_mut());

/// Takes the reserve, if it is not held and can be had.
#[inline]
pub(super) fn fill() {
    if RESERVE.load(Relaxed).is_null() {
        // SAFETY: the layout is not empty.
        RESERVE.store(unsafe { System.alloc(SIZE) }, Relaxed);
    }
}

fn release() {
    let reserve = RESERVE.swap(null_mut(), Relaxed);
    if !reserve.is_null() {
        // SAFETY: `fill` allocated it so.
        unsafe { System.dealloc(reserve, SIZE) }
    }
}

/// For an error-context callback to call.
pub(super) unsafe fn release_if_out_of_memory() {
    // SAFETY: a message is being built.
    if unsafe { unbound::geterrcode() } == OUT_OF_MEMORY {
        release();
    }
}

struct Allocator;

/// Unit tests run without a server.
#[cfg_attr(not(test), global_allocator)]
#[cfg_attr(test, expect(dead_code))]
static ALLOCATOR: Allocator = Allocator;

// SAFETY: passes every request on to the system's allocator, and never unwinds.
unsafe impl GlobalAlloc for Allocator {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: as the caller promises.
        or_disconnect(unsafe { System.alloc(layout) })
    }

    unsafe fn realloc(&self, pointer: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: as the caller promises.
        or_disconnect(unsafe { System.realloc(pointer, layout, size) })
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: as the caller promises.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[inline]
fn or_disconnect(pointer: *mut u8) -> *mut u8 {
    if pointer.is_null() {
        disconnect();
    }
    pointer
}

/// An allocator may neither unwind nor be jumped over, which leaves FATAL: that exits the process
/// in good order.
#[cold]
fn disconnect() {
    release();
    // SAFETY: the steps of `ereport`, which allocates from a reserve of its own.
    unsafe {
        if unbound::errstart(PgLogLevel::FATAL as i32, std::ptr::null()) {
            unbound::errcode(OUT_OF_MEMORY);
            unbound::errmsg(c"out of memory in pg_orprune".as_ptr());
            unbound::errfinish(c"reserve.rs".as_ptr(), line!() as i32, c"disconnect".as_ptr());
        }
    }
}
