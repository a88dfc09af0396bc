//! Defining our settings, and reading the server's.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::ops::RangeInclusive;
use std::ptr::null;
use std::sync::atomic::{AtomicBool, AtomicI32, Ordering::Relaxed};

use once_cell::sync::OnceCell;
use pgrx::pg_sys::{self, AsPgCStr, GucContext, GucSource};

use super::compat;
use super::guard::guard;

/// A boolean setting that changes plans.
pub struct Switch {
    name: &'static CStr,
    description: &'static CStr,
    value: AtomicBool,
}

/// The server does not tell a hook whose it is, so each switch has a hook of its own, which finds
/// it here by number.
static SWITCHES: [OnceCell<&Switch>; ASSIGN_HOOKS.len()] = [const { OnceCell::new() }; _];
const ASSIGN_HOOKS: [unsafe extern "C-unwind" fn(bool, *mut c_void); 6] = [
    assign_switch::<0>,
    assign_switch::<1>,
    assign_switch::<2>,
    assign_switch::<3>,
    assign_switch::<4>,
    assign_switch::<5>,
];

impl Switch {
    pub const fn new(name: &'static CStr, description: &'static CStr, default: bool) -> Self {
        Self { name, description, value: AtomicBool::new(default) }
    }

    pub fn name(&self) -> &'static CStr {
        self.name
    }

    pub fn get(&self) -> bool {
        self.value.load(Relaxed)
    }

    pub fn define(&'static self) {
        let number = SWITCHES
            .iter()
            .position(|slot| slot.set(self).is_ok())
            .expect("each switch has a hook");
        self.define_with(None, Some(ASSIGN_HOOKS[number]), None);
    }

    fn define_with(
        &'static self,
        check: pg_sys::GucBoolCheckHook,
        assign: pg_sys::GucBoolAssignHook,
        show: pg_sys::GucShowHook,
    ) {
        // SAFETY: the strings and the storage are static, and an AtomicBool is laid out as a bool.
        unsafe {
            pg_sys::DefineCustomBoolVariable(
                self.name.as_ptr(),
                self.description.as_ptr(),
                null(),
                self.value.as_ptr(),
                self.get(),
                GucContext::PGC_USERSET,
                pg_sys::GUC_EXPLAIN as i32,
                check,
                assign,
                show,
            );
        }
    }
}

unsafe extern "C-unwind" fn assign_switch<const NUMBER: usize>(value: bool, _extra: *mut c_void) {
    if SWITCHES[NUMBER].get().is_some_and(|switch| switch.get() != value) {
        discard_plans();
    }
}

/// An integer setting that changes plans.
pub struct Limit {
    name: &'static CStr,
    description: &'static CStr,
    value: AtomicI32,
    range: RangeInclusive<i32>,
}

/// As for switches, each limit has a hook of its own.
static LIMITS: [OnceCell<&Limit>; LIMIT_HOOKS.len()] = [const { OnceCell::new() }; _];
const LIMIT_HOOKS: [unsafe extern "C-unwind" fn(c_int, *mut c_void); 2] =
    [assign_limit::<0>, assign_limit::<1>];

impl Limit {
    pub const fn new(
        name: &'static CStr,
        description: &'static CStr,
        default: i32,
        range: RangeInclusive<i32>,
    ) -> Self {
        Self { name, description, value: AtomicI32::new(default), range }
    }

    pub fn name(&self) -> &'static CStr {
        self.name
    }

    pub fn get(&self) -> i32 {
        self.value.load(Relaxed)
    }

    pub fn define(&'static self) {
        let number = LIMITS.iter().position(|slot| slot.set(self).is_ok());
        // SAFETY: the strings and the storage are static, and an AtomicI32 is laid out as an int.
        unsafe {
            pg_sys::DefineCustomIntVariable(
                self.name.as_ptr(),
                self.description.as_ptr(),
                null(),
                self.value.as_ptr(),
                self.get(),
                *self.range.start(),
                *self.range.end(),
                GucContext::PGC_USERSET,
                pg_sys::GUC_EXPLAIN as i32,
                None,
                Some(LIMIT_HOOKS[number.expect("each limit has a hook")]),
                None,
            );
        }
    }
}

unsafe extern "C-unwind" fn assign_limit<const NUMBER: usize>(value: c_int, _extra: *mut c_void) {
    if LIMITS[NUMBER].get().is_some_and(|limit| limit.get() != value) {
        discard_plans();
    }
}

/// A setting with a few named values, of which the first is the default. It changes no plan.
pub struct Choice {
    name: &'static CStr,
    description: &'static CStr,
    options: &'static [&'static CStr],
    value: AtomicI32,
}

impl Choice {
    pub const fn new(
        name: &'static CStr,
        description: &'static CStr,
        options: &'static [&'static CStr],
    ) -> Self {
        Self { name, description, options, value: AtomicI32::new(0) }
    }

    pub fn name(&self) -> &'static CStr {
        self.name
    }

    /// The position of its value among the options.
    pub fn get(&self) -> i32 {
        self.value.load(Relaxed)
    }

    pub fn define(&'static self) {
        let entry = |name, val| pg_sys::config_enum_entry { name, val, hidden: false };
        let options = self.options.iter().zip(0..).map(|(name, at)| entry(name.as_ptr(), at));
        let options = options.chain([entry(null(), 0)]).collect::<Vec<_>>().leak();
        // SAFETY: the strings, the options and the storage last as long as the process.
        unsafe {
            pg_sys::DefineCustomEnumVariable(
                self.name.as_ptr(),
                self.description.as_ptr(),
                null(),
                self.value.as_ptr(),
                0,
                options.as_ptr(),
                GucContext::PGC_USERSET,
                0,
                None,
                None,
                None,
            );
        }
    }
}

