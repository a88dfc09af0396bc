//! The ways in which the same rows are sharded. Each layout makes a relation `t`.

use itertools::Itertools;
use orprune_harness::hash_partitions;

use crate::values::{B, Column, D, DEFINITION, G, K, N, S, Type, V};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Table,
    /// It cannot be written to.
    View,
    /// Foreign partitions that hold what their bounds say.
    TrustedForeign,
    /// Foreign partitions with rows outside their bounds, so the copy is no oracle.
    StrayForeign,
}

#[derive(Clone)]
pub struct Layout {
    pub name: &'static str,
    pub kind: Kind,
    /// What filters mostly test: the sharding key first.
    pub keys: [Column; 2],
    /// Creates and fills `t` in the current schema.
    pub sql: String,
}

impl std::fmt::Debug for Layout {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(self.name)
    }
}

#[derive(Clone, Copy, Debug)]
pub enum Indexes {
    /// No index, and never analysed.
    Bare,
    BothKeys,
    /// The keys swapped and descending, with a partial and a one-column index as rivals.
    Awkward,
}

impl Layout {
    /// Statements that index every table of the current schema.
    pub fn index_sql(&self, indexes: Indexes) -> String {
        let [first, second] = self.keys.map(Column::bare);
        let definitions = match indexes {
            Indexes::Bare => return String::new(),
            Indexes::BothKeys => vec![format!("(({first}), ({second}))")],
            Indexes::Awkward => vec![
                format!("(({second}) DESC, ({first}) NULLS FIRST, id)"),
                format!("(({first}), ({second})) WHERE v < 3"),
                format!("(({first}) DESC)"),
            ],
        };
        let tables = "FROM pg_class WHERE relnamespace = current_schema::regnamespace AND relkind";
        let create = definitions
            .iter()
            .map(|definition| format!("EXECUTE format('CREATE INDEX ON %s {definition}', r);"))
            .join("\n    ");
        format!(
            "DO $$ DECLARE r regclass; BEGIN
  FOR r IN SELECT oid {tables} = 'r' LOOP
    {create}
  END LOOP;
  FOR r IN SELECT oid {tables} IN ('r', 'p') LOOP EXECUTE 'ANALYZE ' || r; END LOOP;
END $$;\n"
        )
    }
}

const FILL: &str = "INSERT INTO t SELECT * FROM source;\n";
const SHUFFLED: &str =
    "gone int, mark int, d date, v int, b bool, s text, k int, n numeric, g bigint, id int";
const NAMES: &str = "id, k, v, g, n, s, b, d, mark";

fn parent(by: &str) -> String {
    format!("CREATE TABLE t ({DEFINITION}) PARTITION BY {by};\n")
}

fn bound_clause(bound: &str) -> String {
    if bound.starts_with("DEFAULT") { bound.into() } else { format!("FOR VALUES {bound}") }
}

/// Partitions `of_0`, `of_1` and so on. A bound may end in a PARTITION BY of its own.
fn parts(of: &str, bounds: &[&str]) -> String {
    let part = |(i, b): (_, &&str)| {
        format!("CREATE TABLE {of}_{i} PARTITION OF {of} {};\n", bound_clause(b))
    };
    bounds.iter().enumerate().map(part).collect()
}

fn table(name: &'static str, keys: [Column; 2], ddl: &[String]) -> Layout {
    Layout { name, kind: Kind::Table, keys, sql: ddl.concat() + FILL }
}

fn hashed(name: &'static str, keys: [Column; 2], by: &str, count: usize) -> Layout {
    table(name, keys, &[parent(&format!("HASH ({by})")), hash_partitions("t", count)])
}

fn bounded(name: &'static str, keys: [Column; 2], by: &str, bounds: &[&str]) -> Layout {
    table(name, keys, &[parent(by), parts("t", bounds)])
}

/// A table whose columns are in another order than its parent's, one of them dropped.
fn shuffled(name: &str) -> String {
    format!("CREATE TABLE {name} ({SHUFFLED});\nALTER TABLE {name} DROP gone;\n")
}

const K_RANGES: [&str; 4] =
    ["FROM (MINVALUE) TO (3)", "FROM (3) TO (4)", "FROM (8) TO (15)", "DEFAULT"];
const K_LISTS: [&str; 5] =
    ["IN (1)", "IN (2, 21)", "IN (0, 3, 5, 7, 19)", "IN (NULL, 4)", "DEFAULT"];

