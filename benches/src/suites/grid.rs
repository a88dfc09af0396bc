//! The wide grid: sizes, key types, layouts and statements, each beside the user's alternatives.

use itertools::iproduct;

use crate::bench::Bench;
use crate::query::{CUSTOM, GENERIC, Shape, Spread, Verb, Work};
use crate::report::{NO_LOSS, Report, ratio};
use crate::table::Layout::{Hash, List, Range, TwoLevel};
use crate::table::{KeyType, Table};
use crate::timing::Time;

pub const COLUMNS: &str = "Work | Off | On | Speed-up | Target | Plain table, off | `unnest`, off";

pub fn run(bench: &mut Bench) {
    let mut report = Report::new("The grid", COLUMNS);
    for work in [sizes(bench), variations(bench)].concat() {
        measure(bench, &mut report, work);
    }
}

/// Adds a row. Gives the times off, on, on a plain table and as a join to `unnest`.
pub fn measure(bench: &mut Bench, report: &mut Report, work: Work) -> Option<[Time; 4]> {
    let label = work.label();
    if !bench.begin(&label) {
        return None;
    }
    // Two races, so that a slow alternative does not leave the close pair with few runs.
    let [off, on] = bench.race([(work, false), (work, true)]);
    let [plain, unnest] = bench.glance([(work.on_plain_table(), false), (work.as_unnest(), false)]);
    let rewrite = if work.shape == Shape::OffKey { "none".into() } else { unnest.to_string() };
    report
        .row(format!("{label} | {off} | {on} | {} | {plain} | {rewrite}", ratio(off, on, NO_LOSS)));
    Some([off, on, plain, unnest])
}

fn sizes(bench: &Bench) -> Vec<Work> {
    let (partitions, keys): (&[usize], &[usize]) = match bench.quick {
        true => (&[2, 256], &[2, 100]),
        false => (&[2, 16, 64, 256, 1024], &[2, 10, 100, 1000, 10_000]),
    };
    // Larger ORs only run into the cap with pruning off, so one partition count shows them.
    iproduct!([Shape::Or, Shape::Any], partitions, keys)
        .filter(|&(shape, &count, &keys)| {
            shape == Shape::Any || count * keys <= 110_000 || count == 64
        })
        .map(|(shape, &count, &keys)| Work::new(bench.table(Hash(count)), shape, keys))
        .collect()
}

/// One thing changed at a time, from 100 keys on 64 hash partitions.
fn variations(bench: &Bench) -> Vec<Work> {
    let table = bench.table(Hash(64));
    let or = Work::new(table, Shape::Or, 100);
    let mut types = vec![KeyType::Text, KeyType::Bigint, KeyType::Uuid, KeyType::Timestamp];
    let mut layouts = vec![Range(64), TwoLevel(8, 8), List(64)];
    let mut shapes = vec![Shape::Or, Shape::Any];
    if bench.quick {
        types.truncate(1);
        layouts.truncate(2);
        shapes.truncate(1);
    }

    let mut changed = Vec::new();
    changed.extend(
        types.into_iter().map(|key_type| Work { table: Table { key_type, ..table }, ..or }),
    );
    changed.extend(layouts.into_iter().map(|layout| Work { table: bench.table(layout), ..or }));
    changed.extend([CUSTOM, GENERIC].map(|form| or.sent_as(form)));
    changed.extend([Verb::Update, Verb::Delete].map(|verb| Work { verb, ..or }));
    changed.push(Work { table: bench.table(Range(64)), spread: Spread::Skewed, ..or });
    changed.push(Work { settings: "SET jit = on", ..or });

    let mut works: Vec<_> =
        iproduct!(changed, shapes).map(|(work, shape)| Work { shape, ..work }).collect();
    works.push(Work { keys: 300, spread: Spread::OneKey, ..or });
    works.push(Work { keys: 10, shape: Shape::OffKey, ..or });
    works
}
