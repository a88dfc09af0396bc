//! Random statements with inner, outer, semi, anti and lateral joins, nested in any way.

use fastrand::Rng;
use itertools::Itertools;
use orprune_harness::hash_partitions;

const PLAIN: usize = 6;
const PARTITIONED: usize = 2;

/// Tables `t0`, `t1` and so on. Joining on `id` or `a` keeps the number of rows about level.
pub fn schema() -> String {
    let table = |number: usize| {
        let (name, rows) = (format!("t{number}"), 30 + number * 4);
        let layout = match number < PLAIN {
            true => String::new(),
            false => format!("PARTITION BY HASH (id); {}", hash_partitions(&name, 3)),
        };
        let index = ["a", "b"][number % 2];
        format!(
            "CREATE TABLE {name} (id int PRIMARY KEY, a int, b int) {layout};
             INSERT INTO {name} SELECT i, nullif(abs(hashint4(i + 100 * {number})) % 32, 0), i % 3
             FROM generate_series(1, {rows}) i;
             CREATE INDEX ON {name} ({index});
             ANALYZE {name};"
        )
    };
    (0..PLAIN + PARTITIONED).map(table).collect()
}

pub struct Case {
    pub settings: String,
    pub query: String,
}

/// A FROM item, and the aliases that it shows. Each alias has the columns `id`, `a` and `b`.
struct Item {
    text: String,
    aliases: Vec<String>,
}

struct Generator {
    rng: Rng,
    aliases: usize,
}

pub fn case(seed: u64) -> Case {
    let mut generator = Generator { rng: Rng::with_seed(seed), aliases: 0 };
    Case { settings: generator.settings(), query: generator.query() }
}

impl Generator {
    fn one_in(&mut self, chances: u8) -> bool {
        self.rng.u8(..chances) == 0
    }

