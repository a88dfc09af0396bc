//! What Citus publishes about itself: a setting, its catalog tables and one SQL function.
//!
//! Nothing here links to Citus. Tables and columns are found by name, and whatever is missing or
//! of another type reads as "not known".

use std::cell::RefCell;
use std::ffi::CStr;
use std::ops::RangeInclusive;
use std::ptr::null_mut;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use hashbrown::HashMap;
use pgrx::pg_sys::{self, AttrNumber, Datum, InvalidOid, Oid};

use super::{Entry, Expr, List, Shape, unbound};

static IS_LOADED: AtomicBool = AtomicBool::new(false);

/// Citus must be preloaded, and ahead of any library with hooks, so it is there by now or never.
pub(super) fn detect() {
    // SAFETY: returns null for an unknown setting.
    let version = unsafe { pg_sys::GetConfigOption(c"citus.version".as_ptr(), true, false) };
    IS_LOADED.store(!version.is_null(), Relaxed);
}

#[inline]
pub fn is_loaded() -> bool {
    IS_LOADED.load(Relaxed)
}

/// Whether another node opened this connection to run tasks in. Citus tells by the same name.
pub fn runs_tasks() -> bool {
    // SAFETY: the setting is null or a string.
    unsafe {
        let name = pg_sys::application_name;
        !name.is_null() && CStr::from_ptr(name).to_bytes().starts_with(b"citus_internal")
    }
}

/// Whether it reads rows that Citus has computed and shipped, as for a repartition join.
pub fn is_intermediate_result(entry: Entry) -> bool {
    let name = is_loaded().then(|| entry.function_name()).flatten();
    name.is_some_and(|name| name.to_bytes().starts_with(b"read_intermediate_result"))
}

/// Answers about tables, kept until the next message about a change to any catalog.
///
/// A relation-cache callback would be more exact, but the server has room for ten, and Citus and
/// logical replication can take them all.
pub struct Memo<T>(RefCell<(u64, HashMap<Oid, T>)>);

impl<T: Clone> Memo<T> {
    pub fn new() -> Self {
        Self(RefCell::default())
    }

    pub fn get(&self, table: Oid, look_up: impl FnOnce() -> T) -> T {
        // SAFETY: both only read the backend's own state.
        let (messages, transaction) =
            unsafe { (unbound::SharedInvalidMessageCounter, pg_sys::GetTopTransactionIdIfAny()) };
        // A transaction's own changes reach it by no message.
        if transaction != pg_sys::InvalidTransactionId {
            return look_up();
        }
        if self.0.borrow().0 != messages {
            self.0.replace((messages, HashMap::new()));
        }
        let known = self.0.borrow().1.get(&table).cloned();
        known.unwrap_or_else(|| {
            let answer = look_up();
            let (stamp, answers) = &mut *self.0.borrow_mut();
            answers.extend((*stamp == messages).then(|| (table, answer.clone())));
            answer
        })
    }
}

/// How a table's rows are spread, from `pg_dist_partition`.
#[derive(Clone, Copy)]
pub enum Spread {
    /// By the hash of this column.
    Hash(AttrNumber),
    /// Every node has all rows.
    Reference,
    /// One shard has all rows.
    SingleShard,
    /// By the retired range and append methods.
    Other,
}

/// `None` unless Citus manages the table.
pub fn spread_of(table: Oid) -> Option<Spread> {
    thread_local!(static SPREADS: Memo<Option<Spread>> = Memo::new());
    let key = Key::table(c"pg_dist_partition_logical_relid_index", table);
    let spread = |row: &Row| {
        Some(match (row.letter(c"partmethod")?, row.letter(c"repmodel")?) {
            (b'h', _) => Spread::Hash(row.column_node(c"partkey")?),
            (b'n', b't') => Spread::Reference,
            (b'n', _) => Spread::SingleShard,
            _ => Spread::Other,
        })
    };
    SPREADS.with(|memo| memo.get(table, || select(c"pg_dist_partition", Some(key), spread).pop()))
}

pub fn manages(table: Oid) -> bool {
    is_loaded() && spread_of(table).is_some()
}

/// What a shard is called on its node, as Citus prints it.
pub fn shard_name(table: Oid, id: i64) -> String {
    let sql = "SELECT pg_catalog.shard_name($1::pg_catalog.regclass, $2)";
    let name = pgrx::Spi::connect(|client| {
        client.select(sql, Some(1), &[table.into(), id.into()])?.first().get_one::<String>()
    });
    name.ok().flatten().expect("a shard has a name")
}

/// A row of `pg_dist_shard`.
#[derive(Clone)]
pub struct Shard {
    pub id: i64,
    /// The distributed table.
    pub table: Oid,
    /// The hash values of its keys, if it has a key.
    pub hashes: Option<RangeInclusive<i32>>,
}

impl Shard {
    fn of(row: &Row) -> Option<Shard> {
        let limit = |column| row.text(column)?.parse().ok();
        Some(Shard {
            id: row.get(c"shardid", pg_sys::INT8OID)?.value() as i64,
            table: Oid::from(row.get(c"logicalrelid", pg_sys::REGCLASSOID)?.value() as u32),
            hashes: limit(c"shardminvalue").zip(limit(c"shardmaxvalue")).map(|(a, b)| a..=b),
        })
    }

    pub fn with_id(id: i64) -> Option<Shard> {
        let key = Key::shard(c"pg_dist_shard_shardid_index", id);
        select(c"pg_dist_shard", Some(key), Shard::of).pop()
    }

