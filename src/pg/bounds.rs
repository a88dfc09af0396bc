//! Partition keys and bounds, and the server's own searches in them.

use std::ptr::null_mut;

use itertools::Itertools;
use pgrx::pg_sys::{self, Oid, PartitionRangeDatumKind};
use smallvec::SmallVec;

use super::catalog::{self, BtreeFamily, Test};
use super::list::{members, slice};
use super::{Expr, List, Rel, Restriction, Table, Value, compat, memory, unbound};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Strategy {
    Hash,
    List,
    Range,
}

/// One column, or expression, of a partition key.
#[derive(Clone, Copy)]
pub struct PartitionKey {
    pub expr: Expr,
    pub collation: Oid,
    /// The type that the key's operator class compares.
    pub input_type: Oid,
    strategy: Strategy,
    family: Oid,
}

impl PartitionKey {
    pub fn btree_family(self) -> Option<BtreeFamily> {
        (self.strategy != Strategy::Hash).then_some(BtreeFamily(self.family))
    }

    pub fn accepts_collation(self, collation: Oid) -> bool {
        self.collation == pg_sys::InvalidOid || self.collation == collation
    }

    /// Whether values that compare equal may hash differently, so that the server's pruning loses
    /// rows: `name` is hashed by its bytes, even under a collation that ignores some of them.
    pub fn may_hash_wrongly(self) -> bool {
        self.strategy == Strategy::Hash && !catalog::is_deterministic(self.collation)
    }

    /// The function that finds the partition for `key operator value`, if that is an equality in
    /// the sense of the bounds.
    pub fn locating_function(self, operator: Oid) -> Option<Oid> {
        let facts = catalog::operator(operator);
        if !(facts.strict && facts.immutable && facts.left_type == self.input_type) {
            return None;
        }
        match self.btree_family() {
            None if [facts.left_type, facts.right_type].contains(&pg_sys::NAMEOID)
                && self.may_hash_wrongly() =>
            {
                None
            }
            None => catalog::hash_function(self.family, operator, unbound::HASHEXTENDED_PROC),
            Some(family) if family.test(operator) == Some(Test::Equal) => {
                family.comparison(self.input_type, facts.right_type)
            }
            Some(_) => None,
        }
    }
}

view!(
    /// The partitions of one table, numbered in the order of their bounds.
    Bounds,
    pg_sys::PartitionDescData
);

impl Bounds {
    fn info(&self) -> &pg_sys::PartitionBoundInfoData {
        // SAFETY: a `Bounds` is made only for a table that has partitions.
        unsafe { &*self.fields().boundinfo }
    }

    pub(super) fn new(partitions: pg_sys::PartitionDesc) -> Option<Self> {
        Some(Self(partitions)).filter(|bounds| bounds.fields().nparts > 0)
    }

    pub fn strategy(self) -> Strategy {
        match compat::partition_strategy(self.info()) {
            b'h' => Strategy::Hash,
            b'l' => Strategy::List,
            _ => Strategy::Range,
        }
    }

    pub fn tables(&self) -> &[Oid] {
        // SAFETY: the array has an element for each partition.
        unsafe { slice(self.fields().oids, self.fields().nparts) }
    }

    /// For each partition, whether it holds rows rather than further partitions.
    pub fn leaves(&self) -> &[bool] {
        // SAFETY: the array has an element for each partition.
        unsafe { slice(self.fields().is_leaf, self.fields().nparts) }
    }

    fn default(self) -> Option<u32> {
        self.info().default_index.try_into().ok()
    }

    /// The DEFAULT partition of a range-partitioned table.
    pub fn range_default(self) -> Option<u32> {
        self.default().filter(|_| self.strategy() == Strategy::Range)
    }

    /// The partition for each hash remainder, list value or stretch between range bounds; -1 if
    /// there is none.
    fn slots(&self) -> &[i32] {
        // SAFETY: the array has that length.
        unsafe { slice(self.info().indexes, self.info().nindexes) }
    }

    /// Whether the server's pruning treats all values of one partition alike. It does not when a
    /// partition has several list values, hash remainders or gaps: it intersects sets of those.
    pub fn prunes_whole_partitions(self) -> bool {
        let mut filled = self.slots().iter().filter(|&&partition| partition >= 0);
        self.range_default().is_none() && filled.all_unique()
    }

    /// The stretches that no range partition covers, each by the first key column of the bounds
    /// around it. `None` is no limit.
    pub fn range_gaps(self, key: PartitionKey) -> Vec<(Option<Value>, Option<Value>)> {
        assert!(self.strategy() == Strategy::Range);
        let info = self.info();
        let data_type = catalog::data_type(key.expr.data_type());
        // SAFETY: range bounds have a kind and a datum for each key column.
        let bound = |at: usize| unsafe { (**info.kind.add(at), **info.datums.add(at)) };
        let lowest = (PartitionRangeDatumKind::PARTITION_RANGE_DATUM_MINVALUE, 0.into());
        let highest = (PartitionRangeDatumKind::PARTITION_RANGE_DATUM_MAXVALUE, 0.into());
        let limit = |(kind, datum)| {
            (kind == PartitionRangeDatumKind::PARTITION_RANGE_DATUM_VALUE)
                .then(|| Value::new(datum, data_type))
        };
        let count = info.ndatums as usize;
        (0..=count)
            .filter(|&slot| self.slots().get(slot).is_none_or(|&partition| partition < 0))
            .map(|slot| {
                (
                    slot.checked_sub(1).map_or(lowest, bound),
                    if slot < count { bound(slot) } else { highest },
                )
            })
            .filter(|(from, to)| from.0 != highest.0 && to.0 != lowest.0)
            .map(|(from, to)| (limit(from), limit(to)))
            .collect()
    }
}