    fn pick<'a, T>(&mut self, choices: &'a [T]) -> &'a T {
        &choices[self.rng.usize(..choices.len())]
    }

    fn settings(&mut self) -> String {
        let parallel_cost = self.pick(&[0, 1000, 1000, 1000, 1000, 1000, 1000, 1000]);
        format!(
            "SET join_collapse_limit = {}; SET from_collapse_limit = {}; SET geqo_threshold = {};
             SET enable_partitionwise_join = {}; SET enable_hashjoin = {}; SET random_page_cost = {};
             SET parallel_setup_cost = {parallel_cost}; SET min_parallel_table_scan_size = 0;",
            self.rng.u8(2..=8),
            self.rng.u8(1..=8),
            self.pick(&[5, 12, 12]),
            self.rng.bool(),
            !self.one_in(4),
            self.pick(&[0.1, 4.0]),
        )
    }

    fn query(&mut self) -> String {
        let size = self.rng.usize(4..=13);
        let from = self.tree(size, &[]);
        let filters = (0..self.rng.u8(..4)).map(|_| self.filter(&from.aliases)).collect_vec();
        let shown = from.aliases.iter().filter(|_| !self.one_in(4));
        let columns = shown.map(|alias| format!("{alias}.id, {alias}.b")).join(", ");
        let columns =
            format!("{}.a{}{columns}", from.aliases[0], [", ", ""][columns.is_empty() as usize]);
        let filter = filters.iter().map(String::as_str).chain(["true"]).join(" AND ");
        let limit = match self.one_in(5) {
            true => format!(" ORDER BY {columns} LIMIT 5"),
            false => String::new(),
        };
        format!("SELECT {columns}\nFROM {}\nWHERE {filter}{limit}", from.text)
    }

    fn alias(&mut self) -> String {
        self.aliases += 1;
        format!("x{}", self.aliases)
    }

    fn table(&mut self) -> String {
        format!("t{}", self.rng.usize(..PLAIN + PARTITIONED))
    }

    /// A join of `size` items, which may refer laterally to `visible`.
    fn tree(&mut self, size: usize, visible: &[String]) -> Item {
        if size == 1 {
            return self.leaf(visible);
        }
        let right_size = if self.one_in(4) { self.rng.usize(1..size) } else { 1 };
        let kind = match self.rng.u8(..20) {
            0 => "FULL JOIN",
            1 => "RIGHT JOIN",
            2..10 => "LEFT JOIN",
            _ => "JOIN",
        };
        // The server cannot plan every lateral reference out of a FULL JOIN.
        let visible = if kind == "FULL JOIN" { &[] } else { visible };
        let left = self.tree(size - right_size, visible);
        let shows_left = matches!(kind, "JOIN" | "LEFT JOIN");
        let visible = [visible, if shows_left { &left.aliases } else { &[] }].concat();
        let right = self.tree(right_size, &visible);
        let mut on = self.equality(&left.aliases, &right.aliases);
        if kind != "FULL JOIN" {
            on = self.varied(on, &left.aliases, &right.aliases);
        }
        Item {
            text: format!("({}\n{kind} {} ON {on})", left.text, right.text),
            aliases: [left.aliases, right.aliases].concat(),
        }
    }

    fn leaf(&mut self, visible: &[String]) -> Item {
        let (alias, table) = (self.alias(), self.table());
        let source = match self.rng.u8(..24) {
            0 => format!("(SELECT id, coalesce(a, 1) a, 1 b FROM {table})"),
            1 => format!("(SELECT a id, min(id) a, max(b) b FROM {table} GROUP BY 1)"),
            2 => {
                let inner = self.tree(3, &[]);
                let [id, a, b] = [(); 3].map(|()| self.pick(&inner.aliases));
                let fence = self.pick(&["", " OFFSET 0"]);
                format!("(SELECT {id}.id, {a}.a, {b}.b FROM {}{fence})", inner.text)
            }
            kind @ 3..7 if !visible.is_empty() => {
                let [p, q] = [(); 2].map(|()| self.pick(visible));
                match kind {
                    3 => format!("unnest(ARRAY[{p}.id, {p}.a], ARRAY[{q}.a, 1], ARRAY[0, 1])"),
                    4 => format!("LATERAL (SELECT id, coalesce({p}.a, a), b FROM {table})"),
                    5 => format!("LATERAL (SELECT * FROM {table} WHERE b <= {p}.b)"),
                    _ => format!(
                        "LATERAL (SELECT * FROM {table} WHERE id >= {p}.b ORDER BY id LIMIT 25)"
                    ),
                }
            }
            _ => table,
        };
        Item { text: format!("{source} {alias}(id, a, b)"), aliases: vec![alias] }
    }

    fn equality(&mut self, left: &[String], right: &[String]) -> String {
        let (ours, theirs) = self.pick(&[("id", "id"), ("id", "id"), ("a", "id"), ("id", "a")]);
        format!("{}.{ours} = {}.{theirs}", self.pick(left), self.pick(right))
    }

    /// Mostly the equality itself. Otherwise it links more tables, or is not strict, or is gone.
    fn varied(&mut self, equality: String, left: &[String], right: &[String]) -> String {
        let (p, q, r) = (self.pick(left), self.pick(left), self.pick(right));
        match self.rng.u8(..20) {
            0 | 1 => format!("{equality} AND {p}.b <= {r}.b"),
            2 => format!("coalesce({p}.a, {q}.id, 1) = {r}.id"),
            3 => format!("({equality} OR ({p}.id IS NULL AND {r}.id = 1))"),
            4 => format!("{r}.id = 2"),
            5 => format!("{equality} AND {p}.b = 1"),
            _ => equality,
        }
    }

    fn filter(&mut self, aliases: &[String]) -> String {
        let alias = self.pick(aliases);
        match self.rng.u8(..8) {
            0 => format!("{alias}.id < {}", self.rng.u8(3..30)),
            1 => format!("coalesce({alias}.b, 0) <> 1"),
            2 => format!(
                "({alias}.id IN (1, 2, 3, 5, 8, 13) OR ({alias}.id = 21 AND {alias}.b = 0))"
            ),
            kind => {
                let size = self.rng.usize(1..=3);
                let inner = self.tree(size, &[]);
                let (link, one) = (self.equality(aliases, &inner.aliases), &inner.aliases[0]);
                match kind {
                    3 => format!("{alias}.id IN (SELECT {one}.a FROM {})", inner.text),
                    4 | 5 => format!(
                        "NOT EXISTS (SELECT FROM {} WHERE {link} AND {one}.b = 1)",
                        inner.text
                    ),
                    _ => {
                        let link = self.varied(link, aliases, &inner.aliases);
                        format!("EXISTS (SELECT FROM {} WHERE {link})", inner.text)
                    }
                }
            }
        }
    }
}
