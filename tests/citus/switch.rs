//! The coordinator's switch decides, although Citus forwards no setting.

use orprune_harness::Sql;

use crate::fixture::{Fixture, LONG, list, pairs};

#[test]
fn set_and_set_local_reach_the_workers() {
    let mut db = Fixture::new("set");
    for filter in [pairs(LONG), format!("k IN ({})", list(LONG))] {
        let sql = format!("SELECT * FROM t WHERE {filter}");
        db.client.run(&format!("DEALLOCATE ALL; PREPARE p AS {sql}"));
        for sql in [&sql, "EXECUTE p"] {
            db.client.run("SET enable_or_clause_arm_pruning = off");
            db.assert_whole("t", LONG, sql);
            db.client.run("RESET enable_or_clause_arm_pruning");
            db.assert_trimmed("t", LONG, sql);
            db.client.run("BEGIN; SET LOCAL enable_or_clause_arm_pruning = off");
            db.assert_whole("t", LONG, sql);
            db.client.run("COMMIT");
            db.assert_trimmed("t", LONG, sql);
        }
    }
}

#[test]
fn it_overrules_what_the_workers_have_stored() {
    let mut db = Fixture::new("stored");
    for mut worker in [db.worker(0), db.worker(1)] {
        worker.run("SET citus.enable_ddl_propagation = off");
        worker.run("ALTER DATABASE stored SET orprune.enable_or_clause_arm_pruning = off");
    }
    db.client = db.database.connect();
    db.assert_trimmed("t", LONG, &format!("SELECT * FROM t WHERE {}", pairs(LONG)));
}

#[test]
fn off_leaves_the_task_and_a_shards_partitions_alone() {
    let mut db = Fixture::new("off");
    let partitions = "PARTITION BY LIST (v);
        CREATE TABLE p1 PARTITION OF p FOR VALUES IN (1);
        CREATE TABLE p2 PARTITION OF p FOR VALUES IN (2, 3)";
    db.table("p", partitions, "create_distributed_table('p', 'k')");
    db.client.set_pruning(false);
    let sql = format!("SELECT * FROM p WHERE {}", pairs(LONG));
    assert_eq!(db.client.plan(&sql).matches("(k = 50").count(), LONG * 4 * 2);
    let tasks = db.client.rows(&format!("EXPLAIN (VERBOSE) {sql}")).join("\n");
    assert!(!tasks.contains("orprune_") && !tasks.contains("array_positions"), "{tasks}");
}

#[test]
fn a_worker_that_takes_a_query_decides_for_it() {
    let mut db = Fixture::new("any_node");
    db.client = db.worker(0);
    let sql = format!("SELECT * FROM t WHERE {}", pairs(LONG));
    db.assert_trimmed("t", LONG, &sql);
    db.client.set_pruning(false);
    db.assert_whole("t", LONG, &sql);
}