impl Table {
    /// Whether [`PartitionKey::may_hash_wrongly`] holds for a column of its key.
    pub fn may_hash_wrongly(&self, bounds: Bounds) -> bool {
        bounds.strategy() == Strategy::Hash
            && !self.key_collations().into_iter().all(catalog::is_deterministic)
    }
}

/// Finds the partition that holds a complete key.
pub struct Locator {
    bounds: Bounds,
    functions: SmallVec<[pg_sys::FmgrInfo; 2]>,
    collations: SmallVec<[Oid; 2]>,
}

impl Locator {
    /// Takes each key column's [locating function](PartitionKey::locating_function) and collation.
    pub fn new(bounds: Bounds, columns: impl Iterator<Item = (Oid, Oid)>) -> Self {
        let (functions, collations) = columns
            .map(|(function, collation)| (*super::Function::new(function).fields(), collation))
            .unzip();
        Self { bounds, functions, collations }
    }

    pub fn locate(&mut self, key: impl Iterator<Item = Value>) -> Option<u32> {
        const NOT_NULL: [bool; pg_sys::PARTITION_MAX_KEYS as usize] = [false; _];
        let mut key: SmallVec<[pg_sys::Datum; 4]> = key.map(|value| value.datum).collect();
        assert_eq!(key.len(), self.functions.len());
        let (columns, info) = (key.len() as i32, self.bounds.fields().boundinfo);
        let (functions, collations) = (self.functions.as_mut_ptr(), self.collations.as_mut_ptr());
        let mut equal = false;
        // SAFETY: each array has an element for each key column, and the server changes none.
        let slot = unsafe {
            match self.bounds.strategy() {
                Strategy::Hash => {
                    let nulls = NOT_NULL.as_ptr().cast_mut();
                    let hash = pg_sys::compute_partition_hash_value(
                        columns,
                        functions,
                        collations,
                        key.as_mut_ptr(),
                        nulls,
                    );
                    Some((hash % self.bounds.slots().len() as u64) as i32)
                }
                Strategy::List => Some(pg_sys::partition_list_bsearch(
                    functions, collations, info, key[0], &mut equal,
                ))
                .filter(|_| equal),
                Strategy::Range => Some(
                    pg_sys::partition_range_datum_bsearch(
                        functions,
                        collations,
                        info,
                        columns,
                        key.as_mut_ptr(),
                        &mut equal,
                    ) + 1,
                ),
            }
        };
        slot.and_then(|slot| u32::try_from(*self.bounds.slots().get(slot as usize)?).ok())
            .or(self.bounds.default())
    }
}

impl Rel {
    /// The partitions as this run of the planner sees them, whatever is attached meanwhile.
    pub fn bounds(self) -> Option<Bounds> {
        if self.fields().part_scheme.is_null() {
            return None;
        }
        Table::open_locked(self.table()).bounds_in(self.planner.run())
    }

    /// The columns or expressions of its partition key, if it has one.
    pub fn partition_exprs(self) -> impl Iterator<Item = Expr> {
        // SAFETY: a rel with a scheme has a list of expressions for each column of the key.
        let lists = unsafe {
            slice(
                self.fields().partexprs,
                self.fields().part_scheme.as_ref().map_or(0, |scheme| scheme.partnatts.into()),
            )
        };
        lists.iter().map(|&list| List::<Expr>::new(list).get(0).unlabelled())
    }

    pub fn partition_keys(self, bounds: Bounds) -> Vec<PartitionKey> {
        // SAFETY: a rel with bounds has a scheme, whose arrays have an element for each column.
        unsafe {
            let scheme = &*self.fields().part_scheme;
            self.partition_exprs()
                .enumerate()
                .map(|(column, expr)| PartitionKey {
                    expr,
                    collation: *scheme.partcollation.add(column),
                    input_type: *scheme.partopcintype.add(column),
                    strategy: bounds.strategy(),
                    family: *scheme.partopfamily.add(column),
                })
                .collect()
        }
    }

    /// The partitions that survived the server's pruning by the whole filter.
    pub fn live_partitions(self) -> impl Iterator<Item = u32> {
        members(self.fields().live_parts)
    }

    pub fn has_pruned_partitions(self) -> bool {
        !self.fields().part_scheme.is_null()
            && self.live_partitions().count() < self.fields().nparts as usize
    }

    /// The partitions that the server's pruning keeps for the AND of `terms` alone, in ascending
    /// order. Nodes that the iterator builds are freed.
    pub fn prune_by(self, terms: impl Iterator<Item = Expr>) -> Vec<u32> {
        self.prune_copy(terms, null_mut())
    }

    /// Those that it will keep if this table's filter is the AND of `terms`.
    pub fn would_keep(self, terms: impl Iterator<Item = Expr>) -> Vec<u32> {
        self.prune_copy(terms, self.fields().partition_qual)
    }

    fn prune_copy(
        self,
        terms: impl Iterator<Item = Expr>,
        own_bound: *mut pg_sys::List,
    ) -> Vec<u32> {
        assert!(!self.fields().part_scheme.is_null());
        // SAFETY: the function only reads the rel, so a shallow copy serves, and only numbers
        // leave.
        unsafe {
            memory::with_scratch(|| {
                let mut copy = *self.fields();
                copy.baserestrictinfo = List::from_iter(terms.map(Restriction::bare)).0;
                copy.partition_qual = own_bound;
                members(pg_sys::prune_append_rel_partitions(&mut copy)).collect()
            })
        }
    }
}
