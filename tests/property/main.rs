//! The guarantee, tested on random statements: pruning changes no result and adds no error.
//!
//! A failure is shrunk and printed as a script for `scripts/with-server psql`. Options, from the
//! environment: `CASES` (how many), `SEED`, and `LAYOUT` (only layouts whose name contains it).

mod cases;
mod filters;
mod layouts;
mod oracle;
mod reports;
mod values;
mod writer;

use std::cell::RefCell;
use std::collections::BTreeMap;

use oracle::{Oracle, Verdict, reproduction};
use orprune_harness::{PRELOAD, Server, option};
use proptest::test_runner::{Config, RngAlgorithm, RngSeed, TestCaseError, TestError, TestRunner};

/// A long run starts a new database this often, before rolled-back writes bloat the tables.
const CASES_PER_ROUND: u32 = 10_000;

/// The plans of this many cases are compared in each round, which takes longer than running them.
const EXPLAINED_PER_ROUND: u32 = 1000;

/// Without autovacuum the statistics, and so the plans, depend on the seed alone.
const SETTINGS: [&str; 5] =
    [PRELOAD, "autovacuum=off", "jit=off", "statement_timeout=20s", "max_parallel_workers=1"];

#[derive(Debug, Default)]
struct Tally {
    verdicts: BTreeMap<Verdict, u32>,
    explained: u32,
    /// Of those, the cases in which pruning changed the plan, and there were rows to get right.
    pruned_with_rows: u32,
}

fn config(seed: u64, cases: u32) -> Config {
    Config {
        cases,
        rng_seed: RngSeed::Fixed(seed),
        rng_algorithm: RngAlgorithm::XorShift,
        failure_persistence: None,
        max_shrink_iters: 20_000,
        max_shrink_time: 60_000,
        ..Config::default()
    }
}

fn fail_on(result: Result<(), TestError<cases::Case>>, seed: u64) {
    match result {
        Ok(()) => {}
        Err(TestError::Fail(why, case)) => panic!("{}\n-- SEED={seed}: {why}", reproduction(&case)),
        Err(TestError::Abort(why)) => panic!("{why}"),
    }
}

fn run_round(server: &Server, seed: u64, cases: u32, tally: &RefCell<Tally>) {
    let wanted: String = option("LAYOUT").unwrap_or_default();
    let mut layouts = layouts::all();
    layouts.retain(|layout| layout.name.contains(&wanted));
    assert!(!layouts.is_empty(), "LAYOUT={wanted} matches none of {:?}", layouts::all());

    let oracle = RefCell::new(Oracle::new(server));
    let mut runner = TestRunner::new(config(seed, cases));
    let enough = tally.borrow().explained + EXPLAINED_PER_ROUND;
    let result = runner.run(&cases::case(layouts), |case| {
        let (mut oracle, mut tally) = (oracle.borrow_mut(), tally.borrow_mut());
        let verdict = oracle.judge(&case).map_err(TestCaseError::fail)?;
        *tally.verdicts.entry(verdict).or_default() += 1;
        if tally.explained < enough {
            let is_pruned = oracle.changes_plan(&case).map_err(TestCaseError::fail)?;
            tally.explained += 1;
            tally.pruned_with_rows += u32::from(is_pruned && verdict == Verdict::RightRows);
        }
        Ok(())
    });
    fail_on(result, seed);
}

#[test]
fn pruning_changes_no_result() {
    let cases = option("CASES").unwrap_or(1000);
    let first_seed = option("SEED").unwrap_or(1);
    let server = Server::start(&SETTINGS);

    let tally = RefCell::<Tally>::default();
    for (seed, done) in (first_seed..).zip((0..cases).step_by(CASES_PER_ROUND as usize)) {
        run_round(&server, seed, CASES_PER_ROUND.min(cases - done), &tally);
        println!("after SEED={seed}: {:?}", tally.borrow());
    }

    // A generator that has drifted into statements that fail, or that are never pruned, tests
    // nothing. One layout alone may rightly never be pruned.
    let Tally { verdicts, explained, pruned_with_rows } = tally.into_inner();
    let count = |verdict| verdicts.get(&verdict).copied().unwrap_or(0);
    if option::<String>("LAYOUT").is_none() && cases >= 500 {
        assert!(pruned_with_rows > explained / 10, "too few cases were pruned");
        assert!(count(Verdict::FailsOnStock) < cases / 10, "too many cases fail on stock");
        assert!(count(Verdict::WrongOnStock) < cases / 50, "the copy is not a faithful one");
    }
}
