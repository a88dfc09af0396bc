//! Tables as the relation cache knows them.

use std::ffi::CStr;
use std::ptr::null_mut;

use pgrx::pg_sys::{self, AttrNumber, Oid, ffi::pg_guard_ffi_boundary};

use super::list::{oids, slice};
use super::{Bounds, Expr, List, Run, unbound};

#[derive(Clone, Copy)]
pub struct Lock(pub(super) pg_sys::LOCKMODE);

impl Lock {
    /// What a SELECT takes.
    pub const READ: Lock = Lock(pg_sys::AccessShareLock as _);
}

/// An open table. Dropping it closes the table and keeps its lock, as the planner does.
pub struct Table(pub(super) pg_sys::Relation);

impl Drop for Table {
    fn drop(&mut self) {
        // SAFETY: we opened it, and the transaction is not aborted before unwinding has finished.
        unsafe { pg_sys::table_close(self.0, pg_sys::NoLock as i32) }
    }
}

impl Table {
    /// Opens a table that the statement has locked already.
    pub fn open_locked(oid: Oid) -> Table {
        // SAFETY: raises if there is no such table.
        Table(unsafe { pg_sys::table_open(oid, pg_sys::NoLock as i32) })
    }

    /// `None` if the table was dropped while we waited for the lock.
    pub fn open(oid: Oid, lock: Lock) -> Option<Table> {
        // SAFETY: returns null if there is no such table.
        let table = unsafe { pg_sys::try_table_open(oid, lock.0) };
        (!table.is_null()).then(|| Table(table))
    }

    /// Takes no lock, so the answer may be stale by the time the table is opened.
    pub fn has_checks(oid: Oid) -> bool {
        // SAFETY: the tuple is a row of pg_class, and is read before it is released.
        unsafe {
            let tuple =
                pg_sys::SearchSysCache1(pg_sys::SysCacheIdentifier::RELOID as i32, oid.into());
            if tuple.is_null() {
                return false;
            }
            let checks =
                (*pg_sys::heap_tuple_get_struct::<pg_sys::FormData_pg_class>(tuple)).relchecks;
            pg_sys::ReleaseSysCache(tuple);
            checks > 0
        }
    }

    pub fn is_foreign(oid: Oid) -> bool {
        // SAFETY: a catalog look-up by OID.
        unsafe { pg_sys::get_rel_relkind(oid) as u8 == pg_sys::RELKIND_FOREIGN_TABLE }
    }

    /// The table itself and all that inherit from it, partitions included, each locked.
    pub fn with_descendants(oid: Oid, lock: Lock) -> Vec<Oid> {
        // SAFETY: returns a list of OIDs that is never empty.
        unsafe {
            oids(pg_guard_ffi_boundary(|| unbound::find_all_inheritors(oid, lock.0, null_mut())))
        }
    }

    /// Its rows when they were last counted, if they ever were.
    pub fn counted_rows(&self) -> Option<f32> {
        // SAFETY: the table is open.
        Some(unsafe { (*(*self.0).rd_rel).reltuples }).filter(|&rows| rows >= 0.0)
    }

    /// The column of `other` that has the name of this `column` of `table`.
    pub fn same_column(table: Oid, column: AttrNumber, other: Oid) -> Option<AttrNumber> {
        // SAFETY: catalog look-ups, which answer null or 0 for what does not exist.
        let number = unsafe {
            pg_sys::get_attnum(other, pg_sys::get_attname(table, column, true).as_ref()?)
        };
        (number > 0).then_some(number)
    }

    /// Its schema and its name, unless it is gone.
    pub fn name_of(oid: Oid) -> Option<(Oid, Vec<u8>)> {
        // SAFETY: catalog look-ups by OID. The name is null or a string.
        unsafe {
            let name = pg_sys::get_rel_name(oid);
            (!name.is_null())
                .then(|| (pg_sys::get_rel_namespace(oid), CStr::from_ptr(name).to_bytes().to_vec()))
        }
    }

