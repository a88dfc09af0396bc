//! `EXPLAIN (ORPRUNE)`, on the servers that let an extension add an option.

use std::ffi::{c_char, c_void};

use itertools::Itertools;
use once_cell::sync::OnceCell;
use pgrx::pg_sys::{self, ExplainState};
use serde_json::{Map, Value, json};

use super::guard::guard;
use super::names::to_server;
use super::{Source, memory};
use crate::report::Listener;

static PREVIOUS: OnceCell<pg_sys::explain_per_plan_hook_type> = OnceCell::new();

pub(super) fn register() {
    // SAFETY: the name is static, and no EXPLAIN is half-way through its hooks.
    PREVIOUS.get_or_init(|| unsafe {
        pg_sys::RegisterExtensionExplainOption(c"orprune".as_ptr(), Some(read_option));
        (&raw mut pg_sys::explain_per_plan_hook).replace(Some(after_plan))
    });
}

fn extension_id() -> i32 {
    // SAFETY: the name is static.
    unsafe { pg_sys::GetExplainExtensionId(c"pg_orprune".as_ptr()) }
}

/// Listens for as long as the memory of this EXPLAIN lasts, which an error ends too.
unsafe extern "C-unwind" fn read_option(
    state: *mut ExplainState,
    option: *mut pg_sys::DefElem,
    _parser: *mut pg_sys::ParseState,
) {
    unsafe extern "C-unwind" fn stop(listener: *mut c_void) {
        // SAFETY: it was written below, and this is called once.
        unsafe { listener.cast::<Listener>().drop_in_place() }
    }
    // SAFETY: the server passes its own structures, in the context of the EXPLAIN.
    guard(|| unsafe {
        let mut listener = std::ptr::null_mut();
        if pg_sys::defGetBoolean(option) {
            listener = pg_sys::palloc(size_of::<Listener>().max(1));
            memory::when_freed(listener, stop);
            listener.cast::<Listener>().write(Listener::new());
        }
        pg_sys::SetExplainExtensionState(state, extension_id(), listener);
    });
}

unsafe extern "C-unwind" fn after_plan(
    plan: *mut pg_sys::PlannedStmt,
    into: *mut pg_sys::IntoClause,
    state: *mut ExplainState,
    text: *const c_char,
    parameters: pg_sys::ParamListInfo,
    environment: *mut pg_sys::QueryEnvironment,
) {
    // SAFETY: passes the server's arguments on, from a frame that owns nothing. Our state is null
    // or the listener of `read_option`.
    unsafe {
        if let Some(previous) = PREVIOUS.wait() {
            previous(plan, into, state, text, parameters, environment);
        }
        guard(|| {
            let listener = pg_sys::GetExplainExtensionState(state, extension_id());
            let Some(listener) = listener.cast::<Listener>().as_ref() else { return };
            let document = (listener.take(Source(text)))
                .map_or(json!({"plan": {"cached": true}}), |heard| heard.document.to_json());
            match (*state).format {
                pg_sys::ExplainFormat::EXPLAIN_FORMAT_TEXT => write_lines(&document, state),
                _ => write_tree("Orprune", true, &document, state),
            }
        });
    }
}

/// A line for each object of the document, in the manner of `Buffers: shared hit=1`.
unsafe fn write_lines(document: &Value, state: *mut ExplainState) {
    let plain = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
    let line = |fields: &Map<_, _>| {
        fields.iter().map(|(name, value)| format!("{name}={}", plain(value))).join(" ")
    };
    // SAFETY: the caller passes the state of a running EXPLAIN.
    unsafe {
        pg_sys::ExplainIndentText(state);
        pg_sys::appendStringInfoString((*state).str_, c"Orprune:\n".as_ptr());
        (*state).indent += 1;
        for (name, part) in document.as_object().into_iter().flatten() {
            for item in part.as_array().map_or(std::slice::from_ref(part), Vec::as_slice) {
                let text = item.as_object().map_or_else(|| plain(item), line);
                pg_sys::ExplainPropertyText(to_server(name), to_server(&text), state);
            }
        }
        (*state).indent -= 1;
    }
}

/// The server quotes and escapes for JSON, YAML and XML. An element of an array has no label.
unsafe fn write_tree(name: &str, is_labelled: bool, value: &Value, state: *mut ExplainState) {
    let (name, none) = (to_server(name), std::ptr::null());
    let label = if is_labelled { name } else { none };
    // SAFETY: the caller passes the state of a running EXPLAIN.
    unsafe {
        match value {
            Value::Object(fields) => {
                pg_sys::ExplainOpenGroup(name, label, true, state);
                fields.iter().for_each(|(name, value)| write_tree(name, true, value, state));
                pg_sys::ExplainCloseGroup(name, label, true, state);
            }
            Value::Array(items) => {
                pg_sys::ExplainOpenGroup(name, label, false, state);
                items.iter().for_each(|item| write_tree("Item", false, item, state));
                pg_sys::ExplainCloseGroup(name, label, false, state);
            }
            Value::String(text) => pg_sys::ExplainPropertyText(name, to_server(text), state),
            Value::Bool(truth) => pg_sys::ExplainPropertyBool(name, *truth, state),
            Value::Number(number) => match number.as_i64() {
                Some(whole) => pg_sys::ExplainPropertyInteger(name, none, whole, state),
                None => {
                    let fraction = number.as_f64().unwrap_or_default();
                    pg_sys::ExplainPropertyFloat(name, none, fraction, 3, state)
                }
            },
            Value::Null => {}
        }
    }
}
