//! Shards that move or split while statements on them are prepared, or running.

use std::sync::atomic::{AtomicBool, Ordering};

use itertools::Itertools;
use orprune_harness::Sql;
use orprune_harness::citus::address;

use crate::fixture::{CLUSTER, Fixture, LONG, keys_in, list, pairs};

/// The first shard of `t` on a worker, and the middle of its range.
fn shard_on(db: &mut Fixture, worker: usize) -> (u32, i32) {
    let row = db.client.value(&format!(
        "SELECT shardid, (shardminvalue::bigint + shardmaxvalue::bigint) / 2
         FROM pg_dist_shard JOIN pg_dist_shard_placement USING (shardid)
         WHERE logicalrelid = 't'::regclass AND (nodename, nodeport) = ({}) ORDER BY 1 LIMIT 1",
        address(&CLUSTER.workers[worker])
    ));
    let (shard, middle) = row.split_once('|').unwrap();
    (shard.parse().unwrap(), middle.parse().unwrap())
}

fn move_to_other(shard: u32, from: usize, mode: &str) -> String {
    let [from, to] = [from, 1 - from].map(|worker| address(&CLUSTER.workers[worker]));
    format!("SELECT citus_move_shard_placement({shard}, {from}, {to}, '{mode}')")
}

fn split((shard, middle): (u32, i32), mode: &str) -> String {
    let nodes = "ARRAY(SELECT nodeid FROM pg_dist_node WHERE groupid > 0)";
    format!("SELECT citus_split_shard_by_split_points({shard}, '{{{middle}}}', {nodes}, '{mode}')")
}

#[test]
fn moves_splits_and_a_rebalance_under_load() {
    let mut db = Fixture::new("moving");
    db.client.run("ALTER TABLE t ADD PRIMARY KEY (k, v); ALTER TABLE u ADD PRIMARY KEY (k, v)");
    let filters = [pairs(LONG), format!("k IN ({})", list(LONG))];
    let statements = filters.map(|filter| format!("SELECT * FROM t WHERE {filter}"));
    let expected = statements.each_ref().map(|sql| db.rows(sql, false));
    db.client.run(&format!("PREPARE p AS {}", statements[0]));
    let (done, mut reader) = (AtomicBool::new(false), db.database.connect());

    std::thread::scope(|scope| {
        let load = scope.spawn(|| {
            reader
                .run(&format!("PREPARE p0 AS {}; PREPARE p1 AS {}", statements[0], statements[1]));
            let mut runs = 0;
            while !done.load(Ordering::Relaxed) {
                let rows = reader.rows(&format!("EXECUTE p{}", runs % 2));
                assert_eq!(rows.into_iter().sorted().collect_vec(), expected[runs % 2]);
                runs += 1;
                std::thread::sleep(std::time::Duration::from_millis(5));
            }
            runs
        });
        let changes = scope.spawn(|| {
            let check = |db: &mut Fixture, change: String| {
                db.client.run(&change);
                assert_eq!(db.rows("EXECUTE p", true), expected[0], "after {change}");
                assert_eq!(db.planned("t", "EXECUTE p"), db.homes("t", LONG), "after {change}");
            };
            for mode in ["block_writes", "force_logical"] {
                let change = split(shard_on(&mut db, 0), mode);
                check(&mut db, change);
                let change = move_to_other(shard_on(&mut db, 0).0, 0, mode);
                check(&mut db, change);
            }
            check(&mut db, "SELECT isolate_tenant_to_new_shard('t', 5001, 'CASCADE', 'block_writes')".into());
            let placements = "SELECT shardid, groupid FROM pg_dist_placement ORDER BY 1";
            let before = db.client.rows(placements);
            check(&mut db, "SELECT rebalance_table_shards('t', shard_transfer_mode => 'block_writes', rebalance_strategy => 'by_shard_count')".into());
            assert_ne!(db.client.rows(placements), before);
        });
        let outcome = changes.join();
        done.store(true, Ordering::Relaxed);
        assert!(outcome.is_ok() && load.join().unwrap() > 0);
    });
}

#[test]
fn a_plan_that_is_cached_on_a_worker() {
    let mut db = Fixture::new("cached");
    let shard = shard_on(&mut db, 0);
    let own = db.homes("t", LONG).remove(&shard.0).unwrap();
    let mut worker = db.worker(0);
    worker.run(&format!("PREPARE p AS SELECT k FROM t_{} WHERE {}", shard.0, pairs(LONG)));
    let assert_trimmed = |worker: &mut orprune_harness::Client| {
        assert_eq!(keys_in(&worker.plan("EXECUTE p")), own);
        assert_eq!(keys_in(&worker.rows("EXECUTE p").join(" ")), own);
    };
    assert_trimmed(&mut worker);

    // The table goes, and another comes back under its name.
    db.client.run(&move_to_other(shard.0, 0, "block_writes"));
    db.client.run("CALL citus_cleanup_orphaned_resources()");
    db.client.run(&move_to_other(shard.0, 1, "block_writes"));
    assert_trimmed(&mut worker);

    // A split leaves the old shard behind for a while, with all its rows. The lock keeps it there.
    worker.run("BEGIN; EXECUTE p");
    db.client.run(&split(shard, "block_writes"));
    assert_eq!(keys_in(&worker.rows("EXECUTE p").join(" ")), own);
}

#[test]
fn a_cached_plan_follows_an_edit_of_the_catalog() {
    let mut db = Fixture::new("edited");
    let (shard, _) = shard_on(&mut db, 0);
    let mut worker = db.worker(0);
    worker.run(&format!("PREPARE p AS SELECT k FROM t_{shard} WHERE {}", pairs(LONG)));
    assert!(keys_in(&worker.plan("EXECUTE p")).len() < LONG);
    db.worker(0).run(&format!("DELETE FROM pg_dist_shard WHERE shardid = {shard}"));
    assert_eq!(keys_in(&worker.plan("EXECUTE p")).len(), LONG);
}
