//! Running a `KeyProbe`: one descent of a B-tree for each distinct key, in key order.
//!
//! Keys that agree on the indexed columns form a *group* and share a descent, so that a row comes
//! back once however many keys it matches. Columns that the index lacks are compared on the row.

use std::cmp::Ordering;
use std::ptr::null_mut;

use pgrx::pg_sys::{self, NodeTag, Oid, TupleTableSlot};

use super::guard::guard;
use super::memory::{in_context, palloc, palloc_slice};
use super::private::{self, Methods};
use super::probe_plan::{self, NAME, Search, read_test};
use super::{
    Call, Expr, Function, List, Shape, Value, catalog, check_for_interrupts, compat, unbound,
};

/// Everything in it belongs to the query's memory context, so an error leaves nothing behind.
#[derive(Clone, Copy)]
#[repr(C)]
struct Probe {
    node: pg_sys::CustomScanState,
    /// Set up when the first row is asked for.
    cursor: Option<Cursor>,
}

#[derive(Clone, Copy)]
struct Cursor {
    index: pg_sys::Relation,
    /// Null before the first group, and after the last unless the probe is run repeatedly.
    scan: pg_sys::IndexScanDesc,
    was_rescanned: bool,
    /// One for each test. The first `indexed` are given to the index.
    tests: *mut [pg_sys::ScanKeyData],
    /// The table's column for each test.
    columns: &'static [pg_sys::AttrNumber],
    indexed: usize,
    /// The keys end to end, sorted, each with a value for each test.
    keys: &'static [pg_sys::Datum],
    /// Where each group starts in `keys`, and where the last one ends.
    groups: &'static [usize],
    /// The group being scanned: -1 before the first, and their number after the last.
    position: isize,
}

static EXECUTOR: Methods<pg_sys::CustomExecMethods> = Methods(pg_sys::CustomExecMethods {
    CustomName: NAME.as_ptr(),
    BeginCustomScan: Some(begin),
    ExecCustomScan: Some(execute),
    EndCustomScan: Some(end),
    ReScanCustomScan: Some(rescan),
    ExplainCustomScan: Some(probe_plan::explain),
    // SAFETY: the other callbacks are optional, and zero is `None`.
    ..unsafe { std::mem::zeroed() }
});

pub(super) unsafe extern "C-unwind" fn create(_plan: *mut pg_sys::CustomScan) -> *mut pg_sys::Node {
    let mut node = pg_sys::CustomScanState { methods: &EXECUTOR.0, ..Default::default() };
    node.ss.ps.type_ = NodeTag::T_CustomScanState;
    compat::expect_heap_rows(&mut node);
    guard(|| palloc(Probe { node, cursor: None }).cast())
}

unsafe extern "C-unwind" fn begin(
    node: *mut pg_sys::CustomScanState,
    state: *mut pg_sys::EState,
    _flags: i32,
) {
    // SAFETY: the server has opened the table and initialised the node.
    guard(|| unsafe {
        let scan = &raw mut (*node).ss;
        let table = (*scan).ss_currentRelation;
        let slot_kind = pg_sys::table_slot_callbacks(table);
        // The expressions were compiled for the kind of slot that the node had.
        if (*(*scan).ss_ScanTupleSlot).tts_ops != slot_kind {
            pg_sys::ExecInitScanTupleSlot(state, scan, (*table).rd_att, slot_kind);
            pg_sys::ExecAssignScanProjectionInfo(scan);
            (*scan).ps.qual = pg_sys::ExecInitQual((*(*scan).ps.plan).qual, scan.cast());
        }
    })
}

/// Not guarded: the filter and the projection run the user's code, and may run other plans.
unsafe extern "C-unwind" fn execute(node: *mut pg_sys::CustomScanState) -> *mut TupleTableSlot {
    // SAFETY: this frame owns nothing.
    unsafe { unbound::ExecScan(node.cast(), Some(next_row), Some(recheck)) }
}

unsafe extern "C-unwind" fn next_row(scan: *mut pg_sys::ScanState) -> *mut TupleTableSlot {
    // SAFETY: the node is a `Probe`, and the slot is of its table's kind.
    guard(|| unsafe {
        let (slot, direction) = ((*scan).ss_ScanTupleSlot, (*(*scan).ps.state).es_direction);
        let cursor = Cursor::of(scan);
        loop {
            if let Some(group) = cursor.group() {
                while pg_sys::index_getnext_slot(cursor.scan, direction, slot) {
                    if cursor.matches(scan, slot, group, cursor.indexed) {
                        return slot;
                    }
                }
            }
            let last = cursor.groups.len() as isize - 1;
            cursor.position = (cursor.position + direction as isize).clamp(-1, last);
            let Some(group) = cursor.group() else {
                let slot = pg_sys::ExecClearTuple(slot);
                // A B-tree scan holds tens of kilobytes, which the next partition's can reuse.
                if !cursor.was_rescanned {
                    cursor.end_scan();
                }
                return slot;
            };
            if cursor.scan.is_null() {
                cursor.begin_scan(scan);
            }
            check_for_interrupts();
            for (test, &value) in (*cursor.tests).iter_mut().zip(group) {
                test.sk_argument = value;
            }
            pg_sys::index_rescan(
                cursor.scan,
                cursor.tests.cast(),
                cursor.indexed as i32,
                null_mut(),
                0,
            );
        }
    })
}

