//! A column that is hashed by its type's default hash function.

use pgrx::pg_sys::{self, AttrNumber, InvalidOid, Oid};

use super::{Function, Value, catalog, unbound};

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct HashKey {
    pub collation: Oid,
    family: Oid,
    /// The type that the default operator class hashes.
    input_type: Oid,
}

impl HashKey {
    /// `None` unless a value hashes alike on every server. An enum or a `regclass` is hashed by an
    /// OID, which each server assigns for itself, and a container may hold one of those. Under a
    /// collation that is not deterministic, equal values may hash differently even on one server.
    pub fn of(table: Oid, column: AttrNumber) -> Option<HashKey> {
        let (mut declared, mut modifier, mut collation) = (InvalidOid, 0, InvalidOid);
        // SAFETY: catalog look-ups by OID. Type cache entries live as long as the backend.
        unsafe {
            pg_sys::get_atttypetypmodcoll(
                table,
                column,
                &mut declared,
                &mut modifier,
                &mut collation,
            );
            let base = pg_sys::getBaseType(declared);
            let entry = &*pg_sys::lookup_type_cache(base, pg_sys::TYPECACHE_HASH_OPFAMILY as i32);
            let (family, input_type) = (entry.hash_opf, entry.hash_opintype);
            let is_portable = family != InvalidOid
                && pg_sys::get_typtype(input_type) as u8 == pg_sys::TYPTYPE_BASE
                && catalog::is_deterministic(collation)
                && (input_type != pg_sys::OIDOID || base == pg_sys::OIDOID);
            is_portable.then_some(HashKey { collation, family, input_type })
        }
    }

    /// For `key operator value`, the function that gives the value the hash of the keys that pass.
    pub fn hasher(self, operator: Oid) -> Option<Function> {
        (catalog::operator(operator).left_type == self.input_type).then_some(())?;
        catalog::hash_function(self.family, operator, unbound::HASHSTANDARD_PROC).map(Function::new)
    }

    pub fn hash(self, hasher: Function, value: Value) -> i32 {
        // SAFETY: such a function takes one non-null argument and returns an int4.
        unsafe { pg_sys::FunctionCall1Coll(hasher.0, self.collation, value.datum) }.value() as i32
    }
}
