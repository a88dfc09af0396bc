//! Times batches with pruning off and on, side by side, and prints Markdown tables.
//!
//! Progress goes to standard error. Options, from the environment:
//!
//! - `QUICK=1`: a tenth of the rows, fewer runs, a lower cap and fewer cells
//! - `SUITES="main grid"`: only these suites
//! - `CELLS="text"`: only cells whose label contains this
//! - `CHART=path`: where the `chart` suite draws (default `docs/benchmark.svg`, but under
//!   `target/` in quick mode)

mod bench;
mod query;
mod report;
mod suites;
mod table;
mod timing;

use orprune_harness::option;

fn main() {
    let wanted: String = option("SUITES").unwrap_or_default();
    let wanted: Vec<_> = wanted.split([' ', ',']).filter(|name| !name.is_empty()).collect();
    let names = suites::ALL.map(|(name, _)| name);
    if let Some(unknown) = wanted.iter().find(|name| !names.contains(name)) {
        eprintln!("there is no suite {unknown}; choose from {}", names.join(", "));
        std::process::exit(2);
    }

    let mut bench = bench::Bench::start();
    println!("{}", bench.conditions());
    for (name, suite) in suites::ALL {
        // Most servers have no Citus.
        if (wanted.is_empty() && name != "citus") || wanted.contains(&name) {
            suite(&mut bench);
        }
    }
}
