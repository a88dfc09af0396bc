//! Each gate by its reason, and what is reported when none of them declines.

use std::process::Command;
use std::sync::{Arc, Mutex};

use itertools::Itertools;
use orprune_harness::{Client, Server, Sql, hash_partitions};
use serde_json::{Value, json};

struct Session {
    client: Client,
    /// From feedback notices.
    outcomes: Arc<Mutex<Vec<Value>>>,
}

/// A chain of joins in which only the last table is filtered. `last` stands in for that table.
fn chain(joins: usize, last: &str) -> String {
    let join = |i| {
        format!("JOIN {} t{i} ON t{i}.id = t{}.next", if i < joins { "t" } else { last }, i - 1)
    };
    format!("SELECT t0.id FROM t t0 {} WHERE t{joins}.id = 77", (1..=joins).map(join).join(" "))
}

fn skipped(reason: &str, joins: usize) -> Value {
    json!({"outcome": "SKIPPED", "reason": reason, "num_joins": joins})
}

impl Session {
    fn start(name: &str) -> Self {
        Self::on(&Server::shared(), name)
    }

    fn on(server: &Server, name: &str) -> Self {
        let outcomes = Arc::<Mutex<Vec<Value>>>::default();
        let heard = outcomes.clone();
        let mut config = server.create_database(name).config();
        config.notice_callback(move |notice| {
            if let Some(document) = notice.message().strip_prefix("orprune: ") {
                heard
                    .lock()
                    .unwrap()
                    .push(document.parse::<Value>().unwrap()["join_reorder"].take());
            }
        });
        let mut client = config.connect(postgres::NoTls).unwrap();
        client.run(
            "CREATE EXTENSION pg_orprune;
             CREATE TABLE t (id int PRIMARY KEY, next int);
             INSERT INTO t SELECT i, i + 1 FROM generate_series(1, 5000) i;
             CREATE INDEX ON t (next);
             ANALYZE t;
             SET orprune.enable_join_reorder = on",
        );
        Self { client, outcomes }
    }

    fn outcome(&mut self, query: &str) -> Value {
        let report = format!("SELECT orprune.explain($q${query}$q$) -> 'join_reorder'");
        self.client.value(&report).parse().unwrap()
    }

    /// Also checks that the plan is the one with the phase off.
    #[track_caller]
    fn declines(&mut self, query: &str, reason: &str, joins: usize) {
        assert_eq!(self.outcome(query), skipped(reason, joins), "{query}");
        let explain = format!("EXPLAIN (VERBOSE) {query}");
        let off = format!("BEGIN; SET LOCAL orprune.enable_join_reorder = off; {explain}; END");
        assert_eq!(self.client.rows(&explain), self.client.rows(&off));
    }

    #[track_caller]
    fn applies(&mut self, query: &str) {
        assert_eq!(self.outcome(query)["outcome"], "APPLIED", "{query}");
    }
}

#[test]
fn a_reordered_statement_reports_the_costs_of_its_whole_plan() {
    let mut session = Session::start("join_report");
    let query = format!("{} ORDER BY t0.next * 2", chain(11, "t"));
    let outcome = session.outcome(&query);
    assert_eq!(outcome["outcome"], "APPLIED");
    assert_eq!(outcome["num_joins"], 11);
    assert_eq!(outcome["plan_changed"], true);
    assert!(outcome["reorder_time_ms"].as_f64().unwrap() > 0.0);

    let [before, after] = ["off", "on"].map(|switch| {
        session.client.run(&format!("SET orprune.enable_join_reorder = {switch}"));
        let plan = session.client.value(&format!("EXPLAIN (FORMAT JSON) {query}"));
        plan.parse::<Value>().unwrap()[0]["Plan"]["Total Cost"].as_f64().unwrap()
    });
    assert_eq!(outcome["estimated_cost_before"], before);
    assert_eq!(outcome["estimated_cost_after"], after);
    assert!(after * 10.0 < before);

    if session.client.value("SHOW server_version_num").as_str() >= "180000" {
        let plan = session.client.value(&format!("EXPLAIN (ORPRUNE, FORMAT JSON) {query}"));
        assert!(plan.contains("estimated_cost_before") && plan.contains("APPLIED"), "{plan}");
    }

    let early = session.outcome(&chain(11, "t").replace("WHERE t11.", "WHERE t0."));
    assert_eq!((&early["outcome"], &early["plan_changed"]), (&json!("APPLIED"), &json!(false)));
    let two_levels = format!("{} AND t0.id > ({})", chain(3, "t"), chain(10, "t"));
    assert_eq!(session.outcome(&two_levels)["num_joins"], 10);
}

