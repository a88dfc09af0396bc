//! How the library is installed: `orprune.status()`, and the advice that CREATE EXTENSION gives.

use std::ffi::CStr;
use std::path::Path;

use itertools::Itertools;
use pgrx::pg_sys::panic::ErrorReport;
use pgrx::prelude::*;
use pgrx::spi::{quote_identifier, quote_literal};

use crate::pg::guc;
use crate::settings;

const SESSION_PRELOAD: &CStr = c"session_preload_libraries";

/// The setting that loads the library into every new connection, if there is one.
fn preloaded_by() -> Option<&'static CStr> {
    let is_ours = |library: &String| {
        Path::new(library).file_stem().is_some_and(|name| name == env!("CARGO_PKG_NAME"))
    };
    [c"shared_preload_libraries", SESSION_PRELOAD, c"local_preload_libraries"]
        .into_iter()
        .find(|setting| guc::libraries(setting).iter().any(is_ours))
}

/// Warns, with the statement that mends it, if other connections do not prune.
#[pg_extern(
    volatile,
    parallel_restricted,
    sql = r#"
-- The server hides NOTICE while it runs this script, and a warning needs a function to raise it.
CREATE FUNCTION warn_unless_preloaded() RETURNS void LANGUAGE c AS 'MODULE_PATHNAME', '@FUNCTION_NAME@';
SELECT warn_unless_preloaded();
DROP FUNCTION warn_unless_preloaded();
"#
)]
pub fn warn_unless_preloaded() {
    if preloaded_by().is_some() {
        return;
    }
    let libraries =
        guc::libraries(SESSION_PRELOAD).into_iter().chain([env!("CARGO_PKG_NAME").to_owned()]);
    let statement = format!(
        "ALTER DATABASE {} SET session_preload_libraries = {};",
        quote_identifier(crate::pg::catalog::database_name()),
        libraries.map(quote_literal).join(", ")
    );
    ErrorReport::new(PgSqlErrorCode::ERRCODE_WARNING, "pg_orprune is not preloaded", pgrx::function_name!())
        .set_detail("It works in this connection, but other connections do not prune. The hint makes it permanent.")
        .set_hint(statement)
        .report(PgLogLevel::WARNING);
}

#[pg_extern(stable, parallel_restricted)]
fn status() -> TableIterator<'static, (name!(name, String), name!(value, String))> {
    let loaded_by = preloaded_by().unwrap_or(c"LOAD").to_string_lossy();
    let facts = [("version", env!("CARGO_PKG_VERSION")), ("loaded_by", &loaded_by)];
    let facts = facts.map(|(name, value)| (name.to_owned(), value.to_owned()));
    TableIterator::new(facts.into_iter().chain(settings::in_force()).collect_vec())
}

extension_sql!(
    r"
GRANT USAGE ON SCHEMA orprune TO PUBLIC;
COMMENT ON FUNCTION status() IS 'version of pg_orprune, how it was loaded, and the settings in force';
",
    name = "status_comment",
    requires = [status]
);
