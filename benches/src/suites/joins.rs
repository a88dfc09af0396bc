//! Join reordering against the default settings, and against raising the collapse limits.

use std::time::Instant;

use fastrand::Rng;
use itertools::Itertools;
use orprune_harness::{Client, Sql};

use crate::bench::Bench;
use crate::report::{Report, Target, judged, ratio, rounded};
use crate::timing::{Budget, Time, medians, pin};

const DEFAULTS: &str = "";
const REORDER: &str = "SET orprune.enable_join_reorder = on";
const GEQO: &str = "SET join_collapse_limit = 100; SET from_collapse_limit = 100";
const EXHAUSTIVE: &str =
    "SET join_collapse_limit = 100; SET from_collapse_limit = 100; SET geqo = off";

/// The cases for which an exhaustive search ends within a second.
const SEARCHABLE: &str = "name ~ '^(star_(09|11|12)|snow_1|chain_[12]|samekey_10|orm_1[135]|ext_)'";

struct Case {
    name: String,
    query: String,
}

pub fn run(bench: &mut Bench) {
    for file in ["cases", "wide", "skewed"] {
        let path = format!("{}/joins/{file}.sql", env!("CARGO_MANIFEST_DIR"));
        let mut psql = bench.database.program("psql");
        let loaded = psql.args(["-Xq", "-v", "ON_ERROR_STOP=1", "-f", &path]).status();
        assert!(loaded.is_ok_and(|status| status.success()), "{path} did not load");
    }
    unlucky(bench);
    estimated_costs(bench);
    planning(bench);
    skewed(bench);
}

fn unlucky(bench: &mut Bench) {
    if !bench.begin("joins, unlucky") {
        return;
    }
    let mut report = Report::new(
        "Joins with the filter on a late table (`ctl_`: elsewhere), planning and execution",
        "Case | Defaults | Raised limits, GEQO | Reordered | Against defaults | Target",
    );
    let mut rivals = Rivals::new(bench, [DEFAULTS, GEQO, REORDER]);
    let mut gains = Vec::new();
    for case in cases(bench, "join_cases") {
        let [defaults, geqo, ours] = rivals.run(&case.query);
        let gain = ratio(defaults, ours, Target::AtLeast(0.9));
        report.row(format!("{} | {defaults} | {geqo} | {ours} | {gain}", case.name));
        if !case.name.starts_with("ctl_") {
            gains.push([defaults.ms / ours.ms, geqo.ms / ours.ms]);
        }
    }
    let mut report = Report::new("Geometric mean without `ctl_`", "Against | Speed-up | Target");
    for (at, (rival, target)) in [("defaults", 20.0), ("GEQO", 5.0)].into_iter().enumerate() {
        let mean = geometric_mean(gains.iter().map(|gain| gain[at]));
        report.row(format!("{rival} | {}", judged(mean, Target::AtLeast(target))));
    }
}

fn estimated_costs(bench: &mut Bench) {
    let mut report = Report::new(
        "Estimated cost of reordered joins with random filters",
        "Queries | Number | Mean against exhaustive | Target | Worst | Target | \
         Worst against defaults | Target",
    );
    let mut rivals = Rivals::new(bench, [DEFAULTS, EXHAUSTIVE, REORDER]);
    let searchable = cases(bench, &format!("join_cases WHERE {SEARCHABLE}"));
    let skewed = cases(bench, "skewed_cases");
    let groups = [
        ("uniform", &searchable, 20, false),
        ("uniform, ORDER BY and LIMIT", &searchable, 4, true),
        ("skewed", &skewed, 4, false),
    ];
    for (label, cases, draws, is_limited) in groups {
        if !bench.begin(&format!("joins, costs, {label}")) {
            continue;
        }
        let mut rng = Rng::with_seed(1);
        let draws = if bench.quick { 1 } else { draws };
        let ratios = cases.iter().cartesian_product(0..draws).map(|(case, _)| {
            let query = with_random_filter(&case.query, is_limited, &mut rng);
            let [defaults, exhaustive, ours] = rivals.costs(&query);
            (ours / exhaustive, ours / defaults)
        });
        let (to_exhaustive, to_defaults): (Vec<_>, Vec<_>) = ratios.unzip();
        let count = to_defaults.len();
        let worst = |ratios: &[f64]| ratios.iter().copied().fold(0.0, f64::max);
        report.row(format!(
            "{label} | {count} | {} | {} | {}",
            judged(to_exhaustive.iter().sum::<f64>() / count as f64, Target::AtMost(1.05)),
            judged(worst(&to_exhaustive), Target::AtMost(1.5)),
            judged(worst(&to_defaults), Target::AtMost(1.05)),
        ));
    }
}

fn planning(bench: &mut Bench) {
    let mut report = Report::new(
        "Planning time of wide joins",
        "Case | Defaults | Reordered | Allowed | Share used | Target",
    );
    let mut rivals = Rivals::new(bench, [DEFAULTS, REORDER]);
    for case in cases(bench, "wide_cases") {
        if bench.begin(&format!("joins, planning, {}", case.name)) {
            let [defaults, ours] = rivals.plan(&case.query);
            let allowed = if case.name.contains("60") { 100.0 } else { 15.0 };
            let used = judged(ours.ms / allowed, Target::AtMost(1.0));
            report.row(format!("{} | {defaults} | {ours} | {allowed} | {used}", case.name));
        }
    }
}