/// Whether a row that another transaction has just updated still has one of the keys.
unsafe extern "C-unwind" fn recheck(
    scan: *mut pg_sys::ScanState,
    slot: *mut TupleTableSlot,
) -> bool {
    // SAFETY: the node is a `Probe`, and the slot holds a row of its table.
    guard(|| unsafe {
        let cursor = Cursor::of(scan);
        cursor.matches(scan, slot, cursor.keys, 0)
    })
}

/// The keys are constants and parameters of the statement, so they are the same on a rescan.
unsafe extern "C-unwind" fn rescan(node: *mut pg_sys::CustomScanState) {
    // SAFETY: the node is a `Probe`.
    guard(|| unsafe {
        if let Some(cursor) = &mut (*node.cast::<Probe>()).cursor {
            (cursor.position, cursor.was_rescanned) = (-1, true);
        }
        pg_sys::ExecScanReScan(node.cast());
    })
}

unsafe extern "C-unwind" fn end(node: *mut pg_sys::CustomScanState) {
    // SAFETY: the node is a `Probe`, and a cursor has an open index.
    guard(|| unsafe {
        if let Some(mut cursor) = (*node.cast::<Probe>()).cursor.take() {
            cursor.end_scan();
            pg_sys::index_close(cursor.index, pg_sys::NoLock as i32);
        }
    })
}

impl Cursor {
    #[inline]
    unsafe fn of<'a>(scan: *mut pg_sys::ScanState) -> &'a mut Cursor {
        // SAFETY: the caller passes a `Probe`.
        unsafe {
            let memory = (*(*scan).ps.state).es_query_cxt;
            (*scan.cast::<Probe>())
                .cursor
                .get_or_insert_with(|| in_context(memory, || Cursor::open(scan)))
        }
    }

    unsafe fn open(scan: *mut pg_sys::ScanState) -> Cursor {
        // SAFETY: the caller passes a `Probe`, in the query's memory context. The index is locked
        // as the server locks those of its own scans.
        unsafe {
            let plan = &*(*scan).ps.plan.cast::<pg_sys::CustomScan>();
            let state = (*scan).ps.state;
            let search: Search = private::read(plan.custom_private);
            let entry = pg_sys::exec_rt_fetch(plan.scan.scanrelid, state);
            let index = pg_sys::index_open(search.index, (*entry).rellockmode);
            let calls: Vec<_> = List::new(plan.custom_exprs).iter().map(read_test).collect();

            let tests = palloc_slice(
                (1..).zip(&calls).map(|(position, (call, _))| {
                    let facts = catalog::operator(call.operator);
                    let mut test = pg_sys::ScanKeyData::default();
                    let strategy = pg_sys::BTEqualStrategyNumber as u16;
                    let (subtype, function) = (facts.right_type, facts.function);
                    pg_sys::ScanKeyEntryInitialize(
                        &mut test,
                        0,
                        position,
                        strategy,
                        subtype,
                        call.collation,
                        function,
                        0.into(),
                    );
                    test
                }),
                calls.len(),
            );
            let column = |test: &(Call, bool)| test.0.left.column().expect("it tests a column").1;
            let operands =
                calls.iter().map(|&(call, is_array)| (evaluate(call.right, scan.cast()), is_array));
            let orderings = search
                .orderings
                .iter()
                .zip(&calls)
                .map(|(&function, call)| (function, call.0.collation));
            let (keys, groups) = sorted_keys(operands, orderings);
            let indexed = search.orderings.len();
            Cursor {
                index,
                scan: null_mut(),
                was_rescanned: false,
                tests,
                columns: &*palloc_slice(calls.iter().map(column), calls.len()),
                indexed,
                keys: &*palloc_slice(keys.iter().map(|value| value.datum), keys.len()),
                groups: &*palloc_slice(groups.iter().copied(), groups.len()),
                position: -1,
            }
        }
    }

