//! Splitting arrays of keys among partitions, when a plan is run.

use itertools::Itertools;
use serde::{Deserialize, Serialize};

use crate::pg::{self, Locator, Oid, Value, catalog, check_for_interrupts, check_stack_depth};

/// Where a result goes: a parameter's number, or a column of an InitPlan. With several arrays,
/// the results for the later ones go to the numbers that follow.
pub type Output = u32;

#[derive(Default, Serialize, Deserialize)]
pub struct Recipe {
    /// The type of each array's elements. The arrays are in step: one position is one key.
    pub(super) element_types: Vec<Oid>,
    /// Whether evaluating the arrays can raise.
    pub can_raise: bool,
    /// The partitioned tables, the topmost first.
    pub(super) tables: Vec<Table>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Table {
    pub oid: Oid,
    /// How to find a key's partition. Empty if the arrays do not give this table's partition key,
    /// and each partition needs every key.
    pub key: Vec<KeyColumn>,
    /// Those that are in the plan, sorted by OID.
    pub partitions: Vec<Partition>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct KeyColumn {
    pub array: usize,
    pub function: Oid,
    pub collation: Oid,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Partition {
    pub oid: Oid,
    pub slices: Output,
    pub witness: Option<Output>,
    /// Its place in `tables`, if it has partitions.
    pub table: Option<usize>,
}

impl Recipe {
    fn partitions(&self) -> impl Iterator<Item = &Partition> {
        self.tables.iter().flat_map(|table| &table.partitions)
    }

    /// Every output with its type. One that [`Recipe::run`] does not set is NULL.
    pub fn outputs(&self) -> impl Iterator<Item = (Output, Oid)> {
        self.element_types.iter().zip(0..).flat_map(|(&element, offset)| {
            let array = catalog::data_type(element).array.expect("checked while planning");
            self.partitions().flat_map(move |partition| {
                let witness = partition.witness.map(|witness| (witness + offset, element));
                [(partition.slices + offset, array)].into_iter().chain(witness)
            })
        })
    }

    pub fn run(&self, arrays: &[Option<Value>], mut emit: impl FnMut(Output, Value)) {
        if self.tables.is_empty() {
            return;
        }
        let columns = arrays
            .iter()
            .map(|array| array.iter().flat_map(|array| array.elements()).collect_vec())
            .collect_vec();
        let count = columns.iter().map(Vec::len).min().unwrap_or(0);
        // The operators are strict, so a key with a NULL in it matches nothing.
        let keys = (0..count)
            .filter(|&key| columns.iter().all(|column| column[key].is_some()))
            .collect_vec();
        let mut run = Run { recipe: self, columns, emit: &mut emit };

        let empty = run.slices(&[]);
        self.partitions()
            .for_each(|partition| run.emit_from(partition.slices, empty.iter().copied()));
        run.split(&self.tables[0], &keys);
    }
}

struct Run<'a, Emit> {
    recipe: &'a Recipe,
    columns: Vec<Vec<Option<Value>>>,
    emit: &'a mut Emit,
}

impl<Emit: FnMut(Output, Value)> Run<'_, Emit> {
    fn value(&self, column: usize, key: usize) -> Value {
        self.columns[column][key].expect("keys with NULLs were dropped")
    }

    fn slices(&self, keys: &[usize]) -> Vec<Value> {
        let slice = |(column, &element): (usize, &Oid)| {
            Value::array(element, keys.iter().map(|&key| self.value(column, key)))
                .expect("checked while planning")
        };
        self.recipe.element_types.iter().enumerate().map(slice).collect()
    }

    fn emit_from(&mut self, first: Output, values: impl Iterator<Item = Value>) {
        (first..).zip(values).for_each(|(output, value)| (self.emit)(output, value));
    }

    fn split(&mut self, table: &Table, keys: &[usize]) {
        check_stack_depth();
        if keys.is_empty() {
            return;
        }
        if table.key.is_empty() {
            let slices = self.slices(keys);
            return table
                .partitions
                .iter()
                .for_each(|partition| self.give(partition, keys, &slices));
        }
        // Partitions go by OID: one may have been attached since the plan was checked.
        let placed = pg::Table::open_locked(table.oid).with_current_bounds(|bounds| {
            let mut locator = Locator::new(
                bounds,
                table.key.iter().map(|column| (column.function, column.collation)),
            );
            let place = |&key: &usize| {
                check_for_interrupts();
                let at =
                    locator.locate(table.key.iter().map(|column| self.value(column.array, key)))?;
                Some((bounds.tables()[at as usize].to_u32(), key))
            };
            keys.iter().filter_map(place).collect_vec()
        });
        let mut placed = placed.unwrap_or_default();
        radsort::sort_by_key(&mut placed, |key| key.0);
        for group in placed.chunk_by(|one, other| one.0 == other.0) {
            if let Ok(at) = table
                .partitions
                .binary_search_by_key(&group[0].0, |partition| partition.oid.to_u32())
            {
                let keys = group.iter().map(|key| key.1).collect_vec();
                self.give(&table.partitions[at], &keys, &self.slices(&keys));
            }
        }
    }

    fn give(&mut self, partition: &Partition, keys: &[usize], slices: &[Value]) {
        self.emit_from(partition.slices, slices.iter().copied());
        if let Some(witness) = partition.witness {
            for column in 0..self.columns.len() {
                let value = self.value(column, keys[0]);
                (self.emit)(witness + column as Output, value);
            }
        }
        if let Some(table) = partition.table {
            self.split(&self.recipe.tables[table], keys);
        }
    }
}
