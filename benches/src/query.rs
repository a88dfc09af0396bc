//! The statements: a batch of random keys, in each shape that clients send.

use itertools::Itertools;

use crate::table::{KeyType, Layout, Table};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Shape {
    Or,
    TupleIn,
    /// `v = 3 AND k IN (...)`
    In,
    /// `v = 3 AND k = ANY(array)`
    Any,
    /// `v = 3 AND k = ANY(ARRAY(SELECT ...))`
    AnySubquery,
    /// The rewrite by hand: a join to `unnest` of two arrays.
    Unnest,
    /// An OR whose arms span a join of the table to itself.
    JoinOr,
    /// An OR whose arms do not name the key, so that nothing can be pruned.
    OffKey,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Form {
    Literal,
    /// Prepared, with this `plan_cache_mode`.
    Prepared(&'static str),
}

pub const AUTO: Form = Form::Prepared("auto");
pub const CUSTOM: Form = Form::Prepared("force_custom_plan");
pub const GENERIC: Form = Form::Prepared("force_generic_plan");

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Verb {
    Select,
    Update,
    Delete,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Spread {
    Uniform,
    /// Most keys come from the lowest few percent.
    Skewed,
    OneKey,
}

#[derive(Clone, Copy, Debug)]
pub struct Work {
    pub table: Table,
    pub shape: Shape,
    pub keys: usize,
    pub form: Form,
    pub verb: Verb,
    pub spread: Spread,
    /// SET statements for its connection.
    pub settings: &'static str,
}

/// A parameter's value. Only `int` keys are sent as parameters.
pub type Argument = Box<dyn postgres::types::ToSql + Sync + Send>;

impl Work {
    pub fn new(table: Table, shape: Shape, keys: usize) -> Self {
        let (form, verb, spread) = (Form::Literal, Verb::Select, Spread::Uniform);
        Self { table, shape, keys, form, verb, spread, settings: "" }
    }

    pub fn sent_as(self, form: Form) -> Self {
        Self { form, ..self }
    }

    pub fn on_plain_table(self) -> Self {
        Self { table: Table { layout: Layout::Plain, parent_analysed: true, ..self.table }, ..self }
    }

    /// The same keys as a join to `unnest`.
    pub fn as_unnest(self) -> Self {
        Self { shape: Shape::Unnest, ..self }
    }

    pub fn label(&self) -> String {
        let mut label = format!("{}, {:?}, {} keys", self.table.name(), self.shape, self.keys);
        let details = [
            (self.verb != Verb::Select).then(|| format!("{:?}", self.verb)),
            (self.spread != Spread::Uniform).then(|| format!("{:?}", self.spread)),
            if let Form::Prepared(mode) = self.form {
                Some(mode.replace("force_", ""))
            } else {
                None
            },
            (!self.settings.is_empty()).then(|| self.settings.replace("SET ", "")),
        ];
        label.extend(details.into_iter().flatten().map(|detail| format!(", {detail}")));
        label
    }

    /// The statement and its arguments. One seed gives the same keys in every shape.
    pub fn statement(&self, seed: u64) -> (String, Vec<Argument>) {
        let pairs = self.draw(seed);
        let mut values = Values { work: self, arguments: Vec::new() };
        let keys = pairs.iter().map(|&(k, _)| k).collect_vec();
        let mut arms = |write: fn(String, String) -> String, between| {
            let mut arms = pairs.iter().map(|&(k, v)| write(values.key(k), values.int(v)));
            arms.join(between)
        };
        let (mut other, filter) = (
            None,
            match self.shape {
                Shape::Or => arms(|k, v| format!("(k = {k} AND v = {v})"), " OR "),
                Shape::TupleIn => {
                    format!("(k, v) IN ({})", arms(|k, v| format!("({k}, {v})"), ", "))
                }
                Shape::JoinOr => arms(|k, v| format!("(a.k = {k} AND b.y = {v})"), " OR "),
                Shape::OffKey => {
                    arms(|k, v| format!("(payload = 'payload {k}' AND v = {v})"), " OR ")
                }
                Shape::In => {
                    format!("v = 3 AND k IN ({})", keys.iter().map(|&k| values.key(k)).join(", "))
                }
                Shape::Any => format!("v = 3 AND k = ANY({})", values.keys(&keys)),
                Shape::AnySubquery => {
                    format!("v = 3 AND k = ANY(ARRAY(SELECT unnest({})))", values.keys(&keys))
                }
                Shape::Unnest => "k = u.uk AND v = u.uv".into(),
            },
        );
        let table = self.table.name();
        if self.shape == Shape::Unnest {
            let (ks, vs) = (values.keys(&keys), values.ints(pairs.iter().map(|&(_, v)| v)));
            other = Some(format!("unnest({ks}, {vs}) u(uk, uv)"));
        }
        let beside =
            |word| other.as_ref().map(|other| format!("{word} {other}")).unwrap_or_default();
        let join = if self.shape == Shape::JoinOr {
            format!("JOIN {table} b USING (k)")
        } else {
            beside(",")
        };
        let head = match self.verb {
            Verb::Select => format!("SELECT a.* FROM {table} a {join}"),
            Verb::Update => format!("UPDATE {table} SET y = y {}", beside("FROM")),
            Verb::Delete => format!("DELETE FROM {table} {}", beside("USING")),
        };
        (format!("{head} WHERE {filter}"), values.arguments)
    }

    fn draw(&self, seed: u64) -> Vec<(usize, usize)> {
        let mut random = fastrand::Rng::with_seed(seed);
        let (range, only) = (self.table.keys, random.usize(..self.table.keys));
        let pair = |i| match self.spread {
            Spread::OneKey => (only, i + 1),
            Spread::Uniform => (random.usize(..range), random.usize(1..=Table::ROWS_PER_KEY)),
            Spread::Skewed => {
                let key = (random.f64().powi(6) * range as f64) as usize;
                (key, random.usize(1..=Table::ROWS_PER_KEY))
            }
        };
        (0..self.keys).map(pair).collect()
    }
}

/// Writes values as literals, or collects them as arguments.
struct Values<'a> {
    work: &'a Work,
    arguments: Vec<Argument>,
}

impl Values<'_> {
    fn value(&mut self, literal: String, argument: Argument, type_name: &str) -> String {
        if self.work.form == Form::Literal {
            return literal;
        }
        self.arguments.push(argument);
        format!("${}::{type_name}", self.arguments.len())
    }

    fn int(&mut self, i: usize) -> String {
        self.value(i.to_string(), Box::new(i as i32), "int")
    }

    fn ints(&mut self, ints: impl Iterator<Item = usize>) -> String {
        let ints = ints.map(|i| i as i32).collect_vec();
        self.value(format!("'{{{}}}'::int[]", ints.iter().join(",")), Box::new(ints), "int[]")
    }

    fn key(&mut self, i: usize) -> String {
        match self.work.table.key_type {
            KeyType::Int => self.int(i),
            KeyType::Bigint => i.to_string(),
            other => format!("'{}'", other.text(i)),
        }
    }

    fn keys(&mut self, keys: &[usize]) -> String {
        match self.work.table.key_type {
            KeyType::Int => self.ints(keys.iter().copied()),
            other => {
                let mut texts = keys.iter().map(|&i| other.text(i));
                format!("'{{{}}}'::{}[]", texts.join(","), other.name())
            }
        }
    }
}