fn one_level() -> Vec<Layout> {
    const SUM: Column = Column("(@k + @v)", Type::Int);
    const LOWER: Column = Column("lower(@s)", Type::Text);
    const CASELESS: Column = Column("(@s COLLATE caseless)", Type::Text);
    let two_columns = [
        "FROM (MINVALUE, MINVALUE) TO (1, 2)",
        "FROM (3, 0) TO (3, 3)",
        "FROM (3, 3) TO (5, 1)",
        "FROM (8, 0) TO (12, MAXVALUE)",
        "FROM (15, MINVALUE) TO (17, 4)",
        "DEFAULT",
    ];
    let dates = [
        "FROM ('2020-01-11') TO ('2020-01-13')",
        "FROM ('2020-01-13') TO ('2020-01-20')",
        "FROM ('2020-01-25') TO (MAXVALUE)",
        "DEFAULT",
    ];
    let numbers = ["FROM (0) TO (1.5)", "FROM (1.5) TO (2.25)", "FROM (4) TO (8)", "DEFAULT"];
    let texts = ["IN ('1', 'x3')", "IN ('2', 'X3', '21')", "IN ('0', '4', NULL)", "DEFAULT"];
    let text_ranges = ["FROM ('1') TO ('2')", "FROM ('4') TO ('X7')", "DEFAULT"];
    let rest = format!("IN ({}, NULL)", (6..20).join(", "));
    vec![
        hashed("hash_int", [K, V], "k", 4),
        hashed("hash_bigint", [G, V], "g", 7),
        hashed("hash_text", [S, V], "s", 3),
        hashed("hash_caseless", [CASELESS, V], "s COLLATE caseless", 3),
        hashed("hash_numeric", [N, S], "n", 3),
        hashed("hash_two_columns", [K, V], "k, v", 5),
        hashed("hash_expression", [LOWER, K], "lower(s)", 3),
        bounded("list_int", [K, V], "LIST (k)", &K_LISTS),
        bounded(
            "list_no_default",
            [K, S],
            "LIST (k)",
            &["IN (1)", "IN (2, 21)", "IN (0, 3, 4, 5)", &rest],
        ),
        bounded("list_text", [S, K], "LIST (s)", &texts),
        bounded("list_bool", [B, K], "LIST (b)", &["IN (true)", "IN (false)", "IN (NULL)"]),
        bounded("list_bool_default", [B, V], "LIST (b)", &["IN (false)", "DEFAULT"]),
        bounded("range_int", [K, V], "RANGE (k)", &K_RANGES),
        bounded("range_bigint", [G, B], "RANGE (g)", &K_RANGES),
        bounded("range_numeric", [N, V], "RANGE (n)", &numbers),
        bounded("range_text", [S, V], "RANGE (s)", &text_ranges),
        bounded("range_date", [D, V], "RANGE (d)", &dates),
        bounded("range_two_columns", [K, V], "RANGE (k, v)", &two_columns),
        bounded("range_expression", [SUM, V], "RANGE ((k + v))", &K_RANGES),
    ]
}

fn nested() -> Vec<Layout> {
    let range_defaults = [
        parent("RANGE (k)"),
        parts(
            "t",
            &[
                "FROM (0) TO (5) PARTITION BY RANGE (v)",
                "FROM (8) TO (15) PARTITION BY RANGE (k, v)",
                "DEFAULT PARTITION BY RANGE (k)",
            ],
        ),
        parts("t_0", &["FROM (1) TO (3)", "FROM (4) TO (MAXVALUE)", "DEFAULT"]),
        parts("t_1", &["FROM (8, 2) TO (10, MAXVALUE)", "FROM (12, 0) TO (12, 4)", "DEFAULT"]),
        parts("t_2", &["FROM (5) TO (7)", "FROM (12) TO (18)", "DEFAULT"]),
    ];
    let three_levels = [
        parent("LIST (v)"),
        parts("t", &["IN (0, 1) PARTITION BY HASH (k)", "IN (2)", "DEFAULT PARTITION BY LIST (k)"]),
        hash_partitions("t_0", 3),
        parts("t_2", &["IN (1, 2, NULL)", "DEFAULT PARTITION BY HASH (k, v)"]),
        hash_partitions("t_2_1", 2),
    ];
    let reordered = [
        parent("LIST (k)"),
        shuffled("t_a"),
        format!("CREATE TABLE t_b ({SHUFFLED}) PARTITION BY RANGE (v);\n"),
        "ALTER TABLE t_b DROP gone;
ALTER TABLE t ATTACH PARTITION t_a FOR VALUES IN (0, 2, 4, 9, 21);
ALTER TABLE t ATTACH PARTITION t_b FOR VALUES IN (1, 3, 5, 10, NULL);\n"
            .into(),
        parts("t_b", &["FROM (0) TO (3)", "DEFAULT"]),
        parts("t", &["DEFAULT"]),
    ];
    vec![
        table("nested_range_defaults", [K, V], &range_defaults),
        table("nested_three_levels", [K, V], &three_levels),
        table("nested_reordered", [K, V], &reordered),
    ]
}

