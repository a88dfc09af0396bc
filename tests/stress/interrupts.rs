//! Planning is cut short at any point, and the connection then plans as it did before.

use std::collections::BTreeMap;
use std::thread;
use std::time::Instant;

use itertools::Itertools;
use orprune_harness::{Sql, describe};
use postgres::error::SqlState;

use crate::traps;
use crate::workload::{self, Batch, KEYS, READ};

/// Statements whose planning takes long, and goes through different parts of the library.
fn slow_to_plan() -> [String; 4] {
    let arms =
        |count: u32, arm: fn(u32) -> String| (0..count).map(|i| arm(i * 7 % KEYS)).join(" OR ");
    let joins = (1..14).map(|i| format!("JOIN plain p{i} ON p{i}.k = p{}.id", i - 1)).join(" ");
    [
        format!("t WHERE {}", arms(5000, |k| format!("(k = {k} AND v = {})", k % 5))),
        format!("t WHERE {}", arms(500, |k| format!("(k BETWEEN {k} AND {k} + 2 AND v > 1)"))),
        format!(
            "t JOIN plain p USING (id) WHERE {}",
            arms(200, |k| format!("(t.k = {k} AND p.v < t.v + {k})"))
        ),
        format!("t p0 {joins} WHERE p0.k IN (1, 201, 401)"),
    ]
}

#[test]
fn a_connection_plans_correctly_after_cancels_timeouts_and_nested_errors() {
    let (server, database) = workload::start(&["orprune.enable_join_reorder=on", "autovacuum=off"]);
    traps::install(&database);
    let (mut client, mut canceller) = (workload::connect(&database, &[&READ]), database.connect());
    traps::prepare(&mut client);
    let cancel = format!("SELECT pg_cancel_backend({})", client.value("SELECT pg_backend_pid()"));

    // These are parsed once, so all the time of an EXPLAIN is the planner's, or the printer's.
    let statements = slow_to_plan().into_iter().enumerate().map(|(i, rest)| {
        client.run(&format!("PREPARE slow_{i} AS SELECT count(*) FROM {rest}"));
        let (execute, started) = (format!("EXECUTE slow_{i}"), Instant::now());
        let plan = client.plan(&execute);
        (execute, plan, started.elapsed())
    });
    let statements = statements.collect_vec();

    let (go_on, mut random) = (crate::timer(), crate::random());
    let mut interrupted = BTreeMap::<_, u32>::new();
    while go_on() {
        let (execute, plan, duration) = random.choice(&statements).unwrap();
        let (delay, by_timeout) = (duration.mul_f64(random.f64()), random.bool());
        let timeout = if by_timeout { delay.as_millis() + 1 } else { 0 };
        // The last statement takes a timeout that comes too late for EXPLAIN to notice.
        let sql = format!(
            "DISCARD PLANS; SET LOCAL statement_timeout = {timeout}; EXPLAIN {execute};
             SET LOCAL statement_timeout = 0; SELECT"
        );
        let result = thread::scope(|scope| {
            if !by_timeout {
                scope.spawn(|| {
                    thread::sleep(delay);
                    canceller.run(&cancel);
                });
            }
            client.try_rows(&sql)
        });
        if let Err(error) = result {
            assert_eq!(error.code(), Some(&SqlState::QUERY_CANCELED), "{}", describe(&error));
            *interrupted.entry(if by_timeout { "timeouts" } else { "cancels" }).or_default() += 1;
        }
        assert!(client.plan(execute) == *plan, "the plan of {execute} has changed");

        workload::change_plan_cache_mode(&mut client, &mut random);
        for _ in 0..5 {
            traps::spring_one(&mut client, &mut random);
            *interrupted.entry("traps").or_default() += 1;
            Batch::new(&mut random, 40).assert_read_is_right(&mut client);
        }
    }
    println!("{interrupted:?}");
    assert_eq!(interrupted.len(), 3, "some kind of interrupt never came in time");
    workload::assert_log_is_clean(&server);
}
