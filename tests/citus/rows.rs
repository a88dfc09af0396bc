//! The guarantee: the same rows and effects, and no new error.

use itertools::Itertools;
use orprune_harness::citus::{Cluster, WITH_LIBRARY};
use orprune_harness::{Sql, option};
use proptest::prelude::*;
use proptest::sample::select;
use proptest::strategy::ValueTree;
use proptest::test_runner::{Config, RngAlgorithm, TestRng, TestRunner};

use crate::fixture::{Fixture, KEYS, LONG, SHORT, batch, list, or, pairs, shapes};

const DIGITS: &str = "CREATE FUNCTION digits(text) RETURNS boolean IMMUTABLE LANGUAGE plpgsql
                      AS $$ BEGIN RETURN $1 ~ '^[0-9]+$'; END $$";

/// Filters over the aliases `a` and `b`.
fn filters() -> impl Strategy<Value = String> {
    let key = || prop_oneof![12 => KEYS.prop_map(|key| key.to_string()), 1 => Just("NULL".into())];
    let table = || select(&["a", "b"][..]);
    let pair = move || (key(), 0..4).prop_map(|(k, v)| format!("({k}, {v})"));
    let term = prop_oneof![
        4 => (table(), select(&["=", "=", "=", "<>", "<"][..]), key())
            .prop_map(|(t, operator, k)| format!("{t}.k {operator} {k}")),
        2 => (table(), 1..4).prop_map(|(t, v)| format!("{t}.v = {v}")),
        1 => (table(), select(&["k IS NULL", "s IS NULL", "s LIKE 'x%'", "k + 1 = 5003"][..]))
            .prop_map(|(t, test)| format!("{t}.{test}")),
        2 => (table(), prop::collection::vec(key(), 1..40))
            .prop_map(|(t, keys)| format!("{t}.k IN ({})", keys.join(","))),
        3 => (table(), table(), prop::collection::vec(pair(), 1..40))
            .prop_map(|(t, other, pairs)| format!("({t}.k, {other}.v) IN ({})", pairs.join(","))),
    ];
    term.prop_recursive(3, 12, 4, |inner| {
        let parts = || prop::collection::vec(inner.clone(), 2..4);
        prop_oneof![
            4 => parts().prop_map(|parts| format!("({})", parts.join(" OR "))),
            3 => parts().prop_map(|parts| parts.join(" AND ")),
            1 => inner.clone().prop_map(|part| format!("NOT ({part})")),
        ]
    })
}

#[test]
fn random_filters_agree_with_pruning_off() {
    let mut db = Fixture::new("random");
    db.table("r", "", "create_reference_table('r')");
    let partitions = "PARTITION BY RANGE (v);
        CREATE TABLE p1 PARTITION OF p FOR VALUES FROM (1) TO (2);
        CREATE TABLE p2 PARTITION OF p DEFAULT";
    db.table("p", partitions, "create_distributed_table('p', 'k')");
    db.client.run("DELETE FROM u WHERE k % 5 = 0; DELETE FROM t WHERE k % 7 = 0");
    let statements = [
        "SELECT * FROM t a JOIN u b ON a.k = b.k WHERE {}",
        "SELECT * FROM t a LEFT JOIN u b ON a.k = b.k WHERE {}",
        "SELECT * FROM t a LEFT JOIN u b ON a.k = b.k AND ({})",
        "SELECT * FROM t a FULL JOIN u b ON a.k = b.k WHERE {}",
        "SELECT * FROM t a JOIN r b ON a.k = b.k + 1 WHERE {}",
        "SELECT * FROM p a JOIN u b ON a.k = b.k WHERE {}",
        "SELECT * FROM t a WHERE NOT EXISTS (SELECT FROM u b WHERE a.k = b.k AND ({}))",
        "SELECT * FROM t a WHERE {a}",
        "SELECT * FROM p a WHERE {a}",
        "DELETE FROM t a WHERE {a} RETURNING *",
    ];
    let config = Config { failure_persistence: None, ..Config::default() };
    let seed = [option("SEED").unwrap_or(0); 32];
    let mut runner =
        TestRunner::new_with_rng(config, TestRng::from_seed(RngAlgorithm::ChaCha, &seed));
    let (filters, mut with_rows) = (filters(), 0);
    let cases = option("CASES").unwrap_or(600);
    for statement in statements.iter().cycle().take(cases) {
        let filter = filters.new_tree(&mut runner).unwrap().current();
        let sql = statement.replace("{}", &filter).replace("{a}", &filter.replace("b.", "a."));
        db.client.run("BEGIN; SET LOCAL enable_or_clause_arm_pruning = off");
        let off = db.client.try_rows(&sql);
        db.client.run("ROLLBACK");
        // Citus refuses some statements.
        let Ok(off) = off else { continue };
        with_rows += usize::from(!off.is_empty());
        assert_eq!(db.rows(&sql, true), off.into_iter().sorted().collect_vec(), "{sql}");
    }
    assert!(with_rows > cases / 2);
}