/// For each child: the rows it takes of those still left, and what is then declared about them.
/// A CHECK passes on NULL, so some children take NULLs that their CHECK seems to exclude.
const CHILDREN: [(&str, &str); 7] = [
    ("k < 3 OR (k IS NULL AND v = 0)", "CHECK (k >= 0 AND k < 3)"),
    ("k IN (3, 5, 19) OR (k IS NULL AND v = 1)", "CHECK (k IN (3, 5, 19, 21))"),
    ("k = 4", "CHECK (k = 4 AND k IS NOT NULL)"),
    ("k BETWEEN 6 AND 12 AND v < 3", "CHECK (k > 5::bigint AND 12 >= k AND v < 3)"),
    ("k IN (6, 7, 17, 18)", "CHECK (k < 8 OR k BETWEEN 17 AND 18)"),
    ("k IN (8, 9)", "CHECK (k = 8) NOT VALID"),
    ("k IN (10, 13)", "CHECK (k IN (10, NULL))"),
];

/// Tables `c0`, `c1` and so on as in [`CHILDREN`]. The rows that none takes stay in `rest`.
fn checked_children(rest: &str) -> String {
    let mut sql = format!("CREATE TABLE {rest} AS SELECT * FROM source;\n");
    for (i, (takes, check)) in CHILDREN.iter().enumerate() {
        sql += &shuffled(&format!("c{i}"));
        sql += &format!(
            "WITH moved AS (DELETE FROM {rest} WHERE {takes} RETURNING *)
    INSERT INTO c{i} ({NAMES}) SELECT * FROM moved;
ALTER TABLE c{i} ADD {check};\n"
        );
    }
    sql
}

fn constrained() -> Vec<Layout> {
    let children = 0..CHILDREN.len();
    let inherit = children.clone().map(|i| format!("ALTER TABLE c{i} INHERIT t;\n")).join("");
    // True of the parent's own rows only.
    let inherit = inherit + "ALTER TABLE t ADD CHECK (k > 10) NO INHERIT;\n";
    let members = children.map(|i| format!("\n    UNION ALL SELECT {NAMES} FROM c{i}")).join("");
    let view = format!("CREATE VIEW t AS SELECT * FROM rest{members};\n");
    let second_column = [
        parent("RANGE ((k / 5))"),
        parts("t", &["FROM (0) TO (1)", "FROM (1) TO (2)", "FROM (2) TO (3)", "DEFAULT"]),
        "ALTER TABLE t_0 ADD CHECK (k BETWEEN 0 AND 4);
ALTER TABLE t_1 ADD CHECK (k IN (5, 6, 7, 8, 9));
ALTER TABLE t_3 ADD CHECK (k >= 15);\n"
            .into(),
    ];
    let layout = |name, kind, sql| Layout { name, kind, keys: [K, V], sql };
    vec![
        layout("check_inheritance", Kind::Table, checked_children("t") + &inherit),
        layout("check_union_all", Kind::View, checked_children("rest") + &view),
        table("check_on_partitions", [K, V], &second_column),
    ]
}

/// List partitions of which all but the last are reached through the server `loopback`.
fn foreign(name: &'static str, kind: Kind) -> Layout {
    let (local, remote) = K_LISTS.split_last().expect("there are bounds");
    let mut sql = parent("LIST (k)") + &parts("t", &[local]);
    for (i, bound) in remote.iter().enumerate() {
        sql += &format!(
            "CREATE TABLE r{i} ({DEFINITION});
DO $$ BEGIN EXECUTE format($f$CREATE FOREIGN TABLE f{i} PARTITION OF t FOR VALUES {bound}
    SERVER loopback OPTIONS (schema_name %L, table_name 'r{i}')$f$, current_schema); END $$;\n"
        );
    }
    // The loopback connection sees only committed tables, and holds its locks until we commit.
    sql += &format!("BEGIN; COMMIT;\n{FILL}BEGIN; COMMIT;\n");
    if kind == Kind::StrayForeign {
        sql += "UPDATE r2 SET k = k + 1 WHERE id % 3 = 0;\n";
    }
    Layout { name, kind, keys: [K, V], sql }
}

pub fn all() -> Vec<Layout> {
    let foreign = vec![
        foreign("foreign_trusted", Kind::TrustedForeign),
        foreign("foreign_stray", Kind::StrayForeign),
    ];
    [one_level(), nested(), constrained(), foreign].concat()
}
