//! The cluster that the tests share, their tables, and ways to look at what each shard is given.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;
use std::sync::LazyLock;

use itertools::Itertools;
use orprune_harness::citus::{Cluster, WITH_LIBRARY};
use orprune_harness::{Client, Database, Sql};

pub static CLUSTER: LazyLock<Cluster> = LazyLock::new(|| {
    Cluster::start(&[WITH_LIBRARY; 2], &["citus.shard_count=4", "citus.explain_all_tasks=on"])
});

/// The keys that the tables have. No other number in a plan looks like one.
pub const KEYS: RangeInclusive<u32> = 5001..=5060;

/// Batches that are sent as they were written, and that are packed.
pub const SHORT: usize = 12;
pub const LONG: usize = 40;

/// For each shard, by its number, some keys.
pub type KeysByShard = BTreeMap<u32, BTreeSet<u32>>;

/// A database of one test's own, with the colocated tables `t` and `u`.
pub struct Fixture {
    pub name: &'static str,
    pub database: Database,
    pub client: Client,
}

impl Fixture {
    pub fn new(name: &'static str) -> Self {
        Self::on(&CLUSTER, name)
    }

    pub fn on(cluster: &Cluster, name: &'static str) -> Self {
        let database = cluster.create_database(name);
        let mut fixture = Self { name, client: database.connect(), database };
        fixture.table("t", "", "create_distributed_table('t', 'k')");
        fixture.table("u", "", "create_distributed_table('u', 'k')");
        fixture
    }

    /// Creates a table, hands it to Citus with `call`, and gives each key three rows.
    pub fn table(&mut self, name: &str, more_sql: &str, call: &str) {
        self.client.run(&format!("CREATE TABLE {name} (k int, v int, s text) {more_sql}"));
        self.client.run(&format!("SELECT {call}"));
        self.client.run(&format!(
            "INSERT INTO {name} SELECT k, v, (ARRAY['x', '7', NULL])[v]
             FROM generate_series({}, {}) k, generate_series(1, 3) v",
            KEYS.start(),
            KEYS.end()
        ));
    }

    /// A connection to this database on a worker, as any client has it.
    pub fn worker(&self, number: usize) -> Client {
        CLUSTER.workers[number].database(self.name).connect()
    }

    /// Where Citus puts the first `count` keys of a table.
    pub fn homes(&mut self, table: &str, count: usize) -> KeysByShard {
        let mut homes = KeysByShard::new();
        for key in KEYS.take(count) {
            let sql = format!("SELECT get_shard_id_for_distribution_column('{table}', '{key}')");
            homes.entry(self.client.value(&sql).parse().unwrap()).or_default().insert(key);
        }
        homes
    }

    /// The keys in the plan of each task, by the shard of `table` that the task scans.
    pub fn planned(&mut self, table: &str, sql: &str) -> KeysByShard {
        let shards =
            format!("SELECT shardid FROM pg_dist_shard WHERE logicalrelid = '{table}'::regclass");
        let shards = numbers(&self.client.rows(&shards).join(" "));
        let plan = self.client.plan(sql);
        let tasks = plan.split("->  Task").skip(1).filter_map(|task| {
            let lines = task.lines().filter(|line| !line.contains("Node: "));
            let shard = *numbers(&lines.clone().join(" ")).intersection(&shards).next()?;
            Some((shard, keys_in(&lines.clone().join(" "))))
        });
        tasks.filter(|(_, keys)| !keys.is_empty()).collect()
    }

    /// The statement uses the first `count` keys. Each shard gets just its own, and the rows stay.
    #[track_caller]
    pub fn assert_trimmed(&mut self, table: &str, count: usize, sql: &str) {
        let (planned, homes) = (self.planned(table, sql), self.homes(table, count));
        assert!(homes.len() > 1);
        assert_eq!(planned, homes, "{}", self.client.plan(sql));
        self.assert_same_rows(sql);
    }

    /// The same, but each shard gets all keys.
    #[track_caller]
    pub fn assert_whole(&mut self, table: &str, count: usize, sql: &str) {
        let planned = self.planned(table, sql);
        let is_whole = planned.values().all(|keys| keys.len() == count);
        assert!(is_whole && !planned.is_empty(), "{}", self.client.plan(sql));
    }

    /// The statement returns rows, and the same ones with pruning off and on.
    #[track_caller]
    pub fn assert_same_rows(&mut self, sql: &str) {
        let [off, on] = [false, true].map(|pruning| self.rows(sql, pruning));
        assert!(!off.is_empty(), "no rows from {sql}");
        assert_eq!(on, off, "{sql}");
    }

    /// Sorted. Any changes are undone.
    #[track_caller]
    pub fn rows(&mut self, sql: &str, pruning: bool) -> Vec<String> {
        self.client.run(&format!("BEGIN; SET LOCAL enable_or_clause_arm_pruning = {pruning}"));
        let rows = self.client.rows(sql);
        self.client.run("ROLLBACK");
        rows.into_iter().sorted().collect()
    }
}

fn numbers(text: &str) -> BTreeSet<u32> {
    text.split(|c: char| !c.is_ascii_digit()).filter_map(|word| word.parse().ok()).collect()
}

pub fn keys_in(text: &str) -> BTreeSet<u32> {
    numbers(text).into_iter().filter(|number| KEYS.contains(number)).collect()
}

/// `pattern` for each of the first `count` keys, with the key for `K` and 1 to 3 for `V`.
pub fn batch(pattern: &str, between: &str, count: usize) -> String {
    let arm = |key: u32| {
        pattern.replace("{K}", &key.to_string()).replace("{V}", &(key % 3 + 1).to_string())
    };
    KEYS.take(count).map(arm).join(between)
}

pub fn or(pattern: &str, count: usize) -> String {
    batch(&format!("({pattern})"), " OR ", count)
}

pub fn pairs(count: usize) -> String {
    or("k = {K} AND v = {V}", count)
}

pub fn list(count: usize) -> String {
    batch("{K}", ",", count)
}

/// A batch of `count` keys in every shape that clients send.
pub fn shapes(count: usize) -> [String; 9] {
    [
        pairs(count),
        or("{V} = v AND {K} = k", count),
        or("k = {K}", count),
        or("k = {K} AND v = 2", count),
        or("k = {K} AND v >= {V} AND s IS NOT NULL", count),
        format!("(k, v) IN ({}, (NULL, NULL))", batch("({K}, {V})", ", ", count)),
        format!("k IN ({})", list(count)),
        format!("v = 2 AND k = ANY('{{{},NULL}}')", list(count)),
        format!("(k IN ({}) AND v = 1) OR s = 'x'", list(count)),
    ]
}
