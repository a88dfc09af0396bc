//! Facts about operators and types.
//!
//! A batch asks about the same few operators thousands of times, so the answers are remembered
//! until the server announces a change to the catalogs they came from.

use std::cell::RefCell;
use std::ffi::CStr;

use hashbrown::HashMap;
use pgrx::pg_sys::{self, InvalidOid, Oid, SysCacheIdentifier};

use super::unbound;

#[derive(Clone, Copy)]
pub struct Operator {
    pub(super) function: Oid,
    pub commutator: Option<Oid>,
    pub left_type: Oid,
    pub right_type: Oid,
    pub strict: bool,
    pub immutable: bool,
    pub volatile: bool,
    pub leakproof: bool,
    /// It is leakproof, or a built-in comparison, which an index applies in any order it likes.
    pub cannot_raise: bool,
    /// It is `/` or `%`.
    pub divides: bool,
}

#[derive(Clone, Copy)]
pub struct Type {
    pub oid: Oid,
    pub(super) length: i16,
    pub(super) by_value: bool,
    pub(super) align: std::ffi::c_char,
    pub(super) collation: Oid,
    pub array: Option<Oid>,
}

#[derive(Default)]
struct Memo {
    operators: HashMap<Oid, Operator>,
    types: HashMap<Oid, Type>,
}

thread_local!(static MEMO: RefCell<Memo> = RefCell::default());

pub(super) fn watch_for_changes() {
    unsafe extern "C-unwind" fn forget(_: pg_sys::Datum, _: i32, _: u32) {
        MEMO.take();
    }
    for cache in
        [SysCacheIdentifier::OPEROID, SysCacheIdentifier::PROCOID, SysCacheIdentifier::TYPEOID]
    {
        // SAFETY: the callback is a plain function, and the memo is never borrowed across a call
        // into the server.
        unsafe { pg_sys::CacheRegisterSyscacheCallback(cache as i32, Some(forget), 0.into()) }
    }
}

fn remembered<T: Copy>(
    table: impl Fn(&mut Memo) -> &mut HashMap<Oid, T>,
    oid: Oid,
    look_up: impl FnOnce() -> T,
) -> T {
    MEMO.with_borrow_mut(|memo| table(memo).get(&oid).copied()).unwrap_or_else(|| {
        let facts = look_up();
        MEMO.with_borrow_mut(|memo| table(memo).insert(oid, facts));
        facts
    })
}

fn valid(oid: Oid) -> Option<Oid> {
    (oid != InvalidOid).then_some(oid)
}

pub fn operator(oid: Oid) -> Operator {
    // SAFETY: catalog look-ups by OID, which raise if it is unknown.
    let look_up = || unsafe {
        let (mut left_type, mut right_type) = (InvalidOid, InvalidOid);
        pg_sys::op_input_types(oid, &mut left_type, &mut right_type);
        let function = pg_sys::get_opcode(oid);
        let volatility = pg_sys::func_volatile(function) as u8;
        let immutable = volatility == pg_sys::PROVOLATILE_IMMUTABLE;
        Operator {
            function,
            leakproof: is_leakproof(function),
            commutator: valid(pg_sys::get_commutator(oid)),
            divides: pg_sys::get_op_rettype(oid) != pg_sys::BOOLOID
                && [c"/", c"%"].contains(&CStr::from_ptr(pg_sys::get_opname(oid))),
            left_type,
            right_type,
            strict: pg_sys::func_strict(function),
            immutable,
            volatile: volatility == pg_sys::PROVOLATILE_VOLATILE,
            cannot_raise: is_leakproof(function)
                || (immutable
                    && oid.to_u32() < pg_sys::FirstNormalObjectId
                    && (pg_sys::op_mergejoinable(oid, left_type)
                        || BtreeFamily::default_for(left_type)
                            .is_some_and(|it| it.test(oid).is_some()))),
        }
    };
    remembered(|memo| &mut memo.operators, oid, look_up)
}

pub fn data_type(oid: Oid) -> Type {
    // SAFETY: catalog look-ups by OID, which raise if it is unknown.
    let look_up = || unsafe {
        let (mut length, mut by_value, mut align) = (0, false, 0);
        pg_sys::get_typlenbyvalalign(oid, &mut length, &mut by_value, &mut align);
        Type {
            oid,
            length,
            by_value,
            align,
            collation: pg_sys::get_typcollation(oid),
            array: valid(pg_sys::get_array_type(oid)),
        }
    };
    remembered(|memo| &mut memo.types, oid, look_up)
}

