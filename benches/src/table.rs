//! The tables: the same rows `(k, v, y, payload)`, with a primary key on `(k, v)`, in many layouts.

use itertools::Itertools;
use orprune_harness::{Client, Database, Sql, hash_partitions};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Layout {
    Plain,
    Hash(usize),
    Range(usize),
    List(usize),
    /// So many ranges, each in so many hash partitions.
    TwoLevel(usize, usize),
    /// Inheritance children with a CHECK on a range of keys.
    Inherited(usize),
    /// Ranges of keys on other servers.
    Foreign(usize),
    /// Citus shards.
    Distributed(usize),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum KeyType {
    Int,
    Bigint,
    Text,
    Uuid,
    Timestamp,
}

impl KeyType {
    pub fn name(self) -> String {
        format!("{self:?}").to_lowercase()
    }

    /// The text of key number `i`. It must agree with [`Self::expression`].
    pub fn text(self, i: usize) -> String {
        match self {
            Self::Int | Self::Bigint => i.to_string(),
            Self::Text => format!("customer-{i}"),
            Self::Uuid => format!("{i:032x}"),
            Self::Timestamp => format!("2020-01-01 00:00:00.{i:06}"),
        }
    }

    fn expression(self) -> &'static str {
        match self {
            Self::Int | Self::Bigint => "i",
            Self::Text => "'customer-' || i",
            Self::Uuid => "lpad(to_hex(i), 32, '0')::uuid",
            Self::Timestamp => "timestamp '2020-01-01' + i * interval '1 microsecond'",
        }
    }
}

#[derive(Clone, Copy, Debug)]
pub struct Table {
    pub layout: Layout,
    pub key_type: KeyType,
    /// The keys are numbered from 0 up to this.
    pub keys: usize,
    /// Whether it has statistics of its own, beside those of its partitions.
    pub parent_analysed: bool,
}

impl Table {
    pub const ROWS_PER_KEY: usize = 10;

    pub fn new(layout: Layout, keys: usize) -> Self {
        Self { layout, key_type: KeyType::Int, keys, parent_analysed: true }
    }

    pub fn name(&self) -> String {
        let layout = format!("{:?}", self.layout).to_lowercase();
        let mut words = layout.split(|c: char| !c.is_alphanumeric()).filter(|w| !w.is_empty());
        let suffix = if self.parent_analysed { "" } else { "_raw" };
        format!("{}_{}{suffix}", words.join("_"), self.key_type.name())
    }

    pub fn create(&self, client: &mut Client, remotes: &[Database]) {
        let name = self.name();
        let partition_by = match self.layout {
            Layout::Plain | Layout::Inherited(_) | Layout::Distributed(_) => "",
            Layout::Hash(_) => "PARTITION BY HASH (k)",
            Layout::List(_) => "PARTITION BY LIST (k)",
            Layout::Range(_) | Layout::TwoLevel(..) | Layout::Foreign(_) => {
                "PARTITION BY RANGE (k)"
            }
        };
        client.run(&format!("CREATE TABLE {name} ({}) {partition_by}", self.columns()));

        match self.layout {
            Layout::Inherited(count) => self.create_children(client, count),
            Layout::Foreign(count) => self.create_foreign(client, count, remotes),
            _ => {
                client.run(&self.partitions());
                client.run(&self.fill(&name, (0, self.keys)));
            }
        }
        let analysed = if self.parent_analysed {
            name
        } else {
            client
                .rows(&format!("SELECT relid FROM pg_partition_tree('{name}') WHERE isleaf"))
                .join(",")
        };
        client.run(&format!("VACUUM ANALYZE {analysed}"));
    }

    fn columns(&self) -> String {
        format!("k {}, v int, y int, payload text", self.key_type.name())
    }

    fn fill(&self, table: &str, (low, high): (usize, usize)) -> String {
        format!(
            "INSERT INTO {table} SELECT {}, v, v, 'payload ' || i
             FROM generate_series({low}, {high} - 1) i, generate_series(1, {}) v;
             ALTER TABLE {table} ADD PRIMARY KEY (k, v);",
            self.key_type.expression(),
            Self::ROWS_PER_KEY
        )
    }

    /// Splits the keys evenly. Gives each part's table name and its half-open range.
    fn ranges(&self, count: usize) -> impl Iterator<Item = (String, (usize, usize))> {
        let edge = move |i: usize| i * self.keys / count;
        (0..count).map(move |i| (format!("{}_{i}", self.name()), (edge(i), edge(i + 1))))
    }

    fn partitions(&self) -> String {
        let name = self.name();
        let each = |count, bound: &dyn Fn(&str, usize, usize) -> String| {
            let create = |(part, (low, high)): (String, _)| {
                format!(
                    "CREATE TABLE {part} PARTITION OF {name} FOR VALUES {};",
                    bound(&part, low, high)
                )
            };
            self.ranges(count).map(create).collect()
        };
        match self.layout {
            Layout::Hash(count) => hash_partitions(&name, count),
            Layout::Range(count) => {
                each(count, &|_, low, high| format!("FROM ({low}) TO ({high})"))
            }
            Layout::List(count) => {
                each(count, &|_, low, high| format!("IN ({})", (low..high).join(",")))
            }
            Layout::TwoLevel(count, below) => each(count, &|part, low, high| {
                format!(
                    "FROM ({low}) TO ({high}) PARTITION BY HASH (k); {}",
                    hash_partitions(part, below)
                )
            }),
            Layout::Distributed(count) => {
                format!("SELECT create_distributed_table('{name}', 'k', shard_count => {count})")
            }
            Layout::Plain | Layout::Inherited(_) | Layout::Foreign(_) => String::new(),
        }
    }

    fn create_children(&self, client: &mut Client, count: usize) {
        for (child, (low, high)) in self.ranges(count) {
            let check = format!("CHECK (k >= {low} AND k < {high})");
            client.run(&format!("CREATE TABLE {child} ({check}) INHERITS ({})", self.name()));
            client.run(&self.fill(&child, (low, high)));
            client.run(&format!("VACUUM ANALYZE {child}"));
        }
    }

    fn create_foreign(&self, client: &mut Client, count: usize, remotes: &[Database]) {
        for ((shard, (low, high)), database) in self.ranges(count).zip(remotes.iter().cycle()) {
            let mut remote = database.connect();
            remote.run(&format!("CREATE TABLE {shard} ({})", self.columns()));
            remote.run(&self.fill(&shard, (low, high)));
            remote.run(&format!("VACUUM ANALYZE {shard}"));
            client.run(&database.as_foreign_server(&shard));
            client.run(&format!(
                "CREATE FOREIGN TABLE {shard} PARTITION OF {} \
                 FOR VALUES FROM ({low}) TO ({high}) SERVER {shard}",
                self.name()
            ));
        }
    }
}
