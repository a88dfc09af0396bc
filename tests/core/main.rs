//! Judges what PostgreSQL's own suites printed under `scripts/core-suites`, in `CORE_RESULTS`.
//!
//! With pruning off every test must pass as it stands. That output is then the measure for the
//! other modes, which spares choosing among the variants of an expected file.

mod judge;
mod output;

use std::fs;
use std::path::{Path, PathBuf};

use itertools::Itertools;
use orprune_harness::option;

fn results(mode: &str) -> PathBuf {
    option::<PathBuf>("CORE_RESULTS").expect("run this with make test-core").join(mode)
}

fn entries(folder: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    let entries = fs::read_dir(folder).unwrap_or_else(|e| panic!("{}: {e}", folder.display()));
    entries.map(|entry| entry.unwrap().path()).sorted()
}

fn suites(mode: &str) -> Vec<PathBuf> {
    let suites = entries(&results(mode)).filter(|path| path.is_dir()).collect_vec();
    assert!(!suites.is_empty(), "no suite ran");
    suites
}

/// Some tests print text in other encodings.
fn read(path: &Path) -> String {
    let bytes = fs::read(path).unwrap_or_else(|e| panic!("{}: {e}", path.display()));
    String::from_utf8_lossy(&bytes).into_owned()
}

fn assert_only_plans_and_order_differ(mode: &str) {
    let outputs = suites("off").into_iter().flat_map(|suite| entries(&suite.join("results")));
    let outputs = outputs.filter(|path| path.extension().is_some_and(|suffix| suffix == "out"));
    let verdicts = outputs.map(|stock| {
        let ours = results(mode).join(stock.strip_prefix(results("off")).unwrap());
        let verdict = judge::compare(&read(&stock), &read(&ours));
        verdict.map_err(|fault| format!("{}, {fault}", ours.display()))
    });
    let (allowed, faults): (Vec<_>, Vec<_>) = verdicts.partition_result();
    assert!(faults.is_empty(), "{}", faults.join("\n\n"));

    let (tests, differences) = (allowed.len(), allowed.into_iter().flatten().counts());
    println!("{mode}: {tests} tests, with these differences: {differences:?}");
    if results(mode).join("regress").exists() {
        assert!(!differences.is_empty(), "no plan changed, so the library was not at work");
    }
}

#[test]
fn with_pruning_off_nothing_differs() {
    for suite in suites("off") {
        let diffs = suite.join("regression.diffs");
        assert!(!diffs.exists(), "{}:\n{:.5000}", diffs.display(), read(&diffs));
    }
}

#[test]
fn with_pruning_on_only_plans_and_order_differ() {
    assert_only_plans_and_order_differ("on");
}

#[test]
fn with_join_reordering_too_only_plans_and_order_differ() {
    assert_only_plans_and_order_differ("reorder");
}
