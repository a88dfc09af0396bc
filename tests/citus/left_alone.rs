//! What is not pruned.

use orprune_harness::Sql;
use orprune_harness::citus::address;

use crate::fixture::{CLUSTER, Fixture, LONG, SHORT, batch, keys_in, or, pairs};

#[test]
fn tables_without_a_distribution_key() {
    let mut db = Fixture::new("no_key");
    db.table("r", "", "create_reference_table('r')");
    db.table("one", "", "create_distributed_table('one', NULL)");
    for table in ["r", "one"] {
        let sql = format!("SELECT * FROM {table} WHERE {}", pairs(LONG));
        db.assert_whole(table, LONG, &sql);
        db.assert_same_rows(&sql);
    }
}

#[test]
fn arms_that_do_not_fix_the_key() {
    let mut db = Fixture::new("ranges");
    for arm in ["k > {K} AND v = {V}", "k + 0 = {K}", "k::numeric = {K}", "v = {K} OR v = 1"] {
        let sql = format!("SELECT * FROM t WHERE {}", or(arm, SHORT));
        db.assert_whole("t", SHORT, &sql);
        db.assert_same_rows(&sql);
    }
}

#[test]
fn a_node_without_synced_metadata() {
    let mut db = Fixture::new("unsynced");
    for worker in &CLUSTER.workers {
        db.client.run(&format!("SELECT stop_metadata_sync_to_node({})", address(worker)));
    }
    let sql = format!("SELECT * FROM t WHERE {}", pairs(LONG));
    db.assert_whole("t", LONG, &sql);
    db.assert_same_rows(&sql);
    assert!(!db.client.plan(&sql).contains("array_positions"));
}

#[test]
fn a_table_that_only_has_a_shards_name() {
    let mut db = Fixture::new("namesakes");
    let shard = *db.homes("t", LONG).keys().next().unwrap();
    let homes = [
        // The very name, on a node that does not hold the shard.
        (db.database.connect(), format!("t_{shard}")),
        (db.worker(1), format!("t_{shard}")),
        (db.worker(0), format!("other_{shard}")),
        (db.worker(0), format!("t_0{shard}")),
        (db.worker(0), format!("pg_temp.t_{shard}")),
        (db.worker(0), "t_99".to_owned()),
    ];
    for (mut client, table) in homes {
        client.run(&format!(
            "CREATE TABLE {table} (k int, v int); INSERT INTO {table} VALUES {}",
            batch("({K}, {V})", ",", LONG)
        ));
        let rows = client.rows(&format!("SELECT k FROM {table} WHERE {}", pairs(LONG)));
        assert_eq!(keys_in(&rows.join(" ")).len(), LONG, "{table}");
    }
}

#[test]
fn a_key_that_each_node_hashes_differently() {
    let mut db = Fixture::new("enums");
    db.client.run(&format!("CREATE TYPE label AS ENUM ({})", batch("'{K}'", ",", LONG)));
    db.client.run("CREATE TABLE e (k label); SELECT create_distributed_table('e', 'k')");
    db.client.run(&format!("INSERT INTO e VALUES {}", batch("('{K}')", ",", LONG)));
    let sql = format!("SELECT * FROM e WHERE {}", or("k = '{K}'", LONG));
    db.assert_whole("e", LONG, &sql);
    assert_eq!(db.rows(&sql, true).len(), LONG);
}
