//! The server's lists and bitmap sets.

use std::ffi::c_void;
use std::marker::PhantomData;
use std::ptr::null_mut;

use pgrx::pg_sys;

/// A view that can be a list's element.
pub trait Item: Copy {
    fn from_pointer(pointer: *mut c_void) -> Self;
    fn pointer(self) -> *mut c_void;
}

/// A list of pointers. The empty list is null.
#[derive(Clone, Copy)]
pub struct List<T>(pub(super) *mut pg_sys::List, PhantomData<T>);

impl<T: Item> List<T> {
    pub(super) fn new(list: *mut pg_sys::List) -> Self {
        Self(list, PhantomData)
    }

    pub fn len(self) -> usize {
        // SAFETY: a list is null or live.
        unsafe { self.0.as_ref() }.map_or(0, |list| list.length as usize)
    }

    pub fn get(self, index: usize) -> T {
        assert!(index < self.len());
        // SAFETY: the cell exists, and `T` names what this list holds.
        T::from_pointer(unsafe { (*(*self.0).elements.add(index)).ptr_value })
    }

    pub fn iter(self) -> impl ExactSizeIterator<Item = T> + Clone {
        (0..self.len()).map(move |index| self.get(index))
    }
}

impl<T: Item> FromIterator<T> for List<T> {
    fn from_iter<I: IntoIterator<Item = T>>(items: I) -> Self {
        // SAFETY: appends to a list that nothing else refers to yet.
        let append = |list, item: T| unsafe { pg_sys::lappend(list, item.pointer()) };
        Self::new(items.into_iter().fold(null_mut(), append))
    }
}

pub(super) unsafe fn oids(list: *const pg_sys::List) -> Vec<pg_sys::Oid> {
    // SAFETY: the caller passes a list of OIDs, or null.
    unsafe {
        let cells = list.as_ref().map_or(&[][..], |list| slice(list.elements, list.length));
        cells.iter().map(|cell| cell.oid_value).collect()
    }
}

/// The members of a bitmap set, in ascending order.
pub(super) fn members(set: *const pg_sys::Bitmapset) -> impl Iterator<Item = u32> {
    let mut last = -1;
    std::iter::from_fn(move || {
        // SAFETY: a set is null or live.
        last = unsafe { pg_sys::bms_next_member(set, last) };
        u32::try_from(last).ok()
    })
}

/// Views a C array, which may be null when it is empty.
pub(super) unsafe fn slice<'a, T>(start: *const T, len: i32) -> &'a [T] {
    if len <= 0 {
        return &[];
    }
    // SAFETY: the caller passes an array of that length, which outlives the slice.
    unsafe { std::slice::from_raw_parts(start, len as usize) }
}