/// The type of an array's elements, also through a domain.
pub fn element_type(array: Oid) -> Option<Oid> {
    // SAFETY: a catalog look-up by OID.
    valid(unsafe { pg_sys::get_base_element_type(array) })
}

pub fn negator(operator: Oid) -> Option<Oid> {
    // SAFETY: a catalog look-up by OID.
    valid(unsafe { pg_sys::get_negator(operator) })
}

/// Whether values that are equal under this collation, if it is one, have the same bytes.
pub(super) fn is_deterministic(collation: Oid) -> bool {
    // SAFETY: a catalog look-up by OID.
    collation == InvalidOid || unsafe { pg_sys::get_collation_isdeterministic(collation) }
}

pub fn is_leakproof(function: Oid) -> bool {
    // SAFETY: a catalog look-up by OID.
    unsafe { pg_sys::get_func_leakproof(function) }
}

/// What an operator of a B-tree family tests.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Test {
    Less,
    AtMost,
    Equal,
    AtLeast,
    Greater,
}

/// A family of operators that agree on an order.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct BtreeFamily(pub(super) Oid);

impl BtreeFamily {
    pub fn default_for(data_type: Oid) -> Option<Self> {
        // SAFETY: type cache entries live as long as the backend.
        let entry = unsafe {
            &*pg_sys::lookup_type_cache(data_type, pg_sys::TYPECACHE_BTREE_OPFAMILY as i32)
        };
        valid(entry.btree_opf).map(Self)
    }

    pub fn test(self, operator: Oid) -> Option<Test> {
        // SAFETY: a catalog look-up by OID.
        match unsafe { pg_sys::get_op_opfamily_strategy(operator, self.0) } as u32 {
            pg_sys::BTLessStrategyNumber => Some(Test::Less),
            pg_sys::BTLessEqualStrategyNumber => Some(Test::AtMost),
            pg_sys::BTEqualStrategyNumber => Some(Test::Equal),
            pg_sys::BTGreaterEqualStrategyNumber => Some(Test::AtLeast),
            pg_sys::BTGreaterStrategyNumber => Some(Test::Greater),
            _ => None,
        }
    }

    /// The operator that makes a test on two values of one type.
    pub fn operator(self, test: Test, data_type: Oid) -> Option<Oid> {
        // SAFETY: a catalog look-up by OID. The tests are in the order of their strategy numbers.
        valid(unsafe { pg_sys::get_opfamily_member(self.0, data_type, data_type, test as i16 + 1) })
    }

    /// The operator that makes the test of `operator` on a left operand of another type.
    pub fn for_left_type(self, operator: Oid, left: Oid) -> Option<Oid> {
        let right = self::operator(operator).right_type;
        // SAFETY: catalog look-ups by OID. There is no member for strategy 0.
        valid(unsafe {
            pg_sys::get_opfamily_member(
                self.0,
                left,
                right,
                pg_sys::get_op_opfamily_strategy(operator, self.0) as i16,
            )
        })
    }

    /// The three-way comparison of two types, unless it depends on a setting.
    pub fn comparison(self, left: Oid, right: Oid) -> Option<Oid> {
        // SAFETY: catalog look-ups by OID.
        unsafe {
            valid(pg_sys::get_opfamily_proc(self.0, left, right, unbound::BTORDER_PROC)).filter(
                |&function| pg_sys::func_volatile(function) as u8 == pg_sys::PROVOLATILE_IMMUTABLE,
            )
        }
    }
}

/// The function that hashes the right operand of `operator`, if that is the family's equality.
pub(super) fn hash_function(family: Oid, operator: Oid, kind: i16) -> Option<Oid> {
    let operand = self::operator(operator).right_type;
    // SAFETY: catalog look-ups by OID.
    unsafe {
        pg_sys::op_in_opfamily(operator, family)
            .then(|| pg_sys::get_opfamily_proc(family, operand, operand, kind))
            .and_then(valid)
    }
}

pub fn database_name() -> String {
    // SAFETY: the database that we are connected to exists.
    unsafe { CStr::from_ptr(pg_sys::get_database_name(pg_sys::MyDatabaseId)) }
        .to_string_lossy()
        .into_owned()
}
