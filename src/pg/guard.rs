//! The border between the server's errors, which jump, and Rust's, which unwind.
//!
//! pgrx turns a server error into a panic that keeps only the message, detail, hint and the
//! SQLSTATEs it knows. Clients also rely on the table, column and constraint names, the position
//! and the context. So [`guard`] listens as an error-context callback, copies each error whole
//! while it is being raised, and raises that copy again once the Rust frames have unwound.
//!
//! Where we only pass a call on, to the planner say, [`pass_through`] copies nothing at all.

use std::any::Any;
use std::cell::Cell;
use std::ffi::{CStr, c_void};
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::ptr::null_mut;

use pgrx::pg_sys::{self, panic::CaughtError};
use pgrx::{PgSqlErrorCode, PgTryBuilder};

use super::{reserve, unbound};

struct Witness {
    /// Owns the copy. It is the context of our caller, so it outlives the guarded work.
    context: pg_sys::MemoryContext,
    last_error: Cell<*mut pg_sys::ErrorData>,
}

/// Runs Rust code on behalf of a function that the server called.
///
/// The calling frame must own nothing that needs dropping, since an error jumps over it. `work`
/// must not pull rows from a plan that outlives it: a Gather node remembers the error-context
/// stack that it started under.
pub(super) fn guard<R>(work: impl FnOnce() -> R) -> R {
    // SAFETY: the callback and its argument live in this frame, and are unlinked before it ends.
    unsafe {
        let witness =
            Witness { context: pg_sys::CurrentMemoryContext, last_error: Cell::new(null_mut()) };
        let mut listener = pg_sys::ErrorContextCallback {
            previous: pg_sys::error_context_stack,
            callback: Some(copy_error),
            arg: (&raw const witness).cast_mut().cast(),
        };
        pg_sys::error_context_stack = &raw mut listener;
        let outcome = catch_unwind(AssertUnwindSafe(work));
        pg_sys::error_context_stack = listener.previous;

        let last_error = witness.last_error.get();
        match outcome {
            Ok(result) => {
                if !last_error.is_null() {
                    unbound::FreeErrorData(last_error);
                }
                result
            }
            Err(panic) => raise(panic, last_error),
        }
    }
}

/// Unwinds for an error that is still on the server's error stack.
struct Pending;

/// Under a [`guard`], calls a server function that pgrx does not wrap. If it raises, our frames are
/// unwound and the very same error goes on, as with `PG_FINALLY`. `call` must own nothing.
pub(super) unsafe fn pass_through<R: Copy>(call: impl FnOnce() -> R) -> R {
    // SAFETY: the server's stacks are put back on both paths, and only `call` is jumped over.
    unsafe {
        let (handler, callbacks) = (pg_sys::PG_exception_stack, pg_sys::error_context_stack);
        if let Some(listener) = callbacks.as_ref()
            && listener.callback.map(|callback| callback as usize)
                == Some(copy_error as *const () as usize)
        {
            pg_sys::error_context_stack = listener.previous;
        }
        let mut result = None;
        cee_scape::call_with_sigsetjmp(false, |buffer| {
            pg_sys::PG_exception_stack = std::ptr::from_ref(buffer).cast_mut().cast();
            result = Some(call());
            0
        });
        (pg_sys::PG_exception_stack, pg_sys::error_context_stack) = (handler, callbacks);
        result.unwrap_or_else(|| resume_unwind(Box::new(Pending)))
    }
}

unsafe extern "C-unwind" fn copy_error(witness: *mut c_void) {
    // SAFETY: `guard` set the argument, and a message is being built, so there is one to copy.
    unsafe {
        let witness = &*witness.cast::<Witness>();
        reserve::release_if_out_of_memory();
        let error_context = pg_sys::CurrentMemoryContext;
        pg_sys::CurrentMemoryContext = witness.context;
        let mut spare = unbound::CopyErrorData();
        pg_sys::CurrentMemoryContext = error_context;

        if (*spare).elevel == pgrx::PgLogLevel::ERROR as i32 {
            spare = witness.last_error.replace(spare);
        }
        if !spare.is_null() {
            unbound::FreeErrorData(spare);
        }
    }
}

#[cold]
unsafe fn raise(panic: Box<dyn Any + Send>, last_error: *mut pg_sys::ErrorData) -> ! {
    // SAFETY: `last_error` is null or a copy in a live context, and nothing is left to drop when
    // the server jumps.
    unsafe {
        if panic.is::<Pending>() {
            drop(panic);
            unbound::pg_re_throw();
        }
        let witnessed = match (panic.downcast_ref(), last_error.as_ref()) {
            (Some(CaughtError::PostgresError(caught)), Some(error)) if !error.message.is_null() => {
                CStr::from_ptr(error.message).to_string_lossy() == caught.message()
            }
            _ => false,
        };
        if witnessed {
            drop(panic);
            unbound::ThrowErrorData(last_error);
            unreachable!("an error does not return");
        }
        pg_sys::panic::pgrx_extern_c_guard(move || resume_unwind(panic))
    }
}

/// Runs `work` in a subtransaction and the current memory context. `None` if it raises, unless
/// that is a cancel; and during a parallel operation, when older servers start no subtransaction.
pub(super) fn attempt<R>(work: impl FnOnce() -> R) -> Option<R> {
    // SAFETY: the subtransaction is ended on both paths, and the caller's state is put back.
    unsafe {
        (!pg_sys::IsInParallelMode()).then_some(())?;
        let (memory, owner) = (pg_sys::CurrentMemoryContext, pg_sys::CurrentResourceOwner);
        pg_sys::BeginInternalSubTransaction(std::ptr::null());
        let work = AssertUnwindSafe(|| {
            let result = super::memory::in_context(memory, work);
            pg_sys::ReleaseCurrentSubTransaction();
            Some(result)
        });
        let canceled = PgSqlErrorCode::ERRCODE_QUERY_CANCELED;
        PgTryBuilder::new(work)
            .catch_others(|error| {
                pg_sys::RollbackAndReleaseCurrentSubTransaction();
                match &error {
                    CaughtError::PostgresError(report) if report.sql_error_code() != canceled => {
                        None
                    }
                    _ => error.rethrow(),
                }
            })
            .finally(|| {
                (pg_sys::CurrentMemoryContext, pg_sys::CurrentResourceOwner) = (memory, owner)
            })
            .execute()
    }
}

/// Lets a cancel or a timeout end a long loop.
#[inline]
pub fn check_for_interrupts() {
    pgrx::check_for_interrupts!();
}

/// Raises the server's own error before a recursion can overflow the stack.
pub fn check_stack_depth() {
    // SAFETY: takes no arguments.
    unsafe { pg_sys::check_stack_depth() }
}
