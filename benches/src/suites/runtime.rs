//! Keys that are known only at execution: generic plans, subquery arrays and joins to `unnest`.

use itertools::iproduct;

use crate::bench::Bench;
use crate::query::{AUTO, GENERIC, Shape, Work};
use crate::report::Target::AtLeast;
use crate::report::{NO_LOSS, Report, ratio};
use crate::table::Layout::Hash;
use crate::timing::mean_of_first;

pub fn run(bench: &mut Bench) {
    let table = bench.table(Hash(64));
    let cells = [
        (Work::new(table, Shape::Any, 1000).sent_as(GENERIC), AtLeast(8.0)),
        (Work::new(bench.table(Hash(256)), Shape::Any, 10).sent_as(GENERIC), AtLeast(4.0)),
        (Work::new(table, Shape::AnySubquery, 1000), AtLeast(4.0)),
        (Work::new(table, Shape::Unnest, 1000), AtLeast(10.0)),
    ];
    // These wait mostly for memory, and so vary more from one round to the next.
    bench.patience = 6;
    super::off_against_on(bench, "Keys known only at execution", cells);
    bench.patience = 1;

    let sizes =
        if bench.quick { &[(2, 2)][..] } else { &[(2, 2), (2, 100), (16, 10), (64, 2), (64, 100)] };
    let small: Vec<_> = iproduct!(sizes, [Shape::Any, Shape::In, Shape::Or])
        .map(|(&(count, keys), shape)| Work::new(bench.table(Hash(count)), shape, keys))
        .map(|work| (work.sent_as(AUTO), NO_LOSS))
        .collect();
    super::off_against_on(bench, "Prepared statements under the default plan cache", small);

    first_executions(bench, Work::new(table, Shape::Or, 1000).sent_as(AUTO));
}

/// The mean takes in the generic plan that the server builds, once, at the sixth execution. With
/// pruning off every execution takes seconds, so that side stops soon after it.
fn first_executions(bench: &mut Bench, work: Work) {
    let (off_runs, on_runs) = (7, 100);
    let label =
        format!("{}, mean of the first {on_runs} executions ({off_runs} when off)", work.label());
    if bench.begin(&label) {
        let work = Work { settings: "SET statement_timeout = '60s'", ..work };
        let [off] = mean_of_first([bench.contender(work, false)], off_runs);
        let [on] = mean_of_first([bench.contender(work, true)], on_runs);
        let mut report = Report::new("Parameterised arms", "Work | Off | On | Speed-up | Target");
        report.row(format!("{label} | {off} | {on} | {}", ratio(off, on, AtLeast(20.0))));
    }
}
