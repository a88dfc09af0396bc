//! The time of each report beside the planning time of the statement that it is about.

use std::time::Instant;

use orprune_harness::{Client, Sql};

use crate::bench::Bench;
use crate::query::{Shape, Work};
use crate::report::Target::AtMost;
use crate::report::{Report, judged, rounded};
use crate::table::Layout;

const FUNCTIONS: [&str; 3] = ["conjunct_stats", "shard_arms", "explain"];
const ARMS: [usize; 2] = [1000, 10_000];

pub fn run(bench: &mut Bench) {
    let table = bench.table(Layout::Hash(256));
    let columns =
        "Function | Shape | Planning | Report | Ratio | Target | At 10,000 arms | Growth | Target";
    let mut report = Report::new("Reports on 1,000 arms and 256 partitions", columns);
    for shape in [Shape::Or, Shape::In] {
        if !bench.begin(&format!("reports on {shape:?}")) {
            continue;
        }
        bench.load(table);
        let (mut client, runs) = (bench.database.connect(), if bench.quick { 5 } else { 21 });
        let [few, many] =
            ARMS.map(|arms| medians(&mut client, Work::new(table, shape, arms), runs));
        let [planning, times @ ..] = few;
        for ((function, time), longer) in FUNCTIONS.iter().zip(times).zip(&many[1..]) {
            report.row(format!(
                "`{function}` | {shape:?} | {} | {} | {} | {} | {}",
                rounded(planning),
                rounded(time),
                judged(time / planning, AtMost(2.0)),
                rounded(*longer),
                judged(longer / time, AtMost((ARMS[1] / ARMS[0]) as f64))
            ));
        }
    }
}

/// Milliseconds for planning, as EXPLAIN reports it, and for each function, at the client.
fn medians(client: &mut Client, work: Work, runs: usize) -> [f64; 4] {
    let mut round = |seed| {
        let sql = work.statement(seed).0;
        let plan = client.rows(&format!("EXPLAIN (COSTS OFF, SUMMARY) {sql}"));
        let planning = plan.iter().find_map(|line| line.strip_prefix("Planning Time: "));
        let planning = planning.and_then(|time| time.trim_end_matches(" ms").parse().ok());
        let [a, b, c] = FUNCTIONS.map(|function| {
            let (call, started) = (format!("SELECT * FROM orprune.{function}($1)"), Instant::now());
            client.execute(&call, &[&sql]).expect("the statement is valid");
            started.elapsed().as_secs_f64() * 1000.0
        });
        [planning.expect("EXPLAIN gives its planning time"), a, b, c]
    };
    let mut rounds: Vec<_> = (0..=runs as u64).map(&mut round).skip(1).collect();
    std::array::from_fn(|at| {
        rounds.sort_by(|a, b| a[at].total_cmp(&b[at]));
        rounds[runs / 2][at]
    })
}