    unsafe fn begin_scan(&mut self, node: *mut pg_sys::ScanState) {
        // SAFETY: the caller passes the cursor's node, whose table and index are open.
        unsafe {
            let (table, state) = ((*node).ss_currentRelation, &*(*node).ps.state);
            let begin = || {
                compat::index_beginscan(table, self.index, state.es_snapshot, self.indexed as i32)
            };
            self.scan = in_context(state.es_query_cxt, begin);
        }
    }

    fn end_scan(&mut self) {
        let scan = std::mem::replace(&mut self.scan, null_mut());
        if !scan.is_null() {
            // SAFETY: the scan is open, and is not used again.
            unsafe { pg_sys::index_endscan(scan) }
        }
    }

    #[inline]
    fn group(&self) -> Option<&'static [pg_sys::Datum]> {
        let at = usize::try_from(self.position).ok()?;
        Some(&self.keys[self.groups[at]..*self.groups.get(at + 1)?])
    }

    /// Whether the row passes the tests from `first` on, for one of `keys`.
    #[inline]
    unsafe fn matches(
        &self,
        scan: *mut pg_sys::ScanState,
        slot: *mut TupleTableSlot,
        keys: &[pg_sys::Datum],
        first: usize,
    ) -> bool {
        let width = self.columns.len();
        if first == width {
            return true;
        }
        check_for_interrupts();
        // SAFETY: each test's function takes the column's value and the key's, neither NULL. What
        // it allocates goes to the context that is reset for each row.
        unsafe {
            let passes = |test: usize, key: &[pg_sys::Datum]| {
                let (mut is_null, scan_key) = (false, &mut (*self.tests)[test]);
                let value = pg_sys::slot_getattr(slot, self.columns[test].into(), &mut is_null);
                !is_null
                    && pg_sys::FunctionCall2Coll(
                        &mut scan_key.sk_func,
                        scan_key.sk_collation,
                        value,
                        key[test],
                    )
                    .value()
                        != 0
            };
            let memory = (*(*scan).ps.ps_ExprContext).ecxt_per_tuple_memory;
            pg_sys::MemoryContextReset(memory);
            in_context(memory, || {
                keys.chunks(width).any(|key| (first..width).all(|test| passes(test, key)))
            })
        }
    }
}

/// The value of a constant, a parameter or an array of them, in the current memory context.
unsafe fn evaluate(expr: Expr, node: *mut pg_sys::PlanState) -> Option<Value> {
    match expr.shape() {
        Shape::Constant(value) => value,
        // SAFETY: the caller passes the node that the expression belongs to.
        _ => unsafe {
            Value::of(expr, pg_sys::ExecInitExpr(expr.0.cast(), node), (*node).ps_ExprContext)
        },
    }
}

/// Zips the operands into keys, drops those with a NULL, sorts the rest and finds the groups.
fn sorted_keys(
    operands: impl Iterator<Item = (Option<Value>, bool)>,
    orderings: impl Iterator<Item = (Oid, Oid)>,
) -> (Vec<Value>, Vec<usize>) {
    let columns: Vec<(Vec<Option<Value>>, bool)> = operands
        .map(|(value, is_array)| match is_array {
            true => (value.into_iter().flat_map(Value::elements).collect(), true),
            false => (vec![value], false),
        })
        .collect();
    let count =
        columns.iter().filter(|column| column.1).map(|column| column.0.len()).min().unwrap_or(0);
    let value =
        |column: usize, key: usize| columns[column].0[if columns[column].1 { key } else { 0 }];

    let orderings: Vec<_> = orderings
        .enumerate()
        .filter(|(column, _)| columns[*column].1 && count > 1)
        .map(|(column, (function, collation))| (column, Function::new(function), collation))
        .collect();
    let compare = |&one: &usize, &other: &usize| {
        check_for_interrupts();
        let by_column = orderings.iter().map(|&(column, function, collation)| {
            let (Some(one), Some(other)) = (value(column, one), value(column, other)) else {
                unreachable!("dropped")
            };
            function.compare(collation, one, other)
        });
        by_column.into_iter().find(|order| order.is_ne()).unwrap_or(Ordering::Equal)
    };
    let mut order: Vec<usize> = (0..count)
        .filter(|&key| (0..columns.len()).all(|column| value(column, key).is_some()))
        .collect();
    order.sort_unstable_by(compare);

    let (mut keys, mut groups) = (Vec::with_capacity(order.len() * columns.len()), vec![0]);
    for group in order.chunk_by(|one, other| compare(one, other).is_eq()) {
        keys.extend(
            group
                .iter()
                .flat_map(|&key| (0..columns.len()).filter_map(move |column| value(column, key))),
        );
        groups.push(keys.len());
    }
    (keys, groups)
}