#[test]
fn settings_and_sizes_decline() {
    let mut session = Session::start("join_gates");
    session.declines("SELECT 1", "TOO_FEW_JOINS", 0);
    session.declines(&chain(1, "t"), "TOO_FEW_JOINS", 1);
    session.declines(&chain(2, "t"), "ALREADY_EXHAUSTIVE", 2);
    session.declines(&chain(7, "t"), "ALREADY_EXHAUSTIVE", 7);
    session.applies(&chain(8, "t"));
    session.applies(&chain(64, "t"));
    session.declines(&chain(65, "t"), "TOO_MANY_JOINS", 65);

    let query = chain(12, "t");
    for (settings, reason) in [
        ("orprune.enable_join_reorder = off", "DISABLED"),
        ("orprune.join_reorder_max_joins = 11", "TOO_MANY_JOINS"),
        ("join_collapse_limit = 1", "ORDER_PINNED"),
        ("join_collapse_limit = 20; SET geqo = off", "ALREADY_EXHAUSTIVE"),
        ("orprune.join_reorder_budget = 10", "BUDGET_EXCEEDED"),
    ] {
        session.client.run(&format!("SET {settings}"));
        session.declines(&query, reason, 12);
        session.client.run("RESET ALL; SET orprune.enable_join_reorder = on");
    }
    // One chunk, but large enough for GEQO.
    session.client.run("SET join_collapse_limit = 20");
    session.applies(&query);
    session.client.run("SET orprune.join_reorder_max_joins = 127");
    session.applies(&chain(127, "t"));
}

#[test]
fn a_guessed_row_count_declines() {
    let mut session = Session::start("join_statistics");
    session.client.run(&format!(
        "CREATE TABLE fresh WITH (autovacuum_enabled = off) AS TABLE t;
         CREATE TABLE indexed WITH (autovacuum_enabled = off) AS TABLE t;
         CREATE INDEX ON indexed (id);
         CREATE TABLE empty (LIKE t);
         CREATE TABLE parts (LIKE t) PARTITION BY HASH (id); {}
         INSERT INTO parts TABLE t;
         ANALYZE empty, parts_0, parts_1;
         CREATE FUNCTION unsized() RETURNS SETOF t LANGUAGE sql AS 'TABLE t';
         CREATE FUNCTION sized() RETURNS SETOF t ROWS 5000 LANGUAGE sql AS 'TABLE t';",
        hash_partitions("parts", 2)
    ));
    let kept = |table| format!("(WITH kept AS MATERIALIZED (TABLE {table}) TABLE kept)");
    let recursive =
        "(WITH RECURSIVE r(id) AS (SELECT 1 UNION SELECT id + 1 FROM r WHERE id < 99) TABLE r)";
    let guessed =
        ["fresh", "indexed", "(TABLE fresh LIMIT 99)", "unsized()", recursive, &kept("fresh")];
    for input in guessed {
        session.declines(&chain(9, input), "NO_STATISTICS", 9);
    }
    for input in [
        "empty",
        "parts",
        "(TABLE t LIMIT 99)",
        "sized()",
        "(SELECT generate_series id FROM generate_series(1, 1000))",
        "(SELECT column1 id FROM (VALUES (77), (78)) v)",
        "LATERAL (SELECT unnest id FROM unnest(string_to_array(t8.next::text, ',')::int[]))",
        &kept("t"),
    ] {
        session.applies(&chain(9, input));
    }
    session.client.run("ANALYZE fresh");
    session.applies(&chain(9, "fresh"));
}