/// For an assign hook to call when a setting that changes plans gets a new value.
fn discard_plans() {
    // SAFETY: only marks cached plans as stale, which the server allows at any moment.
    guard(|| unsafe { pg_sys::ResetPlanCache() });
}

/// A second name for a switch, which overrides it while it is SET and cannot be stored.
///
/// It has storage of its own: two settings on one variable would break RESET and rollback.
pub struct Override {
    own: Switch,
    is_set: AtomicBool,
    fallback: &'static Switch,
}

static OVERRIDE: OnceCell<&Override> = OnceCell::new();

impl Override {
    pub const fn new(
        name: &'static CStr,
        description: &'static CStr,
        fallback: &'static Switch,
    ) -> Self {
        Self { own: Switch::new(name, description, true), is_set: AtomicBool::new(false), fallback }
    }

    pub fn name(&self) -> &'static CStr {
        self.own.name
    }

    pub fn get(&self) -> bool {
        if self.is_set.load(Relaxed) { self.own.get() } else { self.fallback.get() }
    }

    pub fn define(&'static self) {
        assert!(OVERRIDE.set(self).is_ok(), "there is one override");
        self.own.define_with(Some(check_override), Some(assign_override), Some(show_override));
    }
}

/// Refuses a stored value, and marks any but the default with an `extra`. The server keeps that
/// mark with the value through RESET, SET LOCAL and rollback.
unsafe extern "C-unwind" fn check_override(
    _value: *mut bool,
    extra: *mut *mut c_void,
    source: GucSource::Type,
) -> bool {
    // SAFETY: a check hook may set the message variables, and `extra` to memory from guc_malloc.
    guard(|| unsafe {
        match source {
            GucSource::PGC_S_DEFAULT => true,
            // ALTER SYSTEM checks a value as if from a file; ALTER DATABASE, ALTER ROLE and a
            // function's SET clause check it as a test.
            GucSource::PGC_S_FILE | GucSource::PGC_S_TEST => {
                let setting = OVERRIDE.wait();
                pg_sys::GUC_check_errcode(
                    pgrx::PgSqlErrorCode::ERRCODE_CANT_CHANGE_RUNTIME_PARAM as i32,
                );
                pg_sys::GUC_check_errmsg_string =
                    format!("parameter {:?} cannot be stored", setting.name()).as_pg_cstr();
                pg_sys::GUC_check_errdetail_string =
                    "The server rejects this name until pg_orprune is loaded, and would not start with it in a file."
                        .as_pg_cstr();
                pg_sys::GUC_check_errhint_string =
                    format!("Store {:?} instead.", setting.fallback.name).as_pg_cstr();
                false
            }
            _ => {
                *extra = compat::guc_malloc(1);
                !(*extra).is_null()
            }
        }
    })
}

unsafe extern "C-unwind" fn assign_override(value: bool, extra: *mut c_void) {
    let setting = OVERRIDE.wait();
    let before = setting.get();
    setting.is_set.store(!extra.is_null(), Relaxed);
    setting.own.value.store(value, Relaxed);
    if setting.get() != before {
        discard_plans();
    }
}

unsafe extern "C-unwind" fn show_override() -> *const c_char {
    if OVERRIDE.wait().get() { c"on" } else { c"off" }.as_ptr()
}

pub fn reserve_prefix(prefix: &CStr) {
    // SAFETY: the server copies the string.
    unsafe { pg_sys::MarkGUCPrefixReserved(prefix.as_ptr()) }
}

/// The value of any setting, whoever may see it.
pub fn show(name: &CStr) -> String {
    // SAFETY: raises for an unknown name. The string is copied at once.
    unsafe {
        let value = match name == OVERRIDE.wait().name() {
            true => show_override(),
            false => pg_sys::GetConfigOption(name.as_ptr(), false, false),
        };
        CStr::from_ptr(value).to_string_lossy().into_owned()
    }
}

/// The libraries in one of the preload settings.
pub fn libraries(setting: &CStr) -> Vec<String> {
    let mut names = std::ptr::null_mut();
    // SAFETY: splits a copy of the value into a list of strings, as the server does to load them.
    unsafe {
        pg_sys::SplitDirectoriesString(show(setting).as_pg_cstr(), b',' as c_char, &mut names);
        let cells = names
            .as_ref()
            .map_or(&[][..], |names| super::list::slice(names.elements, names.length));
        cells
            .iter()
            .map(|cell| CStr::from_ptr(cell.ptr_value.cast()).to_string_lossy().into_owned())
            .collect()
    }
}

pub fn partition_pruning() -> bool {
    // SAFETY: reads a setting.
    unsafe { pg_sys::enable_partition_pruning }
}

/// Whether the server consults the CHECK constraints of a table's children.
pub fn constraint_exclusion() -> bool {
    // SAFETY: reads a setting.
    unsafe {
        pg_sys::constraint_exclusion
            != pg_sys::ConstraintExclusionType::CONSTRAINT_EXCLUSION_OFF as i32
    }
}

pub fn index_scans() -> bool {
    // SAFETY: reads a setting.
    unsafe { pg_sys::enable_indexscan }
}
