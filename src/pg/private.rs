//! Our own data inside a plan, which the server must be able to copy and to send to workers.

use pgrx::pg_sys;
use serde::{Serialize, de::DeserializeOwned};

use super::{Expr, List, Shape, Value, catalog};

/// A list of one `bytea` constant.
pub(super) fn write(data: &impl Serialize) -> *mut pg_sys::List {
    let bytes = postcard::to_stdvec(data).expect("plan data is plain");
    // SAFETY: copies the bytes into a varlena in the current context.
    let bytea =
        unsafe { pg_sys::cstring_to_text_with_len(bytes.as_ptr().cast(), bytes.len() as i32) };
    List::from_iter([Expr::constant(Value::new(
        bytea.into(),
        catalog::data_type(pg_sys::BYTEAOID),
    ))])
    .0
}

pub(super) fn read<T: DeserializeOwned>(list: *mut pg_sys::List) -> T {
    let Shape::Constant(Some(bytea)) = List::<Expr>::new(list).get(0).shape() else {
        unreachable!("see `write`")
    };
    // SAFETY: `write` made this varlena, which is never toasted.
    let bytes = unsafe { pgrx::varlena_to_byte_slice(bytea.datum.cast_mut_ptr()) };
    postcard::from_bytes(bytes).expect("plan data is read by the library that wrote it")
}

/// A table of callbacks, which may be a `static` although it holds a pointer to its name.
pub(super) struct Methods<T>(pub T);

// SAFETY: the table and its name are never changed.
unsafe impl<T> Sync for Methods<T> {}
