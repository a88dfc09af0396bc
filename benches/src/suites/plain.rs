//! A partitioned table with pruning, against the same rows in one plain table without.

use crate::bench::Bench;
use crate::query::{Shape, Work};
use crate::report::Target::AtLeast;
use crate::report::{Report, ratio};
use crate::table::Layout::Hash;

pub fn run(bench: &mut Bench) {
    let columns = "Work | Plain table, off | On | Speed-up | Target";
    let mut report = Report::new("Against one plain table", columns);
    let cells = [
        (Shape::Or, 1000, 1.5),
        (Shape::TupleIn, 1000, 1.5),
        (Shape::Or, 5000, 3.0),
        (Shape::Any, 1000, 0.6),
    ];
    for (shape, keys, target) in cells {
        let work = Work::new(bench.table(Hash(64)), shape, keys);
        if bench.begin(&work.label()) {
            let [plain, on] = bench.race([(work.on_plain_table(), false), (work, true)]);
            report.row(format!(
                "{} | {plain} | {on} | {}",
                work.label(),
                ratio(plain, on, AtLeast(target))
            ));
        }
    }
}