#[test]
fn guards_still_run_first() {
    let mut db = Fixture::new("guards");
    db.client.run(DIGITS);
    db.client.run(
        "CREATE TABLE p (LIKE t) PARTITION BY LIST (v); CREATE TABLE p1 PARTITION OF p DEFAULT",
    );
    db.client.run("SELECT create_distributed_table('p', 'k'); INSERT INTO p TABLE t");
    let homes = db.homes("t", LONG).into_values().map(|keys| *keys.first().unwrap()).collect_vec();
    let (one, other) = (homes[0], homes[1]);
    let many = format!("k = {other} AND v = {{K}} OR k = {other} AND v = -{{K}}");
    let filters = [
        // Alone, an arm would be split and sorted by cost.
        format!("(k = {one} AND digits(s) AND s::int > 5) OR (k = {other} AND v = 1)"),
        // Trimmed, the OR is cheaper than its guard.
        format!("digits(s) AND ((k = {one} AND s::int > 5) OR {})", or(&many, LONG)),
        // A term without columns would become a one-time filter.
        format!("(k = {one} AND v = 9 AND current_setting('app.none') = 'x') OR k = {other}"),
        format!("(k = {one} AND v = 9 AND pg_backend_pid() / 0 = 1) OR k = {other}"),
    ];
    for (table, filter) in ["t", "p"].into_iter().cartesian_product(&filters) {
        db.assert_same_rows(&format!("SELECT * FROM {table} WHERE {filter}"));
    }
    let guarded = or("k = {K} AND digits(s || {K}) AND s::int < {K}", SHORT);
    db.assert_trimmed("t", SHORT, &format!("SELECT * FROM t WHERE {guarded}"));

    // A lone arm's `u.v = 7` would move the cast from the join into the scan.
    db.client.run("INSERT INTO u SELECT k, 7 FROM t");
    let lone = format!("(u.k = {one} AND u.v = 7) OR (u.k = {other} AND u.v = 8)");
    let join = "t.k = u.k AND digits(t.s) AND t.s::int = u.v";
    db.assert_same_rows(&format!("SELECT * FROM t, u WHERE {join} AND ({lone})"));
}

#[test]
fn a_volatile_filter_is_left_whole() {
    let mut db = Fixture::new("volatile");
    let sql = format!("SELECT * FROM t WHERE random() < 2 AND ({})", pairs(LONG));
    db.assert_whole("t", LONG, &sql);
    db.assert_same_rows(&sql);
}

#[test]
fn a_range_default_partition_keeps_its_rows() {
    let mut db = Fixture::new("range_default");
    let homes = db.homes("t", LONG).into_values().map(|keys| *keys.first().unwrap()).collect_vec();
    let (one, other) = (homes[0], homes[1]);
    db.client.run(&format!(
        "CREATE TABLE p (k int, a int, b int) PARTITION BY RANGE (a, b);
         CREATE TABLE p1 PARTITION OF p FOR VALUES FROM (100, 0) TO (200, MAXVALUE);
         CREATE TABLE p2 PARTITION OF p DEFAULT;
         SELECT create_distributed_table('p', 'k');
         INSERT INTO p VALUES ({one}, 300, 5)"
    ));
    let arms =
        format!("(p.k = {one} AND a = 300 AND b >= -1) OR (p.k = {other} AND a = 1 AND b = 1)");
    db.assert_same_rows(&format!("SELECT * FROM p WHERE {arms}"));
    let arms = arms.replace("p.k", "t.k");
    db.assert_same_rows(&format!("SELECT * FROM p JOIN t ON p.k = t.k WHERE {arms}"));
}

#[test]
fn row_security_still_applies() {
    let mut db = Fixture::new("policies");
    db.client.run("CREATE ROLE reader LOGIN");
    db.client.run("GRANT SELECT ON t TO reader");
    db.client.run("ALTER TABLE t ENABLE ROW LEVEL SECURITY");
    db.client.run("CREATE POLICY p ON t USING (v <> 1)");
    db.client.run("SET ROLE reader");
    let sql = format!("SELECT * FROM t WHERE {}", pairs(LONG));
    db.assert_trimmed("t", LONG, &sql);
    assert!(db.rows(&sql, true).iter().all(|row| !row.contains("|1|")));
}