    /// The partitions, which stay the same for the rest of `run`.
    pub fn bounds_in(&self, run: Run) -> Option<Bounds> {
        // SAFETY: the directory exists once the run has met a partitioned table, and it keeps what
        // it returns until the run ends.
        unsafe {
            let directory = run.fields().partition_directory;
            let partitioned = self.is_partitioned();
            assert!(!partitioned || !directory.is_null());
            partitioned
                .then(|| pg_sys::PartitionDirectoryLookup(directory, self.0))
                .and_then(Bounds::new)
        }
    }

    /// The partitions as they are now, with any that is being detached. Valid while `self` is.
    pub fn with_current_bounds<R>(&self, work: impl FnOnce(Bounds) -> R) -> Option<R> {
        // SAFETY: the caller opened a partitioned table, which keeps its descriptor while open.
        Bounds::new(unsafe { pg_sys::RelationGetPartitionDesc(self.0, false) }).map(work)
    }

    /// Whether its partition key uses this column.
    pub fn is_keyed_on(&self, column: AttrNumber) -> bool {
        // SAFETY: the set is offset so that it can hold system columns, as the function expects.
        unsafe {
            let columns = pg_sys::bms_make_singleton(
                i32::from(column) - pg_sys::FirstLowInvalidHeapAttributeNumber,
            );
            pg_guard_ffi_boundary(|| unbound::has_partition_attrs(self.0, columns, null_mut()))
        }
    }

    /// The collation of each column of its partition key.
    pub(super) fn key_collations(&self) -> Vec<Oid> {
        let cache = pg_sys::SysCacheIdentifier::PARTRELID as i32;
        // SAFETY: the caller opened a partitioned table, which has such a row. The column is an
        // `oidvector` that is never NULL or toasted, and is copied before the row is released.
        unsafe {
            let row = pg_sys::SearchSysCache1(cache, self.oid().into());
            assert!(!row.is_null(), "a partitioned table has a key");
            let column = pg_sys::SysCacheGetAttr(cache, row, unbound::PARTCOLLATION, &mut false);
            let vector = &*column.cast_mut_ptr::<pg_sys::oidvector>();
            let collations = slice(vector.values.as_ptr(), vector.dim1).to_vec();
            pg_sys::ReleaseSysCache(row);
            collations
        }
    }

    pub fn is_partitioned(&self) -> bool {
        // SAFETY: the table is open.
        unsafe { (*(*self.0).rd_rel).relkind as u8 == pg_sys::RELKIND_PARTITIONED_TABLE }
    }

    /// Dropped ones included.
    pub fn column_count(&self) -> AttrNumber {
        // SAFETY: the table is open.
        unsafe { (*(*self.0).rd_rel).relnatts }
    }

    pub fn oid(&self) -> Oid {
        // SAFETY: the table is open.
        unsafe { (*self.0).rd_id }
    }

    /// The conjuncts of the CHECK constraints that every row is known to satisfy: validated (which
    /// implies enforced) and immutable. For the rows of its children too, if `inherited`.
    pub fn checks(&self, inherited: bool) -> Vec<Expr> {
        // SAFETY: the table is open. The text is copied before anything can invalidate the cache.
        let sources: Vec<_> = unsafe {
            let Some(constraints) = (*(*self.0).rd_att).constr.as_ref() else { return Vec::new() };
            slice(constraints.check, constraints.num_check.into())
                .iter()
                .filter(|check| check.ccvalid && !(inherited && check.ccnoinherit))
                .map(|check| CStr::from_ptr(check.ccbin).to_owned())
                .collect()
        };
        sources
            .iter()
            // SAFETY: prepares a stored expression the way the planner prepares a filter.
            .flat_map(|source| unsafe {
                let stored = pg_sys::stringToNode(source.as_ptr());
                let simplified = pg_sys::eval_const_expressions(null_mut(), stored.cast());
                List::<Expr>::new(pg_sys::make_ands_implicit(pg_sys::canonicalize_qual(
                    simplified.cast(),
                    true,
                )))
                .iter()
            })
            .filter(|conjunct| !conjunct.is_mutable())
            .collect()
    }
}
