//! A partitioned table `t`, its copy `plain`, and batches of keys in each form that clients send.

use fastrand::Rng;
use itertools::Itertools;
use orprune_harness::{Client, Database, PRELOAD, Server, Sql, hash_partitions};
use postgres::Error;

/// `t` has this many range partitions, `t_0` and so on. Every third is partitioned again, by hash.
pub const BLOCKS: u32 = 12;
pub const KEYS_PER_BLOCK: u32 = 200;
pub const KEYS: u32 = BLOCKS * KEYS_PER_BLOCK;

/// Filters on the arrays `$1` of k and `$2` of v, which are in step.
const PREPARED: [&str; 6] = [
    "k = ANY($1)",
    "k = ANY($1) AND v = ANY($2)",
    "k = ANY(ARRAY(SELECT unnest($1)))",
    "k IN (SELECT unnest($1))",
    "(k, v) IN (SELECT * FROM unnest($1, $2))",
    "(k, v) IN (($1[1], $2[1]), ($1[2], $2[2]), ($1[3], $2[3]), ($1[4], $2[4]), ($1[5], $2[5]),
                ($1[6], $2[6]), ($1[7], $2[7]), ($1[8], $2[8]), ($1[9], $2[9]))",
];

/// A statement with `{table}` and `{filter}` to fill in.
pub struct Template {
    pub name: &'static str,
    pub sql: &'static str,
}

pub const READ: Template = Template { name: "read", sql: "SELECT * FROM {table} WHERE {filter}" };

impl Template {
    fn fill(&self, table: &str, filter: &str) -> String {
        self.sql.replace("{table}", table).replace("{filter}", filter)
    }
}

pub fn bounds(block: u32) -> String {
    format!("FOR VALUES FROM ({}) TO ({})", block * KEYS_PER_BLOCK, (block + 1) * KEYS_PER_BLOCK)
}

pub fn start(settings: &[&str]) -> (Server, Database) {
    let server = Server::start(&[&[PRELOAD, "jit=off"], settings].concat());
    let database = server.create_database("stress");
    let mut client = database.connect();
    client.run(&format!(
        "CREATE TABLE plain AS SELECT k, v, k * 10 + v AS id
             FROM generate_series(0, {KEYS} - 1) k, generate_series(0, 4) v;
         CREATE TABLE t (LIKE plain) PARTITION BY RANGE (k);"
    ));
    for block in 0..BLOCKS {
        let create = format!("CREATE TABLE t_{block} PARTITION OF t {}", bounds(block));
        let below = hash_partitions(&format!("t_{block}"), 2);
        let rest =
            if block % 3 == 0 { format!("PARTITION BY HASH (k); {below}") } else { "".into() };
        client.run(&format!("{create} {rest}"));
    }
    client.run(
        "INSERT INTO t TABLE plain;
         CREATE INDEX ON t (k, v);
         CREATE INDEX ON plain (k, v);
         ANALYZE t, plain;",
    );
    let plan =
        client.plan("SELECT * FROM t WHERE (k, v) IN ((201, 1), (202, 2), (203, 3), (1, 4))");
    assert!(plan.contains("KeyProbe"), "pruning is not at work:\n{plan}");
    (server, database)
}

/// A connection in which these templates can be run on any [`Batch`].
pub fn connect(database: &Database, templates: &[&Template]) -> Client {
    let mut client = database.connect();
    for (template, table, (form, filter)) in
        itertools::iproduct!(templates, ["t", "plain"], PREPARED.iter().enumerate())
    {
        let (name, sql) = (template.name, template.fill(table, filter));
        client.run(&format!("PREPARE {name}_{table}_{form} (int[], int[]) AS {sql}"));
    }
    client
}

pub fn change_plan_cache_mode(client: &mut Client, random: &mut Rng) {
    let mode = random.choice(["auto", "force_custom_plan", "force_generic_plan"]).unwrap();
    client.run(&format!("SET plan_cache_mode = {mode}"));
}

#[derive(Debug)]
pub enum Batch {
    Literal { filter: String },
    Prepared { form: usize, arguments: String },
}

impl Batch {
    /// Its keys crowd into a stretch of the table, so that some shards get several and some none.
    pub fn new(random: &mut Rng, most_keys: usize) -> Self {
        let (first, span) = (random.u32(..KEYS), random.u32(1..KEYS));
        let keys = (0..random.usize(2..=most_keys))
            .map(|_| ((first + random.u32(..span)) % KEYS, random.u32(..5)))
            .collect_vec();
        let each =
            |glue, term: fn(u32, u32) -> String| keys.iter().map(|&(k, v)| term(k, v)).join(glue);
        let (ks, vs) = (each(",", |k, _| k.to_string()), each(",", |_, v| v.to_string()));
        let filter = match random.usize(..PREPARED.len() + 4).checked_sub(PREPARED.len()) {
            Some(0) => each(" OR ", |k, v| format!("(k = {k} AND v = {v})")),
            Some(1) => each(" OR ", |k, v| format!("(k BETWEEN {k} AND {k} + 2 AND v > {v})")),
            Some(2) => format!("k IN ({ks})"),
            Some(_) => format!("(k, v) IN (VALUES {})", each(",", |k, v| format!("({k}, {v})"))),
            None => {
                let (form, arguments) =
                    (random.usize(..PREPARED.len()), format!("'{{{ks}}}', '{{{vs}}}'"));
                return Self::Prepared { form, arguments };
            }
        };
        Self::Literal { filter }
    }

    pub fn sql(&self, template: &Template, table: &str) -> String {
        match self {
            Self::Literal { filter } => template.fill(table, &format!("({filter})")),
            Self::Prepared { form, arguments } => {
                format!("EXECUTE {}_{table}_{form}({arguments})", template.name)
            }
        }
    }

    /// The sorted rows from `t`, and from `plain`.
    pub fn run(&self, client: &mut Client, template: &Template) -> Result<[Vec<String>; 2], Error> {
        let mut rows = |table| {
            let rows = client.try_rows(&self.sql(template, table))?;
            Ok(rows.into_iter().sorted().collect())
        };
        Ok([rows("t")?, rows("plain")?])
    }

    #[track_caller]
    pub fn assert_read_is_right(&self, client: &mut Client) {
        let [ours, right] = self.run(client, &READ).unwrap_or_else(|e| panic!("{self:?}: {e:?}"));
        assert_eq!(ours, right, "{self:?}");
    }
}

/// A crash, or a warning such as that of a leaked resource, may show nowhere but in the log.
pub fn assert_log_is_clean(server: &Server) {
    let log = server.log();
    let alarms = ["WARNING", "PANIC", "TRAP", "terminated by signal"];
    let alarming = log.lines().find(|line| alarms.iter().any(|alarm| line.contains(alarm)));
    assert_eq!(alarming, None);
}