fn skewed(bench: &mut Bench) {
    if !bench.begin("joins, skewed, timed") {
        return;
    }
    let mut rivals = Rivals::new(bench, [DEFAULTS, GEQO, REORDER]);
    rivals.budget.spend /= 4;
    let mut rng = Rng::with_seed(2);
    let times = (cases(bench, "skewed_cases").iter())
        .map(|case| rivals.run(&with_random_filter(&case.query, false, &mut rng)))
        .collect_vec();
    let mut report = Report::new(
        "Speed-up on random graphs over skewed data, planning and execution",
        "Against | Queries | Geometric mean | Median | Best | Worst | Over 2× | Under 0.9×",
    );
    for (at, rival) in ["defaults", "GEQO"].into_iter().enumerate() {
        let gains = times.iter().map(|times| times[at].ms / times[2].ms);
        let gains = gains.sorted_by(f64::total_cmp).collect_vec();
        let count = gains.len();
        let figures =
            [geometric_mean(gains.iter().copied()), gains[count / 2], gains[count - 1], gains[0]];
        report.row(format!(
            "{rival} | {count} | {}× | {} | {}",
            figures.map(rounded).join("× | "),
            gains.iter().filter(|&&gain| gain > 2.0).count(),
            gains.iter().filter(|&&gain| gain < 0.9).count(),
        ));
    }
}

fn cases(bench: &mut Bench, source: &str) -> Vec<Case> {
    let rows = bench.admin.rows(&format!("SELECT name, query FROM jb.{source} ORDER BY name"));
    let case = |row: &String| {
        row.split_once('|').map(|(name, query)| Case { name: name.into(), query: query.into() })
    };
    rows.iter().filter_map(case).collect()
}

/// Filters one to four of the query's tables, in place of its own filter.
fn with_random_filter(query: &str, is_limited: bool, rng: &mut Rng) -> String {
    let (join, _) = query.split_once("\nWHERE").expect("every case has a filter");
    let words = join.split_whitespace().tuple_windows();
    let mut aliases =
        words.filter(|(table, _)| table.starts_with("jb.")).map(|it| it.1).collect_vec();
    rng.shuffle(&mut aliases);
    let mut tests = aliases[..rng.usize(1..=4)].iter().map(|alias| match rng.u8(..5) {
        0 => format!("{alias}.code = 'k{}'", rng.u8(1..=8)),
        1 => format!("{alias}.grp = {}", rng.u8(1..=10)),
        2 => format!("{alias}.grp <= 5"),
        3 => format!("{alias}.val < {}", rng.u16(2..500)),
        _ => format!("{alias}.id < {}", rng.u8(3..200)),
    });
    let filtered = format!("{join}\nWHERE {}", tests.join(" AND "));
    if !is_limited {
        return filtered;
    }
    let leader = aliases[rng.usize(..aliases.len())];
    format!("{} ORDER BY {leader}.id LIMIT 10", filtered.replace("count(*), sum", ""))
}

fn geometric_mean(numbers: impl ExactSizeIterator<Item = f64>) -> f64 {
    let count = numbers.len() as f64;
    (numbers.map(f64::ln).sum::<f64>() / count).exp()
}

/// One connection for each way to plan.
struct Rivals<const N: usize> {
    clients: [Client; N],
    budget: Budget,
}

impl<const N: usize> Rivals<N> {
    fn new(bench: &Bench, settings: [&str; N]) -> Self {
        let clients = settings.map(|settings| {
            let mut client = bench.database.connect();
            client.run(settings);
            pin(&mut client);
            client
        });
        Self { clients, budget: bench.budget() }
    }

    /// Median times at the client. All must give the same answer.
    fn run(&mut self, query: &str) -> [Time; N] {
        let mut answers = self.clients.iter_mut().map(|client| client.rows(query));
        assert!(answers.all_equal(), "the answers differ: {query}");
        self.race(|client| {
            let started = Instant::now();
            client.run(query);
            started.elapsed().as_secs_f64() * 1000.0
        })
    }

    /// Median planning times, as the server reports them.
    fn plan(&mut self, query: &str) -> [Time; N] {
        self.costs(query);
        self.race(|client| explained(client, query, "Planning Time"))
    }

    fn costs(&mut self, query: &str) -> [f64; N] {
        self.clients.each_mut().map(|client| explained(client, query, "Total Cost"))
    }

    fn race(&mut self, measure: impl Fn(&mut Client) -> f64) -> [Time; N] {
        medians(self.budget, |first| {
            let mut times = [Time { ms: 0.0, capped: false }; N];
            for at in (0..N).map(|at| (at + first) % N) {
                times[at].ms = measure(&mut self.clients[at]);
            }
            times
        })
    }
}

/// The first figure of that name in the plan.
fn explained(client: &mut Client, query: &str, name: &str) -> f64 {
    let plan = client.value(&format!("EXPLAIN (SUMMARY, FORMAT YAML) {query}"));
    let figure = plan.lines().find_map(|line| line.trim().strip_prefix(name)?.strip_prefix(": "));
    figure.and_then(|figure| figure.parse().ok()).expect("the plan has that figure")
}
