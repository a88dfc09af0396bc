//! Columns, and the constants they are compared with.
//!
//! A value is a small number that each type spells in its own way, so that one generated filter
//! fits every layout and often matches rows.

use proptest::prelude::*;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Type {
    Int,
    Bigint,
    Numeric,
    Text,
    Bool,
    Date,
}

/// A column or key expression. `@` stands for the table's alias and its dot.
#[derive(Clone, Copy, Debug)]
pub struct Column(pub &'static str, pub Type);

pub const K: Column = Column("@k", Type::Int);
pub const V: Column = Column("@v", Type::Int);
pub const G: Column = Column("@g", Type::Bigint);
pub const N: Column = Column("@n", Type::Numeric);
pub const S: Column = Column("@s", Type::Text);
pub const B: Column = Column("@b", Type::Bool);
pub const D: Column = Column("@d", Type::Date);
pub const COLUMNS: [Column; 7] = [K, V, G, N, S, B, D];

impl Column {
    pub fn of(self, alias: &str) -> String {
        self.0.replace('@', &format!("{alias}."))
    }

    /// The server's own hash join loses rows when it hashes a `name` under a collation that ignores
    /// case, so there any change of plan changes the result.
    pub fn for_join(self, cast: Cast) -> Cast {
        if self.0.contains("caseless") { Cast::Same } else { cast }
    }

    pub fn bare(self) -> String {
        self.0.replace('@', "")
    }
}

/// The rows of every layout, as the view `source`. No row has the number [`ABSENT`].
pub const SOURCE: &str = "
CREATE FUNCTION pick(id int, salt int, size int) RETURNS int IMMUTABLE
    RETURN CASE WHEN (hashint4(id * 8 + salt) & 255) >= 12
                THEN (hashint4(-id * 8 - salt) & 65535) % size END;
CREATE VIEW source AS
SELECT id, pick(id, 0, 20) AS k, pick(id, 1, 6) AS v, pick(id, 2, 20)::bigint AS g,
       round(pick(id, 3, 20) / 2.0, 1 + id % 2) AS n,
       CASE WHEN s % 4 < 3 THEN '' WHEN id % 3 = 0 THEN 'X' ELSE 'x' END || s AS s,
       pick(id, 5, 2) = 1 AS b, date '2020-01-10' + pick(id, 6, 20) AS d, 0 AS mark
FROM generate_series(1, 600) id, pick(id, 4, 20) s;";

pub const DEFINITION: &str =
    "id int, k int, v int, g bigint, n numeric, s text, b bool, d date, mark int";

pub const ABSENT: i32 = 21;

#[derive(Clone, Copy, Debug)]
pub enum Value {
    Plain(i32),
    Null,
    /// Close to the plain value but not equal, as far as the type allows: a fraction more, equal
    /// in the low 32 bits only, or in another letter case.
    Near(i32),
}

/// How a constant's type relates to its column's.
#[derive(Clone, Copy, Debug)]
pub enum Cast {
    Same,
    /// Another type, which mostly has a cross-type operator in the same family.
    Sibling,
    /// A type for which the column is cast, or whose operator is only stable.
    Distant,
}

impl Type {
    pub fn name(self, cast: Cast) -> &'static str {
        let names = match self {
            Self::Int => ["int", "bigint", "numeric"],
            Self::Bigint => ["bigint", "smallint", "float8"],
            Self::Numeric => ["numeric", "int", "float8"],
            Self::Text => ["text", "name", "varchar"],
            Self::Bool => ["bool"; 3],
            Self::Date => ["date", "timestamp", "timestamptz"],
        };
        names[cast as usize]
    }
}

impl Value {
    pub fn shifted(self, by: i32) -> Self {
        match self {
            Self::Plain(i) => Self::Plain(i + by),
            Self::Near(i) => Self::Near(i + by),
            Self::Null => Self::Null,
        }
    }

    /// The input text of this value as `column.name(cast)`, or `None` for NULL.
    pub fn text(self, column: Type, cast: Cast) -> Option<String> {
        let (i, near) = match self {
            Self::Plain(i) => (i, false),
            Self::Near(i) => (i, true),
            Self::Null => return None,
        };
        let number = f64::from(i) / if column == Type::Numeric { 2.0 } else { 1.0 };
        Some(match (column, column.name(cast)) {
            (Type::Text, _) if i % 4 < 3 => format!("{i}{}", if near { " " } else { "" }),
            (Type::Text, _) => format!("{}{i}", if near { "X" } else { "x" }),
            (Type::Bool, _) => (i % 2 != 0).to_string(),
            (Type::Date, _) => {
                let (month, day) = (1 + (9 + i) / 31, 1 + (9 + i) % 31);
                format!("2020-{month:02}-{day:02}{}", if near { " 12:00" } else { "" })
            }
            (_, "bigint") if near => (i64::from(i) + (1 << 32)).to_string(),
            (_, "numeric" | "float8") if near => (number + 0.25).to_string(),
            (_, "numeric" | "float8") => number.to_string(),
            _ => (number as i32).to_string(),
        })
    }
}

pub fn value() -> impl Strategy<Value = Value> + Clone {
    prop_oneof![
        14 => (-1..=ABSENT).prop_map(Value::Plain),
        8 => (0..6).prop_map(Value::Plain),
        1 => Just(Value::Null),
        1 => (0..20).prop_map(Value::Near),
    ]
}

pub fn cast() -> impl Strategy<Value = Cast> + Clone {
    prop_oneof![10 => Just(Cast::Same), 3 => Just(Cast::Sibling), 1 => Just(Cast::Distant)]
}
