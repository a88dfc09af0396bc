//! Batches are read, moved and deleted while partitions come and go and the switch is flipped.
//!
//! A writer changes `t` and `plain` in one transaction, so they agree in every snapshot. The
//! exception is the *roaming* partitions. Nobody writes to those, and a statement must find either
//! all the rows that it wants from one, or none.

use std::thread;
use std::time::Duration;

use fastrand::Rng;
use itertools::Itertools;
use orprune_harness::{Database, Sql, describe};
use postgres::error::SqlState;

use crate::workload::{self, BLOCKS, Batch, KEYS_PER_BLOCK, READ, Template};

const MOVE: Template = Template {
    name: "move",
    sql: "UPDATE {table} SET k = moved(k) WHERE {filter} AND NOT roams(k) RETURNING *",
};

/// The rows come back under another v, so that the table does not run dry.
const DELETE: Template = Template {
    name: "delete",
    sql: "WITH gone AS (DELETE FROM {table} WHERE {filter} AND NOT roams(k) RETURNING *)
          INSERT INTO {table} SELECT k, (v + 1) % 5, id FROM gone RETURNING *",
};

fn roams(block: u32) -> bool {
    block % 3 == 1
}

fn block_of(row: &str) -> u32 {
    row.split('|').next().unwrap().parse::<u32>().unwrap() / KEYS_PER_BLOCK
}

/// Runs transactions until time is up, and says how many were checked and committed.
fn work(
    database: &Database,
    templates: &[&Template],
    mut random: Rng,
    go_on: impl Fn() -> bool,
) -> u32 {
    let mut client = workload::connect(database, templates);
    let mut committed = 0;
    while go_on() {
        if random.u32(..50) == 0 {
            workload::change_plan_cache_mode(&mut client, &mut random);
        }
        client.run("BEGIN ISOLATION LEVEL REPEATABLE READ");
        if random.u32(..100) == 0 {
            client.run(&format!("SET LOCAL enable_or_clause_arm_pruning = {}", random.bool()));
        }
        let (batch, template) = (Batch::new(&mut random, 40), random.choice(templates).unwrap());
        match batch.run(&mut client, template) {
            Ok([ours, mut right]) => {
                let found = ours.iter().map(|row| block_of(row)).collect_vec();
                right.retain(|row| !roams(block_of(row)) || found.contains(&block_of(row)));
                assert_eq!(ours, right, "{}", batch.sql(template, "t"));
                client.run("COMMIT");
                committed += 1;
            }
            Err(error) => {
                let conflicts =
                    [SqlState::T_R_SERIALIZATION_FAILURE, SqlState::T_R_DEADLOCK_DETECTED];
                let is_conflict = error.code().is_some_and(|code| conflicts.contains(code));
                assert!(is_conflict, "{}\nin: {}", describe(&error), batch.sql(template, "t"));
                client.run("ROLLBACK");
            }
        }
    }
    committed
}

/// Takes roaming partitions away and brings them back, and says how often.
fn roam(database: &Database, mut random: Rng, go_on: impl Fn() -> bool) -> u32 {
    let mut client = database.connect();
    // In a deadlock it is the other side that gives way, since it is the first to look for one.
    client.run("SET deadlock_timeout = '1h'");
    let roaming = (0..BLOCKS).filter(|&block| roams(block)).collect_vec();
    let mut trips = 0;
    while go_on() {
        let block = random.choice(&roaming).unwrap();
        let (name, bounds) = (format!("t_{block}"), workload::bounds(*block));
        if random.u32(..4) > 0 {
            client.run(&format!("ALTER TABLE t DETACH PARTITION {name} CONCURRENTLY"));
        }
        for step in [
            format!("DROP TABLE {name}"),
            format!(
                "CREATE TABLE {name} AS SELECT id, v, k FROM plain WHERE k / {KEYS_PER_BLOCK} = {block}"
            ),
            format!("CREATE INDEX ON {name} (k, v); ANALYZE {name}"),
            format!("ALTER TABLE t ATTACH PARTITION {name} {bounds}"),
        ] {
            client.run(&step);
            thread::sleep(Duration::from_millis(random.u64(..60)));
        }
        trips += 1;
    }
    trips
}

/// Turns pruning off for the whole server, briefly, again and again.
fn flip(database: &Database, go_on: impl Fn() -> bool) -> u32 {
    let mut client = database.connect();
    let mut flips = 0;
    while go_on() {
        for (value, milliseconds) in [("off", 100), ("on", 700)] {
            client.run(&format!("ALTER SYSTEM SET orprune.enable_or_clause_arm_pruning = {value}"));
            client.run("SELECT pg_reload_conf()");
            thread::sleep(Duration::from_millis(milliseconds));
        }
        flips += 1;
    }
    flips
}

#[test]
fn batches_stay_right_while_partitions_come_and_go() {
    let (server, database) = workload::start(&["deadlock_timeout=100ms"]);
    database.connect().run(&format!(
        "CREATE FUNCTION roams(k int) RETURNS boolean RETURN k / {KEYS_PER_BLOCK} % 3 = 1;
         CREATE FUNCTION moved(k int) RETURNS int RETURN (k + 3 * {KEYS_PER_BLOCK}) % {};",
        workload::KEYS
    ));

    let (database, go_on, mut random) = (&database, &crate::timer(), crate::random());
    let counts = thread::scope(|scope| {
        let mut worker = |templates| {
            let random = random.fork();
            scope.spawn(move || work(database, templates, random, go_on))
        };
        [
            ("reads", worker(&[&READ])),
            ("reads", worker(&[&READ])),
            ("writes", worker(&[&MOVE, &DELETE])),
            ("writes", worker(&[&MOVE, &DELETE])),
            ("partitions replaced", scope.spawn(move || roam(database, random, go_on))),
            ("flips", scope.spawn(move || flip(database, go_on))),
        ]
        .map(|(what, thread)| (what, thread.join().unwrap()))
    });
    println!("{counts:?}");
    assert!(counts.iter().all(|&(_, count)| count > 0), "some never got a turn");

    let differing = "(TABLE t EXCEPT ALL TABLE plain) UNION ALL (TABLE plain EXCEPT ALL TABLE t)";
    assert_eq!(database.connect().rows(differing), [""; 0]);
    workload::assert_log_is_clean(&server);
}
