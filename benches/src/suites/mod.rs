//! A suite is one file with a `run` function, and one line in [`ALL`].

mod chart;
mod citus;
mod clients;
mod grid;
mod joins;
mod limits;
mod main_job;
mod overhead;
mod plain;
mod reports;
mod runtime;
mod shards;

use crate::bench::Bench;
use crate::query::Work;
use crate::report::{Report, Target, ratio};

type Suite = fn(&mut Bench);

pub const ALL: [(&str, Suite); 12] = [
    ("main", main_job::run),
    ("overhead", overhead::run),
    ("shards", shards::run),
    ("runtime", runtime::run),
    ("plain", plain::run),
    ("reports", reports::run),
    ("chart", chart::run),
    ("clients", clients::run),
    ("joins", joins::run),
    ("grid", grid::run),
    ("limits", limits::run),
    ("citus", citus::run),
];

/// Prints a table of each work's time with pruning off and on.
fn off_against_on(bench: &mut Bench, title: &str, cells: impl IntoIterator<Item = (Work, Target)>) {
    let mut report = Report::new(title, "Work | Off | On | Speed-up | Target");
    for (work, target) in cells {
        if bench.begin(&work.label()) {
            let [off, on] = bench.race([(work, false), (work, true)]);
            report.row(format!("{} | {off} | {on} | {}", work.label(), ratio(off, on, target)));
        }
    }
}
