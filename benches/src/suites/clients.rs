//! Throughput under concurrent clients.

use std::time::{Duration, Instant};

use crate::bench::Bench;
use crate::query::{AUTO, Shape, Work};
use crate::report::{NO_LOSS, Report, judged, rounded};
use crate::table::Layout::Hash;
use crate::timing::Contender;

const CLIENTS: usize = 4;
const TURNS: u32 = 3;

pub fn run(bench: &mut Bench) {
    let mut report = Report::new("Statements a second", "Work | Off | On | Speed-up | Target");
    let table = bench.table(Hash(64));
    for work in [Work::new(table, Shape::Or, 100), Work::new(table, Shape::Any, 100).sent_as(AUTO)]
    {
        let label = format!("{}, {CLIENTS} clients", work.label());
        if !bench.begin(&label) {
            continue;
        }
        let mut teams = [false, true].map(|on| [(); CLIENTS].map(|()| bench.contender(work, on)));
        let mut rates = [0.0; 2];
        for i in (0..TURNS).flat_map(|_| 0..2) {
            rates[i] += throughput(&mut teams[i], bench.budget().spend) / f64::from(TURNS);
        }
        let [off, on] = rates.map(rounded);
        report.row(format!("{label} | {off} | {on} | {}", judged(rates[1] / rates[0], NO_LOSS)));
    }
}

fn throughput(team: &mut [Contender], duration: Duration) -> f64 {
    let started = Instant::now();
    let work = |contender: &mut Contender| {
        let runs = std::iter::repeat_with(|| contender.run(fastrand::u64(..)).0);
        let finished = runs.take_while(|time| !time.capped && started.elapsed() < duration).count();
        (finished + 1) as f64 / started.elapsed().as_secs_f64()
    };
    std::thread::scope(|scope| {
        let threads: Vec<_> = team.iter_mut().map(|c| scope.spawn(move || work(c))).collect();
        threads.into_iter().map(|thread| thread.join().expect("a client failed")).sum()
    })
}
