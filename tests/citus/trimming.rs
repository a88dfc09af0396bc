//! Each shard is given its own arms and no others.

use itertools::Itertools;
use orprune_harness::Sql;
use orprune_harness::citus::address;

use crate::fixture::{CLUSTER, Fixture, LONG, SHORT, batch, list, or, pairs, shapes};

#[test]
fn every_shape_in_select_update_and_delete() {
    let mut db = Fixture::new("shapes");
    for (count, filter) in [SHORT, LONG].into_iter().flat_map(|n| shapes(n).map(|s| (n, s))) {
        db.assert_trimmed("t", count, &format!("SELECT * FROM t WHERE {filter}"));
        db.assert_trimmed("t", count, &format!("UPDATE t SET v = 9 WHERE {filter} RETURNING *"));
        db.assert_trimmed("t", count, &format!("DELETE FROM t x WHERE {filter} RETURNING x"));
    }
}

#[test]
fn nested_statements() {
    let mut db = Fixture::new("nested");
    db.client.run("CREATE VIEW w AS SELECT * FROM t WHERE s IS DISTINCT FROM 'y'");
    let alias = "é".repeat(31);
    for count in [SHORT, LONG] {
        let filter = pairs(count);
        for sql in [
            format!("SELECT * FROM w WHERE {filter}"),
            format!("SELECT * FROM t {alias}(k, v) WHERE {filter}"),
            format!("SELECT k, sum(v) FROM t WHERE {filter} GROUP BY k"),
            format!("WITH c AS MATERIALIZED (SELECT * FROM t WHERE {filter}) TABLE c"),
            format!("SELECT * FROM u WHERE k IN (SELECT k FROM t WHERE {filter})"),
            format!("INSERT INTO u SELECT * FROM t WHERE {filter} RETURNING *"),
        ] {
            db.assert_trimmed("t", count, &sql);
        }
        let source = format!("(SELECT * FROM t WHERE {filter}) x ON u.k = x.k AND u.v = x.v");
        db.assert_same_rows(&format!(
            "MERGE INTO u USING {source} WHEN MATCHED THEN DELETE; TABLE u"
        ));
        let repartitioned = format!("INSERT INTO u SELECT v, k FROM t WHERE {filter}");
        db.assert_same_rows(&format!("{repartitioned}; TABLE u"));
    }
}

#[test]
fn colocated_joins_with_arms_on_either_table() {
    let mut db = Fixture::new("joins");
    let arms = ["t.k = {K} AND t.v = {V}", "u.k = {K} AND u.v = {V}", "u.k = {K} AND t.v = {V}"];
    for (count, arm) in [SHORT, LONG].into_iter().cartesian_product(arms) {
        let filter = or(arm, count);
        for sql in [
            format!("SELECT * FROM t JOIN u USING (k) WHERE {filter}"),
            format!("SELECT * FROM t LEFT JOIN u ON t.k = u.k AND ({filter})"),
            format!("SELECT * FROM t FULL JOIN u ON t.k = u.k WHERE {filter} OR u.k IS NULL"),
            format!("DELETE FROM t USING u WHERE t.k = u.k AND ({filter}) RETURNING t.*"),
        ] {
            db.assert_trimmed("t", count, &sql);
        }
    }
}

#[test]
fn a_join_to_a_reference_table() {
    let mut db = Fixture::new("reference_join");
    db.table("r", "", "create_reference_table('r')");
    for arm in ["t.k = {K} AND t.v = {V}", "t.k = {K} AND r.v = {V}"] {
        let sql = format!("SELECT * FROM t JOIN r ON r.k = t.k WHERE {}", or(arm, LONG));
        db.assert_trimmed("t", LONG, &sql);
    }
}

#[test]
fn prepared_statements_past_the_plan_caches_choice() {
    let mut db = Fixture::new("prepared");
    let parameters = (0..LONG).map(|at| format!("(${}, ${})", 2 * at + 1, 2 * at + 2)).join(",");
    let batches = [
        ("k = ANY($1)".to_owned(), format!("'{{{}}}'", list(LONG))),
        (format!("(k, v) IN ({parameters})"), batch("{K}, {V}", ", ", LONG)),
    ];
    let verbs = [("SELECT * FROM t", ""), ("DELETE FROM t", "RETURNING *")];
    for ((filter, values), (verb, end)) in batches.into_iter().cartesian_product(verbs) {
        db.client.run(&format!("DEALLOCATE ALL; PREPARE p AS {verb} WHERE {filter} {end}"));
        let sql = format!("EXECUTE p({values})");
        let expected = db.rows(&sql, false);
        for _ in 0..8 {
            assert_eq!(db.rows(&sql, true), expected);
        }
        db.assert_trimmed("t", LONG, &sql);
    }
}

