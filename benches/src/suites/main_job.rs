//! A batch of literal keys on hash partitions: time, growth and planner memory.

use orprune_harness::Sql;

use crate::bench::Bench;
use crate::query::{Shape, Work};
use crate::report::Target::{AtLeast, AtMost};
use crate::report::{Report, judged, ratio};
use crate::table::Layout::Hash;

pub fn run(bench: &mut Bench) {
    let table = bench.table(Hash(64));
    let targets = [(Shape::Or, 80.0), (Shape::TupleIn, 70.0), (Shape::Any, 8.0)];
    let cells = targets.map(|(shape, target)| (Work::new(table, shape, 1000), AtLeast(target)));
    super::off_against_on(bench, "A batch of keys", cells);

    let base = Work::new(table, Shape::Or, 1000);
    growth(bench, base);
    planner_memory(bench, base);
}

fn growth(bench: &mut Bench, base: Work) {
    let mut report =
        Report::new("Growth, with pruning on", "Change | Before | After | Time | Target");
    let changes = [
        ("10 times the arms", Work { keys: base.keys * 10, ..base }, 12.0),
        ("4 times the partitions", Work { table: bench.table(Hash(256)), ..base }, 2.0),
    ];
    for (label, grown, target) in changes {
        if bench.begin(label) {
            let [before, after] = bench.race([(base, true), (grown, true)]);
            report.row(format!(
                "{label} | {before} | {after} | {}",
                ratio(after, before, AtMost(target))
            ));
        }
    }
}

fn planner_memory(bench: &mut Bench, work: Work) {
    if !bench.begin("planner memory") {
        return;
    }
    let version: u32 = bench.admin.value("SHOW server_version_num").parse().expect("a number");
    if version < 170_000 {
        return println!(
            "\nPlanner memory was not measured: EXPLAIN (MEMORY) needs PostgreSQL 17."
        );
    }
    bench.load(work.table);
    let (sql, _) = work.statement(fastrand::u64(..));
    let mut client = bench.database.connect();
    let [off, on] = [false, true].map(|pruning| {
        client.set_pruning(pruning);
        let plan = client.rows(&format!("EXPLAIN (MEMORY) {sql}"));
        let used =
            plan.iter().find_map(|line| line.split_once("Memory: used=")?.1.split_once("kB"));
        used.expect("EXPLAIN shows memory").0.parse::<f64>().expect("a number") / 1024.0
    });
    let mut report = Report::new("Planner memory", "Work | Off (MB) | On (MB) | Less by | Target");
    report.row(format!(
        "{} | {off:.1} | {on:.1} | {}",
        work.label(),
        judged(off / on, AtLeast(20.0))
    ));
}