#[test]
fn nested_planning_is_judged_on_its_own() {
    let mut session = Session::start("join_nesting");
    session.client.run(&format!(
        "CREATE FUNCTION nested() RETURNS int STABLE LANGUAGE plpgsql
         SET orprune.join_reorder_max_joins = 9 AS $$ DECLARE found int; BEGIN
             ASSERT current_setting('join_collapse_limit') = '8';
             EXECUTE '{}' INTO found;
             RETURN found;
         END $$",
        chain(10, "t")
    ));
    // The planner calls it to estimate the condition, in the midst of the join search.
    let query = format!("{} AND (t0.id < nested() OR t9.next = t0.id)", chain(9, "t"));
    session.client.run("SET orprune.feedback = notice");
    session.client.plan(&query);
    let outcomes = session.outcomes.lock().unwrap();
    let (outer, nested) = outcomes.split_last().unwrap();
    assert_eq!((&outer["outcome"], &outer["num_joins"]), (&json!("APPLIED"), &json!(9)));
    assert!(!nested.is_empty() && nested.iter().all(|it| *it == skipped("TOO_MANY_JOINS", 10)));
}

#[test]
fn errors_and_cancels_in_the_search_pass_through() {
    let mut session = Session::start("join_errors");
    session.client.run(
        "CREATE FUNCTION fail() RETURNS int STABLE LANGUAGE plpgsql AS $$ BEGIN
             RAISE 'failed' USING ERRCODE = 'ZZ123', HINT = 'a hint', CONSTRAINT = 'a constraint';
         END $$;
         CREATE FUNCTION cancel() RETURNS int STABLE LANGUAGE sql
             AS 'SELECT 1 FROM pg_cancel_backend(pg_backend_pid()), pg_sleep(10)'",
    );
    for (call, code) in [("fail()", "ZZ123"), ("cancel()", "57014")] {
        let query = format!("EXPLAIN {} AND (t0.id < {call} OR t9.next = t0.id)", chain(9, "t"));
        let [off, on] = ["off", "on"].map(|switch| {
            session.client.run(&format!("SET orprune.enable_join_reorder = {switch}"));
            session.client.try_rows(&query).unwrap_err().as_db_error().unwrap().clone()
        });
        assert_eq!(on, off);
        assert_eq!(on.code().code(), code);
        session.applies(&chain(9, "t"));
    }
}

/// Compiles the stand-in for pg_hint_plan, and gives its path.
fn build_hinter() -> String {
    let here = env!("CARGO_MANIFEST_DIR");
    let output = |command: &mut Command| {
        let output = command.output().expect("the program runs");
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8(output.stdout).unwrap().trim().to_owned()
    };
    let pg_config = output(&mut Command::new(format!("{here}/../scripts/pg-config")));
    let headers = output(Command::new(pg_config).args(["--includedir-server", "--includedir"]));
    let library = format!("{}/hinter.so", std::env::var("ORPRUNE_STAGE").unwrap());
    output(
        Command::new("cc")
            .args(["-shared", "-fPIC", "-D_GNU_SOURCE", "-o", &library])
            .args(headers.lines().map(|directory| format!("-I{directory}")))
            .arg(format!("{here}/server/join_order/hinter.c")),
    );
    library
}

#[test]
fn a_hint_pins_the_order_whichever_library_is_loaded_first() {
    let hinter = build_hinter();
    for libraries in [format!("{hinter},pg_orprune"), format!("pg_orprune,{hinter}")] {
        let server = Server::start(&[&format!("shared_preload_libraries={libraries}")]);
        let mut session = Session::on(&server, "join_hints");
        let query = chain(10, "t");
        session.declines(&format!("/*+ Leading(t0 t1) */ {query}"), "ORDER_PINNED", 10);
        assert_eq!(session.outcome(&query)["plan_changed"], true, "{libraries}");
        assert_eq!(session.client.rows(&query), ["67"]);
        session.client.run("SET orprune.join_reorder_budget = 1");
        session.declines(&query, "BUDGET_EXCEEDED", 10);
    }
}
