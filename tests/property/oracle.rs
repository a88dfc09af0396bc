//! Runs a case with pruning on and on an unpartitioned copy. If they differ, pruning off decides.

use std::collections::HashSet;
use std::time::Duration;

use itertools::Itertools;
use orprune_harness::{Client, Database, Server, Sql, describe};
use postgres::NoTls;

use crate::cases::{Case, Script};
use crate::layouts::Kind;
use crate::values::SOURCE;

/// What every layout and filter may refer to, beside the view `source`.
const COMMON: &str = "
CREATE FUNCTION digits(text) RETURNS bool IMMUTABLE PARALLEL SAFE LANGUAGE plpgsql
    AS $$ BEGIN RETURN $1 ~ '^[0-9]+$'; END $$;
CREATE FUNCTION stable(anyelement) RETURNS anyelement STABLE PARALLEL SAFE LANGUAGE plpgsql
    AS $$ BEGIN RETURN $1; END $$;
DO $$ BEGIN
    CREATE COLLATION caseless (provider = icu, locale = 'und-u-ks-level2', deterministic = false);
EXCEPTION WHEN feature_not_supported THEN
    CREATE COLLATION caseless FROM \"POSIX\";
END $$;
CREATE TABLE other AS SELECT * FROM source WHERE id <= 150;
CREATE SCHEMA unpartitioned;
CREATE TABLE unpartitioned.t WITH (parallel_workers = 0) AS SELECT * FROM source;
ANALYZE other, unpartitioned.t;
";

/// For a reproduction: the server `loopback` leads back to the current database.
const LOOPBACK: &str = "
CREATE EXTENSION postgres_fdw;
DO $$ BEGIN EXECUTE format(
    'CREATE SERVER loopback FOREIGN DATA WRAPPER postgres_fdw OPTIONS (host %L, dbname %L)',
    current_setting('unix_socket_directories'), current_database()); END $$;
CREATE USER MAPPING FOR CURRENT_USER SERVER loopback;
";

/// The sorted rows of each statement of a script, or the error that ended it.
type Outcome = Result<Vec<Vec<String>>, String>;

/// What a case that passed has shown.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verdict {
    RightRows,
    RightlyEmpty,
    /// Nothing is promised for a statement that fails with pruning off.
    FailsOnStock,
    /// With pruning off, the result already differs from the copy's.
    WrongOnStock,
}

pub struct Oracle {
    database: Database,
    client: Client,
    schemas: HashSet<String>,
}

impl Oracle {
    pub fn new(server: &Server) -> Self {
        let database = server.create_database("property");
        let mut client = database.connect();
        client.run(&[SOURCE, COMMON, LOOPBACK].concat());
        Self { database, client, schemas: HashSet::new() }
    }

    /// Gives the verdict, or says how the guarantee was broken.
    pub fn judge(&mut self, case: &Case) -> Result<Verdict, String> {
        let (schema, script) = (self.schema_for(case), case.script());
        let right = |results: &[Vec<String>]| match results[0].is_empty() {
            true => Verdict::RightlyEmpty,
            false => Verdict::RightRows,
        };
        let on = self.run(&schema, true, &script)?;
        let copy = match case.layout.kind {
            Kind::StrayForeign => None,
            _ => self.run("unpartitioned", false, &script)?.ok(),
        };
        if let Some(copy) = copy.as_ref().filter(|&copy| on.as_ref() == Ok(copy)) {
            return Ok(right(copy));
        }

        let Ok(off) = self.run(&schema, false, &script)? else { return Ok(Verdict::FailsOnStock) };
        let on = on.map_err(|error| format!("only with pruning on: {error}"))?;
        match off.iter().zip(&on).find(|(off, on)| off != on) {
            _ if copy.is_some_and(|copy| copy != off) => Ok(Verdict::WrongOnStock),
            Some((off, on)) => Err(difference(off, on)),
            None => Ok(right(&on)),
        }
    }

