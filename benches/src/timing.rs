//! Timing rivals fairly: in turns, on the same keys, each in its own warm connection.

use std::process::Command;
use std::time::{Duration, Instant};

use itertools::Itertools;
use orprune_harness::{Client, Database, Sql, describe};
use postgres::Statement;
use postgres::error::SqlState;

use crate::query::{Form, Verb, Work};

#[derive(Clone, Copy)]
pub struct Budget {
    /// A statement that takes longer is cancelled, and not run again.
    pub cap: Duration,
    /// After the least number of runs, a race ends when it has taken this long.
    pub spend: Duration,
    pub least_runs: usize,
}

const MOST_RUNS: usize = 2000;

#[derive(Clone, Copy)]
pub struct Time {
    pub ms: f64,
    /// The true time is longer than `ms`.
    pub capped: bool,
}

/// One way to do the work.
pub struct Contender {
    client: Client,
    work: Work,
    prepared: Option<Statement>,
    /// The time at which it was cancelled, once that has happened.
    capped: Option<Time>,
}

impl Contender {
    pub fn new(database: &Database, work: Work, pruning: bool, cap: Duration) -> Self {
        let mut client = database.connect();
        client.set_pruning(pruning);
        // Reads the catalog entries of every shard into this connection's caches.
        client.run(&format!("EXPLAIN SELECT * FROM {} WHERE v = 0", work.table.name()));
        let prepared = match work.form {
            Form::Literal => None,
            Form::Prepared(mode) => {
                client.run(&format!("SET plan_cache_mode = {mode}"));
                Some(client.prepare(&work.statement(0).0).expect("the statement is valid"))
            }
        };
        client.run(&format!("SET statement_timeout = {}; {}", cap.as_millis(), work.settings));
        Self { client, work, prepared, capped: None }
    }

    /// Runs the statement once and rolls back any change. Gives the time and the number of rows.
    pub fn run(&mut self, seed: u64) -> (Time, Option<u64>) {
        if let Some(time) = self.capped {
            return (time, None);
        }
        let (sql, arguments) = self.work.statement(seed);
        let arguments = arguments.iter().map(|argument| &**argument as _).collect_vec();
        let writes = self.work.verb != Verb::Select;
        if writes {
            self.client.run("BEGIN");
        }
        let started = Instant::now();
        let rows = match &self.prepared {
            Some(statement) => self.client.execute(statement, &arguments),
            None => self.client.simple_query(&sql).map(|messages| match messages.last() {
                Some(postgres::SimpleQueryMessage::CommandComplete(rows)) => *rows,
                _ => unreachable!("a statement ends with its row count"),
            }),
        };
        let time = Time { ms: started.elapsed().as_secs_f64() * 1000.0, capped: rows.is_err() };
        if writes {
            self.client.run("ROLLBACK");
        }
        if let Err(error) = &rows {
            let timed_out = error.code() == Some(&SqlState::QUERY_CANCELED);
            assert!(timed_out, "{}: {}", self.work.label(), describe(error));
            self.capped = Some(time);
        }
        (time, rows.ok())
    }
}

/// Binds a backend to the last CPU that we may use. Left to the scheduler, one rival may share
/// a CPU with the client while another does not, which outweighs a short statement.
pub fn pin(client: &mut Client) {
    let status = std::fs::read_to_string("/proc/self/status").expect("this is Linux");
    let allowed = status.lines().find(|line| line.starts_with("Cpus_allowed_list"));
    let cpu = allowed.and_then(|line| line.rsplit(['\t', ',', '-']).next()).expect("a CPU");
    let backend = client.value("SELECT pg_backend_pid()");
    let pinned = Command::new("taskset").args(["--cpu-list", "--pid", cpu, &backend]).output();
    assert!(pinned.is_ok_and(|output| output.status.success()), "taskset failed");
}

/// Runs each contender once on the same fresh keys. `first` rotates, so that none always finds
/// the pages cold. Contenders that send the same statement must agree on the number of rows.
fn round<const N: usize>(contenders: &mut [Contender; N], first: usize) -> [Time; N] {
    let seed = fastrand::u64(..);
    let mut results = [None; N];
    for i in (0..N).map(|i| (i + first) % N) {
        results[i] = Some(contenders[i].run(seed));
    }
    let results = results.map(|result| result.expect("each has run"));
    let counts =
        contenders.iter().zip(&results).filter_map(|(c, (_, rows))| Some((c.work, (*rows)?)));
    for ((a, a_rows), (b, b_rows)) in counts.collect_vec().into_iter().tuple_combinations() {
        let alike = (a.shape, a.keys) == (b.shape, b.keys);
        assert!(!alike || a_rows == b_rows, "{}: {a_rows} rows against {b_rows}", a.label());
    }
    results.map(|(time, _)| time)
}

/// The median time of each contender, after a warm-up.
pub fn race<const N: usize>(mut contenders: [Contender; N], budget: Budget) -> [Time; N] {
    contenders.iter_mut().for_each(|contender| pin(&mut contender.client));
    // The plan cache makes its choice at the sixth execution.
    let undecided = contenders.iter().any(|c| c.work.form == crate::query::AUTO);
    for first in 0..if undecided { 7 } else { 1 } {
        round(&mut contenders, first);
    }
    medians(budget, |first| round(&mut contenders, first))
}

/// Repeats a round, which is told who goes first, for as long as the budget allows.
pub fn medians<const N: usize>(
    budget: Budget,
    mut round: impl FnMut(usize) -> [Time; N],
) -> [Time; N] {
    let started = Instant::now();
    let mut rounds = Vec::new();
    while rounds.len() < budget.least_runs
        || (rounds.len() < MOST_RUNS && started.elapsed() < budget.spend)
    {
        rounds.push(round(rounds.len()));
    }
    std::array::from_fn(|i| {
        let mut times = rounds.iter().map(|round| round[i]).sorted_by(|a, b| a.ms.total_cmp(&b.ms));
        times.nth(rounds.len() / 2).expect("there was a round")
    })
}

/// The mean time of each contender over its first executions, with no warm-up.
pub fn mean_of_first<const N: usize>(mut contenders: [Contender; N], runs: usize) -> [Time; N] {
    let rounds = (0..runs).map(|first| round(&mut contenders, first)).collect_vec();
    std::array::from_fn(|i| Time {
        ms: rounds.iter().map(|round| round[i].ms).sum::<f64>() / runs as f64,
        capped: rounds.iter().any(|round| round[i].capped),
    })
}
