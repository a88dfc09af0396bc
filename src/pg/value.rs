//! Values, arrays of them, and the functions that compare them.

use std::cmp::Ordering;
use std::ptr::null_mut;

use pgrx::pg_sys::{self, Datum, Oid};

use super::catalog::{self, Type};
use super::{Expr, list, memory, unbound};

/// A value that is not NULL. It borrows the memory of the node or array it came from.
#[derive(Clone, Copy)]
pub struct Value {
    pub(super) datum: Datum,
    pub(super) data_type: Oid,
    pub(super) length: i16,
    pub(super) by_value: bool,
}

impl Value {
    pub(super) fn new(datum: Datum, data_type: Type) -> Self {
        Self {
            datum,
            data_type: data_type.oid,
            length: data_type.length,
            by_value: data_type.by_value,
        }
    }

    /// Evaluates an expression that runs no plan, into the current memory context.
    pub(super) unsafe fn of(
        expr: Expr,
        compiled: *mut pg_sys::ExprState,
        context: *mut pg_sys::ExprContext,
    ) -> Option<Value> {
        let mut is_null = false;
        // SAFETY: the caller passes the compiled form of the expression, and a context for it.
        let datum = unsafe { pg_sys::ExecEvalExpr(compiled, context, &mut is_null) };
        (!is_null).then(|| Value::new(datum, catalog::data_type(expr.data_type())))
    }

    pub fn data_type(self) -> Oid {
        self.data_type
    }

    /// Appends the stored form of the value, prefixed by its size where that varies.
    pub fn write_image(self, image: &mut Vec<u8>) {
        if self.by_value {
            return image.extend(self.datum.value().to_ne_bytes());
        }
        // SAFETY: the datum points at a value of the size that the server reports.
        unsafe {
            let size = unbound::datumGetSize(self.datum, false, self.length.into());
            image.extend(size.to_ne_bytes());
            image.extend(std::slice::from_raw_parts(self.datum.cast_mut_ptr::<u8>(), size));
        }
    }

    /// The number of elements in an array that is a constant of a plan, and so not toasted.
    pub fn array_length(self) -> usize {
        // SAFETY: callers pass an array, whose dimensions follow its header.
        unsafe {
            let array = self.datum.cast_mut_ptr::<pg_sys::ArrayType>();
            pg_sys::ArrayGetNItems((*array).ndim, array.add(1).cast()) as usize
        }
    }

    /// The elements of an array of any number of dimensions.
    pub fn elements(self) -> impl ExactSizeIterator<Item = Option<Value>> {
        // SAFETY: callers pass an array. The elements point into it or into its detoasted copy,
        // and that and the two lists are in the current context.
        unsafe {
            let array =
                pg_sys::pg_detoast_datum(self.datum.cast_mut_ptr()).cast::<pg_sys::ArrayType>();
            let element = catalog::data_type((*array).elemtype);
            let (mut datums, mut nulls, mut count) = (null_mut(), null_mut(), 0);
            pg_sys::deconstruct_array(
                array,
                element.oid,
                element.length.into(),
                element.by_value,
                element.align,
                &mut datums,
                &mut nulls,
                &mut count,
            );
            std::iter::zip(list::slice(datums, count), list::slice(nulls, count))
                .map(move |(&datum, &null)| (!null).then(|| Value::new(datum, element)))
        }
    }

    /// Builds an array in the current context, or `None` if the type has no array type.
    pub fn array(element: Oid, values: impl Iterator<Item = Value>) -> Option<Value> {
        let element = catalog::data_type(element);
        let data_type = element.array?;
        let mut datums: Vec<Datum> = values.map(|value| value.datum).collect();
        // SAFETY: the values are of the element type, and the server copies them.
        let array = unsafe {
            pg_sys::construct_array(
                datums.as_mut_ptr(),
                datums.len() as i32,
                element.oid,
                element.length.into(),
                element.by_value,
                element.align,
            )
        };
        Some(Value { datum: array.into(), data_type, length: -1, by_value: false })
    }
}

view!(
    /// A function, looked up once and ready to call.
    Function,
    pg_sys::FmgrInfo
);

impl Function {
    pub fn new(oid: Oid) -> Self {
        let info = memory::palloc(pg_sys::FmgrInfo::default());
        // SAFETY: fills in the structure just allocated.
        unsafe { pg_sys::fmgr_info(oid, info) };
        Self(info)
    }

    /// Calls a B-tree comparison function that was looked up for these values' types.
    pub fn compare(self, collation: Oid, left: Value, right: Value) -> Ordering {
        // SAFETY: such a function takes two non-null arguments and returns an int4.
        let order =
            unsafe { pg_sys::FunctionCall2Coll(self.0, collation, left.datum, right.datum) };
        (order.value() as i32).cmp(&0)
    }
}
