//! Asking a BRIN index which pages a condition can be TRUE on. Only the index is read.

use std::ptr::null_mut;

use itertools::Itertools;
use pgrx::pg_sys::{self, AttrNumber, InvalidOid, Oid, ffi::pg_guard_ffi_boundary};

use super::list::{oids, slice};
use super::{Expr, List, Shape, Table, Value, catalog, compat, unbound};

/// What a summary can be asked about one column.
pub enum Question {
    Compare { operator: Oid, collation: Oid, value: Value },
    IsNull(bool),
}

/// An open BRIN index that covers the whole of its table.
pub struct Brin {
    index: pg_sys::Relation,
    /// For each of its columns, the table's column or an expression over entry 1.
    keys: Vec<Result<AttrNumber, Expr>>,
    pub pages_per_range: u32,
}

impl Drop for Brin {
    fn drop(&mut self) {
        // SAFETY: we opened it, and the transaction is not aborted before unwinding has finished.
        unsafe { pg_sys::index_close(self.index, pg_sys::NoLock as i32) }
    }
}

impl Table {
    pub fn brin_indexes(&self) -> Vec<Brin> {
        // SAFETY: the table is open. Its index list is a list of OIDs, and each index is locked
        // before it is read.
        unsafe {
            let has_storage = [pg_sys::RELKIND_RELATION, pg_sys::RELKIND_MATVIEW]
                .contains(&((*(*self.0).rd_rel).relkind as u8));
            let indexes = oids(pg_sys::RelationGetIndexList(self.0));
            let open = |oid| {
                let index = pg_sys::index_open(oid, pg_sys::AccessShareLock as i32);
                let mut brin = Brin { index, keys: Vec::new(), pages_per_range: 0 };
                let form = &*(*index).rd_index;
                let is_usable = (*(*index).rd_rel).relam == pg_sys::BRIN_AM_OID
                    && form.indisvalid
                    && pg_sys::RelationGetIndexPredicate(index).is_null();
                is_usable.then_some(())?;
                let mut expressions = List::new(pg_sys::RelationGetIndexExpressions(index)).iter();
                let key = |&column: &AttrNumber| match column {
                    0 => expressions.next().map(Err),
                    column => Some(Ok(column)),
                };
                let columns = slice(form.indkey.values.as_ptr(), form.indnkeyatts.into());
                brin.keys = columns.iter().map(key).collect::<Option<_>>()?;
                let mut statistics = unbound::BrinStatsData::default();
                pg_guard_ffi_boundary(|| unbound::brinGetStats(index, &mut statistics));
                brin.pages_per_range = statistics.pages_per_range;
                Some(brin)
            };
            indexes.into_iter().filter(|_| has_storage).filter_map(open).collect()
        }
    }

    /// The table must have storage.
    pub fn pages(&self) -> u32 {
        // SAFETY: the table is open.
        unsafe { pg_sys::RelationGetNumberOfBlocksInFork(self.0, pg_sys::ForkNumber::MAIN_FORKNUM) }
    }

    /// Whether the current user may read every row and column of a table.
    pub fn is_open_to_user(oid: Oid) -> bool {
        // SAFETY: catalog look-ups by OID.
        unsafe {
            let select = pg_sys::ACL_SELECT as pg_sys::AclMode;
            pg_sys::pg_class_aclcheck(oid, pg_sys::GetUserId(), select)
                == pg_sys::AclResult::ACLCHECK_OK
                && pg_sys::check_enable_rls(oid, InvalidOid, true)
                    != pg_sys::CheckEnableRlsResult::RLS_ENABLED as i32
        }
    }
}

impl Brin {
    /// The positions of the columns that summarise `operand`, each with its operator family.
    fn columns_on(&self, operand: Expr) -> impl Iterator<Item = (usize, Oid)> {
        let is_key = move |key: &Result<AttrNumber, Expr>| match (key, operand.unlabelled().shape())
        {
            (Ok(column), Shape::Column { number, .. }) => *column == number,
            (Ok(_), _) => false,
            (Err(expr), _) => expr.unlabelled().equals(operand.unlabelled()),
        };
        // SAFETY: the array has an element for each column of the open index.
        let with_family = |at| (at, unsafe { *(*self.index).rd_opfamily.add(at) });
        self.keys.iter().positions(is_key).map(with_family)
    }

    /// Whether it could answer `operand operator value`, given the value.
    pub fn can_compare(&self, operand: Expr, operator: Oid) -> bool {
        // SAFETY: a catalog look-up by OID.
        self.columns_on(operand)
            .any(|(_, family)| unsafe { pg_sys::op_in_opfamily(operator, family) })
    }

    /// The scan keys that put a question about `operand` to each column that can answer it.
    fn scan_keys(&self, operand: Expr, question: &Question) -> Vec<pg_sys::ScanKeyData> {
        // SAFETY: the array has an element for each column of the open index.
        let scan_key = |(at, family): (usize, Oid)| unsafe {
            let (mut key, column) = (pg_sys::ScanKeyData::default(), at as AttrNumber + 1);
            let own = *(*self.index).rd_indcollation.add(at);
            let (flags, strategy, subtype, function, datum) = match *question {
                Question::IsNull(is_null) => {
                    let search =
                        if is_null { pg_sys::SK_SEARCHNULL } else { pg_sys::SK_SEARCHNOTNULL };
                    (pg_sys::SK_ISNULL | search, 0, InvalidOid, InvalidOid, 0.into())
                }
                Question::Compare { operator, collation, value } => {
                    let strategy = pg_sys::get_op_opfamily_strategy(operator, family);
                    (strategy != 0 && (own == InvalidOid || own == collation)).then_some(())?;
                    let facts = catalog::operator(operator);
                    (0, strategy as u16, facts.right_type, facts.function, value.datum)
                }
            };
            pg_sys::ScanKeyEntryInitialize(
                &mut key,
                flags as i32,
                column,
                strategy,
                subtype,
                own,
                function,
                datum,
            );
            Some(key)
        };
        self.columns_on(operand).filter_map(scan_key).collect()
    }

    /// Shows `visit` each page on which the answer may be yes. False if the index cannot tell.
    pub fn search(&self, operand: Expr, question: &Question, mut visit: impl FnMut(u32)) -> bool {
        let mut keys = self.scan_keys(operand, question);
        if keys.is_empty() {
            return false;
        }
        // SAFETY: a bitmap scan as the executor makes it, in a context that takes what it leaves.
        unsafe {
            let context = super::memory::new_context(c"orprune block ranges");
            super::memory::in_context(context, || {
                let count = keys.len() as i32;
                let scan =
                    compat::index_beginscan_bitmap(self.index, pg_sys::GetActiveSnapshot(), count);
                pg_sys::index_rescan(scan, keys.as_mut_ptr(), count, null_mut(), 0);
                let pages =
                    pg_sys::tbm_create((i64::from(pg_sys::work_mem) * 1024) as _, null_mut());
                pg_sys::index_getbitmap(scan, pages);
                pg_sys::index_endscan(scan);
                compat::for_each_page(pages, &mut visit);
            });
            pg_sys::MemoryContextDelete(context);
        }
        true
    }
}

impl Expr {
    /// The `x` of `x IS NULL` or `x IS NOT NULL`, and what is asked about it.
    pub fn null_question(self) -> Option<(Expr, Question)> {
        let test = self.downcast::<pg_sys::NullTest>(pg_sys::NodeTag::T_NullTest)?;
        let is_null = test.nulltesttype == pg_sys::NullTestType::IS_NULL;
        (!test.argisrow).then_some((Expr(test.arg.cast()), Question::IsNull(is_null)))
    }
}