#[test]
fn a_distributed_table_that_is_also_partitioned() {
    let mut db = Fixture::new("partitioned");
    let partitions = "PARTITION BY RANGE (v);
        CREATE TABLE p1 PARTITION OF p FOR VALUES FROM (1) TO (2);
        CREATE TABLE p2 PARTITION OF p FOR VALUES FROM (2) TO (3);
        CREATE TABLE p3 PARTITION OF p DEFAULT";
    db.table("p", partitions, "create_distributed_table('p', 'k')");
    for count in [SHORT, LONG] {
        let sql = format!("SELECT * FROM p WHERE {}", pairs(count));
        // Each arm is left in one partition of one shard.
        assert_eq!(db.client.plan(&sql).matches("(k = 50").count(), count);
        db.assert_trimmed("p1", count, &sql.replace("FROM p", "FROM p1"));
        for filter in shapes(count) {
            db.assert_same_rows(&format!("SELECT * FROM p WHERE {filter}"));
            db.assert_same_rows(&format!("DELETE FROM p WHERE {filter} RETURNING *"));
        }
    }
}

#[test]
fn shards_on_the_coordinator() {
    let mut db = Fixture::new("on_coordinator");
    let node = address(&CLUSTER.coordinator);
    db.client.run(&format!("SELECT citus_set_node_property({node}, 'shouldhaveshards', true)"));
    db.table("c", "", "create_distributed_table('c', 'k', colocate_with => 'none')");
    let sql = format!("SELECT * FROM c WHERE {}", pairs(LONG));
    db.assert_trimmed("c", LONG, &sql);

    // In a transaction Citus runs those tasks in the client's own backend.
    let blocks = |db: &mut Fixture, pruning: bool| {
        let scans = "SELECT sum(pg_stat_get_xact_numscans(indexrelid)) FROM pg_index
                     WHERE indexrelid::regclass::text LIKE 'c_k_v_idx_%'";
        let mut client = db.database.connect();
        client.set_pruning(pruning);
        client.run("SET citus.override_table_visibility = off; SET enable_seqscan = off; BEGIN");
        assert_eq!(client.rows(&sql).len(), LONG);
        client.value(scans).parse::<usize>().unwrap()
    };
    db.client.run("CREATE INDEX ON c (k, v)");
    let (off, on) = (blocks(&mut db, false), blocks(&mut db, true));
    assert!(0 < on && on < off, "{on} index searches against {off}");
}

#[test]
fn key_types_long_names_and_dropped_columns() {
    let mut db = Fixture::new("types");
    db.client.run("CREATE DOMAIN id AS bigint");
    let types = ["smallint", "bigint", "id", "numeric", "float8", "text", "varchar(9)", "char(6)"];
    for (at, data_type) in types.into_iter().chain([r#"text COLLATE "C""#]).enumerate() {
        let table = format!("{}_{at}", "long".repeat(at * 15 / 8));
        db.client.run(&format!(
            "CREATE TABLE {table} (gone int, v smallint, k {data_type});
             ALTER TABLE {table} DROP gone;
             SELECT create_distributed_table('{table}', 'k');
             INSERT INTO {table} SELECT v, k FROM t"
        ));
        let key = if at < 5 { "{K}" } else { "'{K}'" };
        for count in [SHORT, LONG] {
            let filter = or(&format!("k = {key} AND v = {{V}}"), count);
            db.assert_trimmed(&table, count, &format!("SELECT * FROM {table} WHERE {filter}"));
            let keys = batch(key, ",", count);
            let sql = format!("DELETE FROM {table} WHERE k IN ({keys}) RETURNING *");
            db.assert_trimmed(&table, count, &sql);
        }
    }
}

#[test]
fn a_long_or_travels_as_arrays() {
    let mut db = Fixture::new("packing");
    let mut task = |filter: &str| {
        let plan = db.client.rows(&format!("EXPLAIN (VERBOSE) DELETE FROM t WHERE {filter}"));
        plan.into_iter().find(|line| line.contains("Query: ")).unwrap()
    };
    assert!(task(&pairs(LONG)).contains("array_positions('{5001,5002,"));
    assert!(task(&or("k = {K} AND v = 2", LONG)).contains("ANY ('{5001,5002,"));
    assert!(task(&format!("k IN ({})", list(LONG))).contains("ANY ('{5001,5002,"));
    assert!(task(&pairs(SHORT)).contains(" OR "));
    assert!(task(&or("k = {K} AND v = {V} AND s::int = 7", LONG)).contains(" OR "));
}
