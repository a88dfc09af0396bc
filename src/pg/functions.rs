//! The entry points of the reports, which `src/report/functions.sql` declares.
//!
//! They take their arguments undecoded, so that text may be in any encoding, and work under
//! [`guard`], so that an error in the caller's statement reaches the client whole.

use std::ptr::null_mut;

use itertools::Itertools;
use pgrx::pg_sys::{self, Datum, FunctionCallInfo};
use pgrx::{PgSqlErrorCode, pg_getarg_datum};

use super::guard::guard;
use super::{Statement, Value, catalog, memory, names, refuse};
use crate::report;

/// Exports a function of the version 1 calling convention, whose body runs under [`guard`].
macro_rules! function {
    ($name:ident, $info:ident, $body:expr) => {
        #[unsafe(no_mangle)]
        extern "C" fn $info() -> &'static pg_sys::Pg_finfo_record {
            &pg_sys::Pg_finfo_record { api_version: 1 }
        }

        #[unsafe(no_mangle)]
        extern "C-unwind" fn $name(call: FunctionCallInfo) -> Datum {
            guard(|| $body(call))
        }
    };
}

function!(orprune_explain, pg_finfo_orprune_explain, |call| {
    let document = names::to_server(&with_statement(call, report::explain).to_string());
    // SAFETY: the input function of jsonb takes a C string.
    unsafe {
        pg_sys::OidInputFunctionCall(pg_sys::F_JSONB_IN.into(), document, pg_sys::JSONBOID, -1)
    }
});

function!(orprune_conjunct_stats, pg_finfo_orprune_conjunct_stats, |call| {
    // SAFETY: the third argument is a boolean.
    let with_block_ranges = unsafe { pg_getarg_datum(call, 2) }.is_some_and(|it| it.value() != 0);
    return_rows(call, with_statement(call, |it| report::conjunct_stats(it, with_block_ranges)))
});

function!(orprune_shard_arms, pg_finfo_orprune_shard_arms, |call| {
    return_rows(call, with_statement(call, report::shard_arms))
});

/// Hands a set-returning function's whole result to the server.
fn return_rows(call: FunctionCallInfo, rows: Vec<report::Row>) -> Datum {
    // SAFETY: the first call checks the caller and fills in its result. Each row has every column.
    unsafe {
        pg_sys::InitMaterializedSRF(call, 0);
        let result = &*(*call).resultinfo.cast::<pg_sys::ReturnSetInfo>();
        let columns = pg_sys::TupleDescGetAttInMetadata(result.setDesc);
        for row in rows {
            assert_eq!(row.len(), (*result.setDesc).natts as usize);
            let texts = row.iter().map(|text| text.as_deref().map_or(null_mut(), names::to_server));
            let tuple = pg_sys::BuildTupleFromCStrings(columns, texts.collect_vec().as_mut_ptr());
            pg_sys::tuplestore_puttuple(result.setResult, tuple);
            pg_sys::heap_freetuple(tuple);
        }
    }
    Datum::null()
}

/// Gives `work` the statement in the first two arguments, and frees all that the server allocates
/// for it. The result must hold no views.
fn with_statement<R>(call: FunctionCallInfo, work: impl FnOnce(&Statement) -> R) -> R {
    // SAFETY: the arguments are a text and a text[]. After an error the context goes with its
    // parent.
    unsafe {
        let Some(query) = pg_getarg_datum(call, 0) else {
            let code = PgSqlErrorCode::ERRCODE_NULL_VALUE_NOT_ALLOWED;
            refuse(code, "query must not be null", "", "Pass the text of one statement.")
        };
        let context = memory::new_context(c"orprune report");
        let result = memory::in_context(context, || {
            let string = |text: Datum| pg_sys::text_to_cstring(text.cast_mut_ptr());
            let values = pg_getarg_datum(call, 1).map(|array| {
                let texts = Value::new(array, catalog::data_type(pg_sys::TEXTARRAYOID)).elements();
                texts.map(|text| text.map_or(null_mut(), |text| string(text.datum))).collect_vec()
            });
            let statement = Statement::parse(string(query), values.as_deref());
            report::warn_unless_preloaded();
            work(&statement)
        });
        pg_sys::MemoryContextDelete(context);
        result
    }
}