#[test]
fn joins_that_are_not_colocated() {
    let mut db = Fixture::new("other_joins");
    db.table("r", "", "create_reference_table('r')");
    db.table("one", "", "create_distributed_table('one', NULL)");
    db.table("here", "", "1");
    db.table("shifted", "", "create_distributed_table('shifted', 'k')");
    db.client.run("INSERT INTO shifted SELECT k, k FROM t WHERE v = 1");
    db.client.run("SET citus.enable_repartition_joins = on");
    let joins = ["r b ON a.k = b.k + 1", "one b ON a.k = b.k", "here b ON a.k = b.k"];
    let repartitioned = ["u b ON a.v = b.v", "shifted b ON a.k = b.v"];
    let arms = ["a.k = {K} AND a.v = {V}", "b.k = {K} AND b.v >= {V}", "b.k = {K} AND a.v = {V}"];
    for (join, arm) in joins.iter().chain(&repartitioned).cartesian_product(arms) {
        db.assert_same_rows(&format!("SELECT * FROM t a JOIN {join} WHERE {}", or(arm, LONG)));
    }
}

#[test]
fn a_worker_without_the_library_gives_the_same_rows() {
    let cluster = Cluster::start(&[WITH_LIBRARY, "shared_preload_libraries=citus"], &[]);
    let mut db = Fixture::on(&cluster, "mixed");
    for filter in shapes(LONG) {
        db.assert_same_rows(&format!("SELECT * FROM t WHERE {filter}"));
        db.assert_same_rows(&format!("DELETE FROM t WHERE {filter} RETURNING *"));
    }
}

#[test]
fn arrays_that_only_look_packed_keep_their_meaning() {
    let mut db = Fixture::new("look_packed");
    let (keys, values) = (list(LONG), batch("{V}", ",", LONG));
    for (keys, values) in [
        (format!("{{{keys}}}"), format!("{{{values}}}")),
        (format!("{{{keys}}}"), format!("[0:{}]={{{values}}}", LONG - 1)),
        (format!("{{{keys}}}"), "{1,2,3}".to_owned()),
        (format!("{{{keys},5060}}"), format!("{{{values},NULL}}")),
    ] {
        db.assert_same_rows(&format!(
            "SELECT * FROM t WHERE k IN ({}, 5060)
             AND array_positions('{keys}', k) && array_positions('{values}', v)",
            list(SHORT)
        ));
    }
}

#[test]
fn join_reordering_and_run_time_splits_leave_citus_undisturbed() {
    let mut db = Fixture::new("other_phases");
    db.client.run("ANALYZE t, u");
    let joins = (1..12).map(|i| format!("JOIN t t{i} ON t{i}.k = u.k AND t{i}.v = u.v")).join(" ");
    let sql = format!("SELECT u.* FROM u {joins} WHERE {}", or("u.k = {K} AND u.v = {V}", LONG));
    let stock = (db.client.plan(&sql), db.rows(&sql, false));
    db.client.run("SET orprune.enable_join_reorder = on");
    assert_eq!((db.client.plan(&sql), db.rows(&sql, true)), stock);
    db.client.run("CREATE EXTENSION pg_orprune");
    let reason = format!("SELECT orprune.explain('{sql}') #>> '{{join_reorder,reason}}'");
    assert_eq!(db.client.value(&reason), "DISTRIBUTED");

    let partitions = orprune_harness::hash_partitions;
    let by_hash = |table| format!("PARTITION BY HASH (k); {}", partitions(table, 3));
    db.table("p", &by_hash("p"), "create_distributed_table('p', 'k')");
    db.table("here", &by_hash("here"), "1");
    let keys = format!("'{{{}}}'::int[]", list(LONG));
    for from in ["p", "here", "here JOIN t USING (k)", "p JOIN t USING (k)"] {
        db.assert_same_rows(&format!(
            "SELECT * FROM {from} WHERE k = ANY(ARRAY(SELECT unnest({keys})))"
        ));
        db.assert_same_rows(&format!("SELECT * FROM {from} JOIN unnest({keys}) k USING (k)"));
        db.client
            .run(&format!("DEALLOCATE ALL; PREPARE p AS SELECT * FROM {from} WHERE k = ANY($1)"));
        let expected = db.rows(&format!("EXECUTE p({keys})"), false);
        for _ in 0..8 {
            assert_eq!(db.rows(&format!("EXECUTE p({keys})"), true), expected);
        }
    }
}

#[test]
fn a_mark_does_not_take_a_name_that_returning_uses() {
    let mut db = Fixture::new("returning");
    let has_aliases = db.client.value("SHOW server_version_num").as_str() >= "180000";
    let aliases = if has_aliases { "WITH (NEW AS orprune_t)" } else { "" };
    let filter = pairs(SHORT);
    db.assert_same_rows(&format!("UPDATE t SET s = 'z' WHERE {filter} RETURNING {aliases} k"));
}
