//! One connection runs many statements, some of which fail, and does not grow.

use fastrand::Rng;
use orprune_harness::{Client, Sql, option};

use crate::traps;
use crate::workload::{self, Batch, READ};

/// Over 100,000 statements, this is less than the smallest allocation for each.
const SLACK: i64 = 1 << 20;

const ROUND: u32 = 500;

fn run_round(client: &mut Client, random: &mut Rng) {
    client.run("DISCARD PLANS");
    for done in 0..ROUND {
        if done % 10 == 0 {
            traps::spring_one(client, random);
        } else {
            Batch::new(random, 12).assert_read_is_right(client);
        }
    }
}

/// The bytes in the server's memory contexts, and in the whole process. Only the second includes
/// what Rust allocates.
fn footprint(client: &mut Client) -> [i64; 2] {
    // Each time, the same plans are in the cache.
    client.run("SET plan_cache_mode = force_generic_plan");
    run_round(client, &mut crate::random());
    [
        "SELECT sum(total_bytes) FROM pg_backend_memory_contexts",
        r"SELECT 1024 * substring(pg_read_file('/proc/self/status'), 'RssAnon:\s*(\d+)')::bigint",
    ]
    .map(|sql| client.value(sql).parse().unwrap())
}

#[test]
fn memory_stays_flat() {
    let statements: u32 = option("STATEMENTS").unwrap_or(100_000);
    let (server, database) = workload::start(&["autovacuum=off"]);
    traps::install(&database);
    let mut client = workload::connect(&database, &[&READ]);
    traps::prepare(&mut client);

    let mut random = crate::random();
    // The first statements fill the caches.
    let [before, after] = [10_000, statements].map(|count| {
        for _ in 0..count.div_ceil(ROUND) {
            workload::change_plan_cache_mode(&mut client, &mut random);
            run_round(&mut client, &mut random);
        }
        footprint(&mut client)
    });
    println!("bytes in contexts and in all: {before:?}; after {statements} statements: {after:?}");
    assert!(before.iter().zip(after).all(|(before, after)| after - before < SLACK));
    workload::assert_log_is_clean(&server);
}
