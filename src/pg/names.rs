//! Names and other text, which the server keeps in the database's encoding and we keep in UTF-8.

use std::ffi::{CStr, c_char};

use pgrx::PgLogLevel;
use pgrx::pg_sys::{self, AsPgCStr, Oid, pg_enc::PG_UTF8};

use super::Rel;

/// Reads a string of the server's.
pub(super) unsafe fn from_server(text: *const c_char) -> String {
    // SAFETY: the caller passes a C string. The conversion returns it or another.
    unsafe {
        let length = CStr::from_ptr(text).count_bytes() as i32;
        let converted = match pg_sys::GetDatabaseEncoding() as u32 {
            pg_sys::pg_enc::PG_SQL_ASCII => text,
            _ => pg_sys::pg_server_to_any(text, length, PG_UTF8 as i32),
        };
        CStr::from_ptr(converted).to_string_lossy().into_owned()
    }
}

/// Makes a string for the server, in the current memory context.
pub(super) fn to_server(text: &str) -> *mut c_char {
    // SAFETY: converts the copy just made, or returns it.
    unsafe { pg_sys::pg_any_to_server(text.as_pg_cstr(), text.len() as i32, PG_UTF8 as i32) }
}

/// A table's name without its schema, unquoted. Empty if it has just been dropped.
pub fn bare(table: Oid) -> String {
    // SAFETY: a catalog look-up by OID, which gives a string or null.
    unsafe { pg_sys::get_rel_name(table).as_ref().map_or(String::new(), |name| from_server(name)) }
}

/// `schema.table`, quoted so that it can be cast to `regclass`. The table must be locked.
pub fn qualified(table: Oid) -> String {
    // SAFETY: catalog look-ups by OID, which succeed for a table that cannot be dropped.
    unsafe {
        let name = pg_sys::get_rel_name(table);
        assert!(!name.is_null(), "a locked table has a name");
        let schema = pg_sys::get_namespace_name_or_temp(pg_sys::get_rel_namespace(table));
        from_server(pg_sys::quote_qualified_identifier(schema, name))
    }
}

/// As a `regclass` prints: with its schema only if that is not on the search path.
pub fn as_regclass(table: Oid) -> String {
    // SAFETY: the type's output function takes any OID, and gives a string.
    unsafe {
        from_server(pg_sys::OidOutputFunctionCall(pg_sys::F_REGCLASSOUT.into(), table.into()))
    }
}

/// Sends a message below the level of an error.
pub fn send(level: PgLogLevel, message: &str) {
    let mut data = pg_sys::ErrorData {
        elevel: level as i32,
        message: to_server(message),
        filename: c"pg_orprune".as_ptr(),
        funcname: c"feedback".as_ptr(),
        ..Default::default()
    };
    // SAFETY: the server copies the fields that are set.
    unsafe { pg_sys::ThrowErrorData(&mut data) }
}

impl Rel {
    /// What the statement calls it.
    pub fn alias(self) -> String {
        // SAFETY: every entry of a range table has a name.
        unsafe { from_server((*self.entry().eref).aliasname) }
    }
}