    /// Whether pruning changes the plan of the case's first execution.
    pub fn changes_plan(&mut self, case: &Case) -> Result<bool, String> {
        let explain = format!("EXPLAIN (COSTS OFF) {}", case.script().executions[0]);
        let Ok(off) = self.ask(case, false, explain.clone()) else { return Ok(false) };
        Ok(self.ask(case, true, explain)? != off)
    }

    /// Runs a statement of the caller's on the case's tables, with its settings.
    pub fn ask(&mut self, case: &Case, pruning: bool, sql: String) -> Result<Vec<String>, String> {
        let schema = self.schema_for(case);
        let script = Script { executions: vec![sql], digest: None, ..case.script() };
        Ok(self.run(&schema, pruning, &script)??.remove(0))
    }

    pub fn client(&mut self) -> &mut Client {
        &mut self.client
    }

    fn schema_for(&mut self, case: &Case) -> String {
        let schema = schema_of(case);
        if self.schemas.insert(schema.clone()) {
            self.client.run(&create_schema(case));
        }
        schema
    }

    /// Runs the script and rolls it back. Fails on a crash.
    fn run(&mut self, schema: &str, pruning: bool, script: &Script) -> Result<Outcome, String> {
        let outcome = self.client.try_rows(&begin(schema, pruning, script)).and_then(|_| {
            let rows = statements(script).map(|sql| self.client.try_rows(sql));
            rows.map_ok(|rows| rows.into_iter().sorted().collect()).collect()
        });
        if self.client.try_rows(END).is_err() {
            self.reconnect();
            return Err(format!("the server crashed with pruning = {pruning} in {schema}"));
        }
        Ok(outcome.map_err(|error| describe(&error)))
    }

    fn reconnect(&mut self) {
        let attempt = |_| {
            std::thread::sleep(Duration::from_millis(100));
            self.database.config().connect(NoTls).ok()
        };
        self.client = (0..300).find_map(attempt).expect("the server recovers");
    }
}

const END: &str = "ROLLBACK; DEALLOCATE ALL;";

fn schema_of(case: &Case) -> String {
    format!("{}_{:?}", case.layout.name, case.indexes).to_lowercase()
}

fn create_schema(case: &Case) -> String {
    let (schema, layout) = (schema_of(case), &case.layout);
    let indexes = layout.index_sql(case.indexes);
    format!("CREATE SCHEMA {schema};\nSET search_path = {schema}, public;\n{}{indexes}", layout.sql)
}

fn begin(schema: &str, pruning: bool, script: &Script) -> String {
    format!(
        "BEGIN;\nSET LOCAL search_path = {schema}, public;\n\
         SET LOCAL enable_or_clause_arm_pruning = {pruning};\n{}",
        script.prelude
    )
}

fn statements(script: &Script) -> impl Iterator<Item = &str> {
    script.executions.iter().map(String::as_str).chain(script.digest)
}

fn difference(right: &[String], ours: &[String]) -> String {
    let only_in = |these: &[String], those: &[String]| {
        these.iter().filter(|row| !those.contains(row)).take(10).join(", ")
    };
    format!(
        "{} rows with pruning on, {} with it off; missing [{}], extra [{}]",
        ours.len(),
        right.len(),
        only_in(right, ours),
        only_in(ours, right)
    )
}

/// A whole psql script that shows the case in an empty database, with pruning off and then on.
pub fn reproduction(case: &Case) -> String {
    let script = case.script();
    let loopback = if case.layout.sql.contains("loopback") { LOOPBACK } else { "" };
    let runs = [false, true].map(|pruning| {
        let begin = begin(&schema_of(case), pruning, &script);
        format!("\n{begin}{};\n{END}\n", statements(&script).join(";\n"))
    });
    [SOURCE, COMMON, loopback, &create_schema(case), &runs.concat()].concat()
}
