//! What all suites share: the server, its tables and the options.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use orprune_harness::{Client, Database, PRELOAD, Server, Sql, option};

use crate::query::Work;
use crate::table::{Layout, Table};
use crate::timing::{Budget, Contender, Time, race};

const SETTINGS: [&str; 8] = [
    PRELOAD,
    "shared_buffers=2GB",
    "max_locks_per_transaction=4096",
    "jit=off",
    "autovacuum=off",
    "wal_level=minimal",
    "max_wal_senders=0",
    "max_wal_size=8GB",
];

pub struct Bench {
    pub quick: bool,
    /// How many times the usual time a race may take.
    pub patience: u32,
    pub database: Database,
    pub admin: Client,
    /// Kept running for as long as the benchmark is.
    _server: Server,
    /// The servers of foreign shards, once a table needs them.
    remotes: Vec<Server>,
    loaded: HashSet<String>,
    started: Instant,
}

impl Bench {
    pub fn start() -> Self {
        let server = Server::start(&SETTINGS);
        let database = server.database("postgres");
        let mut admin = database.connect();
        admin.run("CREATE EXTENSION pg_orprune");
        let quick = option::<u8>("QUICK").is_some_and(|quick| quick > 0);
        let (remotes, loaded) = Default::default();
        Self {
            quick,
            patience: 1,
            database,
            admin,
            _server: server,
            remotes,
            loaded,
            started: Instant::now(),
        }
    }

    pub fn conditions(&mut self) -> String {
        format!(
            "PostgreSQL {}, {} rows. Median milliseconds at the client, with fresh random keys for \
             each run. `>` marks a statement stopped at the cap of {:?}.",
            self.admin.value("SHOW server_version"),
            self.table(Layout::Plain).keys * Table::ROWS_PER_KEY,
            self.budget().cap
        )
    }

    /// The usual table, with an integer key. [`Self::load`] creates it.
    pub fn table(&self, layout: Layout) -> Table {
        Table::new(layout, if self.quick { 10_000 } else { 100_000 })
    }

    pub fn budget(&self) -> Budget {
        let (cap, spend, least_runs) = if self.quick { (1000, 100, 1) } else { (3000, 500, 3) };
        let [cap, spend] = [cap, spend].map(Duration::from_millis);
        Budget { cap, spend: spend * self.patience, least_runs }
    }

    /// Whether this cell is to be measured. If so, announces it.
    pub fn begin(&self, label: &str) -> bool {
        let wanted = option::<String>("CELLS").is_none_or(|part| label.contains(&part));
        if wanted {
            self.progress(label);
        }
        wanted
    }

    pub fn load(&mut self, table: Table) {
        if !self.loaded.insert(table.name()) {
            return;
        }
        self.progress(&format!("  loading {}", table.name()));
        if matches!(table.layout, Layout::Foreign(_)) && self.remotes.is_empty() {
            self.remotes = (0..2).map(|_| Server::start(&["jit=off"])).collect();
        }
        let remotes: Vec<_> = self.remotes.iter().map(|s| s.database("postgres")).collect();
        table.create(&mut self.admin, &remotes);
    }

    /// Runs the same work in several ways, each given with its table and whether to prune.
    pub fn race<const N: usize>(&mut self, ways: [(Work, bool); N]) -> [Time; N] {
        let contenders = ways.map(|(work, pruning)| self.contender(work, pruning));
        race(contenders, self.budget())
    }

    /// As [`Self::race`] but with few runs, for figures that no target depends on.
    pub fn glance<const N: usize>(&mut self, ways: [(Work, bool); N]) -> [Time; N] {
        let contenders = ways.map(|(work, pruning)| self.contender(work, pruning));
        let budget = self.budget();
        race(contenders, Budget { spend: budget.spend / 4, least_runs: 1, ..budget })
    }

    pub fn contender(&mut self, work: Work, pruning: bool) -> Contender {
        self.load(work.table);
        Contender::new(&self.database, work, pruning, self.budget().cap)
    }

    fn progress(&self, text: &str) {
        eprintln!("[{:4} s] {text}", self.started.elapsed().as_secs());
    }
}
