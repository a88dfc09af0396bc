//! Very large statements: the time and memory that planning takes, and how soon it can be
//! cancelled.

use std::time::{Duration, Instant};

use itertools::Itertools;
use orprune_harness::{Client, Sql, hash_partitions};

use crate::bench::Bench;
use crate::report::{Report, rounded};

const TIME_CAP: Duration = Duration::from_secs(10);
const MEMORY_CAP_MB: u64 = 4096;

/// At this many points spread over its planning, a statement is cancelled.
const CANCELS: u32 = 7;

pub fn run(bench: &mut Bench) {
    let size = |full: usize| if bench.quick { full / 10 } else { full };
    let (arms, elements, partitions) = (size(100_000), size(1_000_000), size(10_000));
    let or = |arms: usize, arm: fn(usize) -> String| (1..=arms).map(arm).join(" OR ");
    let pair = |i| format!("(k = {i} AND v = {i})");
    let cases = [
        (64, format!("{arms} arms"), or(arms, pair)),
        (
            64,
            format!("{elements} elements"),
            format!("k = ANY('{{{}}}')", (1..=elements).join(",")),
        ),
        (partitions, format!("{partitions} arms"), or(partitions, pair)),
        (
            2,
            format!("{} arms that reach every shard", arms / 10),
            or(arms / 10, |i| format!("(k > {i} AND v = {i})")),
        ),
    ];

    let columns = "Work | Off | On | Off (MB) | On (MB) | Slowest cancel, off | Slowest cancel, on";
    let mut report = Report::new("Planning very large statements", columns);
    for (partitions, what, filter) in cases {
        let label = format!("{what} on {partitions} partitions");
        if !bench.begin(&label) {
            continue;
        }
        let create = "CREATE TABLE large (k int, v int, PRIMARY KEY (k, v)) PARTITION BY HASH (k)";
        bench.admin.run(&format!("{create}; {}", hash_partitions("large", partitions)));
        let [off, on] =
            [false, true].map(|pruning| measure(bench.database.connect(), pruning, &filter));
        let cells = (0..3).flat_map(|column| [&off[column], &on[column]]).join(" | ");
        report.row(format!("{label} | {cells}"));
        bench.admin.run("DROP TABLE large");
    }
}

/// Milliseconds, megabytes and the longest wait for a cancel, in one new connection.
fn measure(mut client: Client, pruning: bool, filter: &str) -> [String; 3] {
    client.set_pruning(pruning);
    // With a parameter it is planned anew each time, and with that limit it reads nothing.
    client.run("EXPLAIN SELECT * FROM large; SET plan_cache_mode = force_custom_plan");
    client.run(&format!("PREPARE large (int) AS SELECT * FROM large WHERE {filter} LIMIT $1"));
    let before = client.backend_kilobytes("VmSize");
    client.limit_memory(MEMORY_CAP_MB);

    let plan_within = |client: &mut Client, limit: Duration| {
        client.run(&format!("SET statement_timeout = {}", limit.as_millis().max(1)));
        let started = Instant::now();
        let finished = client.try_rows("EXECUTE large (0)").is_ok();
        let time = started.elapsed();
        // A timeout that is due only now may hit the next statement.
        while client.try_rows("RESET statement_timeout").is_err() && !client.is_closed() {}
        (time, finished)
    };
    let (time, finished) = plan_within(&mut client, TIME_CAP);
    let memory = (client.backend_kilobytes("VmPeak") - before) as f64 / 1024.0;
    // The first run also pays for the system's handing out new memory.
    let time = if finished { time.min(plan_within(&mut client, TIME_CAP).0) } else { time };
    let limits = (1..=CANCELS).filter(|_| finished).map(|step| time * step / (CANCELS + 1));
    let wait = limits.map(|limit| plan_within(&mut client, limit).0.saturating_sub(limit)).max();

    let mark = if finished { "" } else { ">" };
    let ms = |time: Duration| rounded(time.as_secs_f64() * 1000.0);
    [
        format!("{mark}{}", ms(time)),
        format!("{mark}{}", rounded(memory)),
        wait.map_or("not tried".into(), ms),
    ]
}
