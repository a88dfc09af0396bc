//! Inheritance children, shards on other servers, and ORs that span a join.

use crate::bench::Bench;
use crate::query::{Shape, Work};
use crate::report::Target::{AtLeast, AtMost};
use crate::report::{Report, ratio};
use crate::table::Layout::{Foreign, Hash, Inherited};
use crate::table::Table;

pub fn run(bench: &mut Bench) {
    let settings = "SET orprune.trust_foreign_bounds = on";
    let foreign = |shape| Work { settings, ..Work::new(bench.table(Foreign(16)), shape, 1000) };
    let join = Work::new(bench.table(Hash(64)), Shape::JoinOr, 200);
    let never_analysed = Table { parent_analysed: false, ..join.table };
    let partitionwise = Work { settings: "SET enable_partitionwise_join = on", ..join };
    let cells = [
        (Work::new(bench.table(Inherited(64)), Shape::Or, 1000), AtLeast(40.0)),
        (foreign(Shape::Or), AtLeast(9.0)),
        (foreign(Shape::Any), AtLeast(2.5)),
        (join, AtLeast(10.0)),
        (partitionwise, AtLeast(10.0)),
    ];
    super::off_against_on(bench, "Other kinds of shard, and joins", cells);

    let columns = "Work | Plain tables, off | On | Time | Target";
    let mut report = Report::new("A long OR across a join", columns);
    for table in [join.table, never_analysed] {
        let work = Work { keys: 1000, table, ..join };
        if bench.begin(&work.label()) {
            let [plain, on] = bench.race([(work.on_plain_table(), false), (work, true)]);
            report.row(format!(
                "{} | {plain} | {on} | {}",
                work.label(),
                ratio(on, plain, AtMost(2.0))
            ));
        }
    }
}