    pub fn all_of(table: Oid) -> Vec<Shard> {
        let key = Key::table(c"pg_dist_shard_logical_relid_index", table);
        select(c"pg_dist_shard", Some(key), Shard::of)
    }

    /// Whether this node holds a copy of it.
    pub fn is_placed_here(&self) -> bool {
        let group = |row: &Row| row.get(c"groupid", pg_sys::INT4OID);
        let key = Key::shard(c"pg_dist_placement_shardid_index", self.id);
        let here = select(c"pg_dist_local_group", None, group).pop();
        here.is_some_and(|here| select(c"pg_dist_placement", Some(key), group).contains(&here))
    }
}

/// Whether Citus would give some shard the name and schema that this table has.
pub fn is_named_as_shard(table: Oid) -> bool {
    // SAFETY: the function is called only if it exists, with the one argument that it takes.
    unsafe {
        let name = [c"pg_catalog", c"relation_is_a_known_shard"]
            .map(|part| Expr(pg_sys::makeString(pg_sys::pstrdup(part.as_ptr())).cast()));
        let function =
            pg_sys::LookupFuncName(List::from_iter(name).0, 1, &pg_sys::REGCLASSOID, true);
        function != InvalidOid
            && pg_sys::OidFunctionCall1Coll(function, InvalidOid, table.into()).value() != 0
    }
}

/// `column = value`, and the index that serves it.
struct Key {
    index: &'static CStr,
    column: &'static CStr,
    equality: u32,
    value: Datum,
}

impl Key {
    fn table(index: &'static CStr, table: Oid) -> Key {
        Key { index, column: c"logicalrelid", equality: pg_sys::F_OIDEQ, value: table.into() }
    }

    fn shard(index: &'static CStr, id: i64) -> Key {
        Key { index, column: c"shardid", equality: pg_sys::F_INT8EQ, value: id.into() }
    }
}

/// Reads a catalog as it is now, whatever the snapshot of the transaction.
fn select<T>(catalog: &CStr, key: Option<Key>, read: impl Fn(&Row) -> Option<T>) -> Vec<T> {
    const LOCK: i32 = pg_sys::AccessShareLock as i32;
    let mut found = Vec::new();
    // SAFETY: the scan is ended and the table closed here, or else by the abort after an error.
    // `read` sees each tuple while the scan holds it.
    unsafe {
        let find = |name: &CStr| {
            pg_sys::get_relname_relid(name.as_ptr(), pg_sys::PG_CATALOG_NAMESPACE.into())
        };
        let oid = find(catalog);
        let table = if oid == InvalidOid { null_mut() } else { pg_sys::try_table_open(oid, LOCK) };
        if table.is_null() {
            return found;
        }
        let mut test = pg_sys::ScanKeyData::default();
        let index = key.as_ref().map_or(InvalidOid, |key| {
            let column = pg_sys::get_attnum(oid, key.column.as_ptr());
            let strategy = pg_sys::BTEqualStrategyNumber as u16;
            pg_sys::ScanKeyInit(&mut test, column, strategy, key.equality.into(), key.value);
            find(key.index)
        });
        let (use_index, tests) = (index != InvalidOid, key.is_some().into());
        let scan =
            pg_sys::systable_beginscan(table, index, use_index, null_mut(), tests, &mut test);
        while let Some(tuple) = pg_sys::systable_getnext(scan).as_mut() {
            found.extend(read(&Row { tuple, layout: (*table).rd_att }));
        }
        pg_sys::systable_endscan(scan);
        pg_sys::table_close(table, LOCK);
    }
    found
}

struct Row {
    tuple: pg_sys::HeapTuple,
    layout: pg_sys::TupleDesc,
}

impl Row {
    fn get(&self, column: &CStr, data_type: Oid) -> Option<Datum> {
        // SAFETY: the tuple has this layout, and the column is read only if it exists.
        unsafe {
            let number = pg_sys::SPI_fnumber(self.layout, column.as_ptr());
            (number > 0 && pg_sys::SPI_gettypeid(self.layout, number) == data_type).then_some(())?;
            let mut is_null = false;
            let datum = pg_sys::SPI_getbinval(self.tuple, self.layout, number, &mut is_null);
            (!is_null).then_some(datum)
        }
    }

    fn letter(&self, column: &CStr) -> Option<u8> {
        self.get(column, pg_sys::CHAROID).map(|datum| datum.value() as u8)
    }

    fn c_string(&self, column: &CStr) -> Option<&CStr> {
        let datum = self.get(column, pg_sys::TEXTOID)?;
        // SAFETY: the datum is text, which is copied into the current context.
        Some(unsafe { CStr::from_ptr(pg_sys::text_to_cstring(datum.cast_mut_ptr())) })
    }

    fn text(&self, column: &CStr) -> Option<&str> {
        self.c_string(column)?.to_str().ok()
    }

    /// The number in a column reference that is stored as a node.
    fn column_node(&self, column: &CStr) -> Option<AttrNumber> {
        // SAFETY: Citus wrote the text with `nodeToString`, and reads it back in the same way.
        let node = unsafe { pg_sys::stringToNode(self.c_string(column)?.as_ptr()) };
        match (!node.is_null()).then(|| Expr(node.cast()).shape())? {
            Shape::Column { number, .. } => Some(number),
            _ => None,
        }
    }
}
