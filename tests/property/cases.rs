//! A case: one statement on one layout, with the way it is sent and the settings it runs under.

use itertools::Itertools;
use proptest::prelude::*;
use proptest::sample::{select, subsequence};

use crate::filters::{Filter, filter, pairs};
use crate::layouts::{Indexes, Kind, Layout};
use crate::values::{Cast, Value, cast};
use crate::writer::{Binding, Writer};

#[derive(Clone, Debug)]
enum Statement {
    Select,
    /// A statement in which `{filter}`, `{first}` and `{second}` (the keys) are filled in.
    Read(&'static str),
    Write(&'static str),
    Join {
        kind: &'static str,
        with: &'static str,
        on_key: usize,
        filter_in_on: bool,
    },
    /// A template as above, with `{keys}` for a relation `u(x, y)`, and whether it writes.
    Keyed {
        template: (&'static str, bool),
        as_values: bool,
        cast: Cast,
        rows: Vec<[Value; 3]>,
    },
}

const READS: [&str; 7] = [
    "SELECT a.id, a.k, a.v, a.g, a.n, a.s, a.b, a.d FROM t a WHERE {filter}",
    "SELECT count(*), count({second}) FROM t a WHERE {filter}",
    "SELECT min(a.k), max(a.k), max(a.g) FROM t a WHERE {filter}",
    "SELECT a.k, count(*) FROM t a WHERE {filter} GROUP BY a.k",
    "SELECT a.id FROM t a WHERE {filter} ORDER BY {first}, {second}, a.id LIMIT 15",
    "SELECT a.id FROM t a WHERE {filter} UNION ALL SELECT -a.id FROM t a WHERE {filter}",
    "SELECT (SELECT count(*) FROM t a WHERE a.v <> x AND {filter}) FROM generate_series(1, 3) x",
];

const MOVES_ROWS: &str = "UPDATE t a SET k = k + 1, v = v + 1 WHERE {filter} RETURNING a.id";

const WRITES: [&str; 5] = [
    "UPDATE t a SET mark = mark + 1 WHERE {filter} RETURNING a.id",
    "DELETE FROM t a WHERE {filter} RETURNING a.id",
    MOVES_ROWS,
    "SELECT a.id FROM t a WHERE {filter} FOR UPDATE",
    "MERGE INTO t a USING other o ON o.id = a.id AND {filter} WHEN MATCHED THEN DELETE",
];

const KEYED: [(&str, bool); 10] = [
    ("SELECT a.id FROM t a JOIN {keys} ON {first} = u.x AND {second} = u.y", false),
    ("SELECT a.id FROM t a JOIN {keys} ON {first} = u.x WHERE {filter}", false),
    ("SELECT a.id, u.y FROM t a LEFT JOIN {keys} ON {first} = u.x WHERE {filter}", false),
    ("SELECT a.id, u.y FROM t a RIGHT JOIN {keys} ON {first} = u.x AND {filter}", false),
    ("SELECT a.id FROM t a WHERE ({first}, {second}) IN (SELECT x, y FROM {keys})", false),
    ("SELECT a.id FROM t a WHERE NOT EXISTS (SELECT FROM {keys} WHERE {first} = u.x)", false),
    (
        "SELECT (SELECT sum(a.id) FROM t a \
         WHERE {first} = ANY(ARRAY(SELECT u.x UNION ALL SELECT u.x)) AND {second} <> u.y) \
         FROM {keys}",
        false,
    ),
    (
        "SELECT (SELECT sum(a.id) FROM t a \
         WHERE {first} IN (u.x, u.x, u.x, u.x, u.x, u.x, u.x, u.x) AND {filter}) FROM {keys}",
        false,
    ),
    ("UPDATE t a SET mark = 1 FROM {keys} WHERE {first} = u.x AND {second} = u.y", true),
    ("DELETE FROM t a USING {keys} WHERE {first} = u.x AND {filter}", true),
];

/// Reads back the whole table after a write.
const DIGEST: &str = "SELECT count(*), sum(hashtext(concat_ws('/', id, k, v, mark))) FROM t";

/// Each pushes the planner towards another kind of plan.
const SETTINGS: [&str; 10] = [
    "SET LOCAL enable_bitmapscan = off",
    "SET LOCAL enable_indexscan = off",
    "SET LOCAL enable_hashjoin = off",
    "SET LOCAL enable_partition_pruning = off",
    "SET LOCAL enable_partitionwise_aggregate = on",
    "SET LOCAL constraint_exclusion = on",
    "SET LOCAL constraint_exclusion = off",
    "SET LOCAL random_page_cost = 0.1",
    "SET LOCAL TimeZone = 'Asia/Tokyo'",
    "SET LOCAL parallel_setup_cost = 0; SET LOCAL parallel_tuple_cost = 0; \
     SET LOCAL min_parallel_table_scan_size = 0; SET LOCAL min_parallel_index_scan_size = 0",
];

#[derive(Clone, Copy, Debug)]
enum Form {
    Literal,
    Custom,
    Generic(Binding),
}

#[derive(Clone, Debug)]
pub struct Case {
    pub layout: Layout,
    pub indexes: Indexes,
    statement: Statement,
    filter: Filter,
    form: Form,
    settings: Vec<&'static str>,
}

/// A case as SQL, to be run inside a transaction.
pub struct Script {
    /// Settings, and the PREPARE if there is one.
    pub prelude: String,
    /// One or two executions of the statement.
    pub executions: Vec<String>,
    /// Whose rows tell what a write has changed.
    pub digest: Option<&'static str>,
}

impl Case {
    pub fn script(&self) -> Script {
        let (binding, mode) = match self.form {
            Form::Literal => (Binding::None, None),
            Form::Custom => (Binding::All, Some("force_custom_plan")),
            Form::Generic(binding) => (binding, Some("force_generic_plan")),
        };
        let statement = if self.fits_layout() { &self.statement } else { &Statement::Select };
        let joined = matches!(statement, Statement::Join { .. });
        let mut writer = Writer::new(self.layout.keys, joined, binding);
        let sql = self.write(statement, &mut writer);

        let mut prelude = self.settings.iter().map(ToString::to_string).collect_vec();
        if self.layout.kind == Kind::TrustedForeign {
            prelude.push("SET LOCAL orprune.trust_foreign_bounds = on".into());
        }
        let parameters = &writer.parameters;
        let executions = match mode {
            Some(mode) if !parameters.is_empty() => {
                let types = parameters.iter().map(|p| &p.type_name).join(", ");
                prelude.push(format!("SET LOCAL plan_cache_mode = {mode}"));
                prelude.push(format!("PREPARE q({types}) AS {sql}"));
                let arguments =
                    |run: usize| parameters.iter().map(|p| &p.arguments[run]).join(", ");
                (0..2).map(|run| format!("EXECUTE q({})", arguments(run))).collect()
            }
            _ => vec![sql],
        };
        Script {
            prelude: prelude.iter().map(|line| format!("{line};\n")).join(""),
            executions,
            digest: statement.writes().then_some(DIGEST),
        }
    }

    fn fits_layout(&self) -> bool {
        match self.layout.kind {
            Kind::View => !self.statement.writes(),
            // Which stray rows a join finds depends on its method, on a stock server too.
            Kind::StrayForeign => {
                !matches!(self.statement, Statement::Join { .. } | Statement::Keyed { .. })
            }
            // A foreign shard keeps a row whose key is changed, which breaks what was vouched for.
            Kind::TrustedForeign => !matches!(self.statement, Statement::Write(MOVES_ROWS)),
            Kind::Table => true,
        }
    }

    fn write(&self, statement: &Statement, writer: &mut Writer) -> String {
        let keys = self.layout.keys;
        let template = match statement {
            Statement::Select => "SELECT a.id FROM t a WHERE {filter}".into(),
            Statement::Read(template) | Statement::Write(template) => (*template).into(),
            Statement::Join { kind, with, on_key, filter_in_on } => {
                let on = format!("{} = {}", keys[*on_key].of("a"), keys[*on_key].of("b"));
                let word = if *filter_in_on { "AND" } else { "WHERE" };
                format!(
                    "SELECT count(*), sum(hashtext(concat(a.id, '/', b.id))) \
                     FROM t a {kind} {with} b ON {on} AND a.id % 8 = b.id % 8 {word} {{filter}}"
                )
            }
            Statement::Keyed { template: (template, _), as_values, cast, rows } => {
                let cast = keys[0].for_join(*cast);
                let relation = if *as_values {
                    let mut rows = rows.iter().map(|row| {
                        let [x, y] = [0, 1].map(|i| writer.scalar(keys[i].1, cast, row[i]));
                        format!("({x}, {y})")
                    });
                    format!("(VALUES {})", rows.join(", "))
                } else {
                    let column = |i: usize| rows.iter().map(|row| row[i]).collect_vec();
                    let [x, y] = [0, 1].map(|i| writer.array(keys[i].1, cast, &column(i)));
                    format!("unnest({x}, {y})")
                };
                template.replace("{keys}", &format!("{relation} u(x, y)"))
            }
        };
        let sql = template.replace("{first}", &keys[0].of("a"));
        let sql = sql.replace("{second}", &keys[1].of("a"));
        if sql.contains("{filter}") {
            sql.replace("{filter}", &writer.filter(&self.filter))
        } else {
            sql
        }
    }
}

impl Statement {
    fn writes(&self) -> bool {
        matches!(self, Self::Write(_) | Self::Keyed { template: (_, true), .. })
    }
}

fn statement() -> impl Strategy<Value = Statement> {
    let join = (
        select(&["JOIN", "JOIN", "LEFT JOIN", "RIGHT JOIN", "FULL JOIN"][..]),
        select(&["t", "t", "other"][..]),
        select(&[0, 0, 0, 1][..]),
        prop::bool::weighted(0.3),
    );
    let keyed = (select(&KEYED[..]), any::<bool>(), cast(), pairs());
    prop_oneof![
        6 => Just(Statement::Select),
        3 => select(&READS[..]).prop_map(Statement::Read),
        3 => select(&WRITES[..]).prop_map(Statement::Write),
        4 => join.prop_map(|(kind, with, on_key, filter_in_on)| {
            Statement::Join { kind, with, on_key, filter_in_on }
        }),
        2 => keyed.prop_map(|(template, as_values, cast, rows)| {
            Statement::Keyed { template, as_values, cast, rows }
        }),
    ]
}

fn settings() -> impl Strategy<Value = Vec<&'static str>> {
    let common = ["SET LOCAL enable_seqscan = off", "SET LOCAL enable_partitionwise_join = on"];
    (subsequence(common.to_vec(), 0..=2), subsequence(SETTINGS.to_vec(), 0..=2))
        .prop_map(|(common, rare)| [common, rare].concat())
}

pub fn case(layouts: Vec<Layout>) -> impl Strategy<Value = Case> {
    let indexes = &[Indexes::Bare, Indexes::BothKeys, Indexes::BothKeys, Indexes::Awkward][..];
    let form = prop_oneof![
        5 => Just(Form::Literal),
        1 => Just(Form::Custom),
        3 => Just(Form::Generic(Binding::All)),
        1 => Just(Form::Generic(Binding::EveryOther)),
    ];
    (select(layouts), select(indexes), statement(), filter(), form, settings()).prop_map(
        |(layout, indexes, statement, filter, form, settings)| Case {
            layout,
            indexes,
            statement,
            filter,
            form,
            settings,
        },
    )
}
