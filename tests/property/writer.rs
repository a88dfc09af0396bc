//! Writes a filter as SQL for one layout, with its constants as literals or as parameters.

use itertools::Itertools;

use crate::filters::{BatchStyle, Filter, ListStyle, Operand, Slot, Spelling};
use crate::values::{Cast, Column, Type, Value};

/// Which constants become parameters.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Binding {
    None,
    All,
    EveryOther,
}

pub struct Parameter {
    pub type_name: String,
    /// Its literal in each of two executions, so that state left over from the first would show.
    pub arguments: [String; 2],
}

pub struct Writer {
    keys: [Column; 2],
    /// Whether the alias `b` is in scope beside `a`.
    joined: bool,
    binding: Binding,
    constants: usize,
    pub parameters: Vec<Parameter>,
}

impl Writer {
    pub fn new(keys: [Column; 2], joined: bool, binding: Binding) -> Self {
        Self { keys, joined, binding, constants: 0, parameters: Vec::new() }
    }

    pub fn filter(&mut self, filter: &Filter) -> String {
        match filter {
            Filter::Compare(operand, op, value, spelling) => {
                self.comparison(*operand, op, *value, *spelling)
            }
            Filter::Between(operand, low, high) => {
                let [low, high] = [low, high].map(|value| self.value_for(*operand, *value));
                format!("{} BETWEEN {low} AND {high}", self.name(*operand))
            }
            Filter::Is(operand, test) => {
                let fits = test.ends_with("NULL") || self.column(*operand).1 == Type::Bool;
                format!("{} {}", self.name(*operand), if fits { test } else { "IS NULL" })
            }
            Filter::List(operand, style, values) => self.list(*operand, *style, values),
            Filter::Batch(operands, style, rows) => self.batch(operands, *style, rows),
            Filter::RowCompare(operands, op, values) => {
                format!("{} {op} {}", self.names(operands), self.tuple(operands, values))
            }
            Filter::Verbatim(sql) => (*sql).into(),
            Filter::Not(inner) => format!("NOT ({})", self.filter(inner)),
            Filter::And(terms) => self.connect(terms, " AND "),
            Filter::Or(arms) => self.connect(arms, " OR "),
        }
    }

    pub fn scalar(&mut self, column: Type, cast: Cast, value: Value) -> String {
        self.constant(column.name(cast), |shift| value.shifted(shift).text(column, cast))
    }

    pub fn array(&mut self, column: Type, cast: Cast, values: &[Value]) -> String {
        let type_name = format!("{}[]", column.name(cast));
        self.constant(&type_name, |shift| Some(array_text(column, cast, values, shift)))
    }

    /// `text` gives the constant's input text, with its numbers shifted by some amount.
    fn constant(&mut self, type_name: &str, text: impl Fn(i32) -> Option<String>) -> String {
        let literal = |shift| text(shift).map_or("NULL".into(), |text| format!("'{text}'"));
        self.constants += 1;
        let bound = match self.binding {
            Binding::None => false,
            Binding::All => true,
            Binding::EveryOther => self.constants % 2 == 1,
        };
        if !bound {
            return format!("{}::{type_name}", literal(0));
        }
        let arguments = [0, 1].map(literal);
        self.parameters.push(Parameter { type_name: type_name.into(), arguments });
        format!("${}", self.parameters.len())
    }

    fn column(&self, operand: Operand) -> Column {
        match operand.slot {
            Slot::Key(index) => self.keys[index],
            Slot::Other(column) => column,
        }
    }

    fn name(&self, operand: Operand) -> String {
        self.column(operand).of(if operand.joined && self.joined { "b" } else { "a" })
    }

    fn names(&self, operands: &[Operand]) -> String {
        format!("({})", operands.iter().map(|operand| self.name(*operand)).join(", "))
    }

    fn value_for(&mut self, operand: Operand, value: Value) -> String {
        self.scalar(self.column(operand).1, operand.cast, value)
    }

    fn values_for(&mut self, operand: Operand, values: &[Value]) -> String {
        values.iter().map(|value| self.value_for(operand, *value)).join(", ")
    }

    fn tuple(&mut self, operands: &[Operand], values: &[Value]) -> String {
        let mut values = operands.iter().zip(values).map(|(o, value)| self.value_for(*o, *value));
        format!("({})", values.join(", "))
    }

    fn connect(&mut self, parts: &[Filter], word: &str) -> String {
        match parts {
            [only] => self.filter(only),
            _ => format!("({})", parts.iter().map(|part| self.filter(part)).join(word)),
        }
    }

    fn comparison(&mut self, operand: Operand, op: &str, value: Value, how: Spelling) -> String {
        let (name, value) = (self.name(operand), self.value_for(operand, value));
        match how {
            Spelling::OnTheLeft => format!("{value} {op} {name}"),
            Spelling::StableCall => format!("{name} {op} stable({value})"),
            Spelling::Subquery => format!("{name} {op} (SELECT {value})"),
            Spelling::Caseless if self.column(operand).1 == Type::Text => {
                format!("{name} {op} {value} COLLATE caseless")
            }
            Spelling::Plain | Spelling::Caseless => format!("{name} {op} {value}"),
        }
    }

    fn list(&mut self, operand: Operand, style: ListStyle, values: &[Value]) -> String {
        let (name, column, cast) = (self.name(operand), self.column(operand).1, operand.cast);
        let array_type = format!("{}[]", column.name(cast));
        let test = match style {
            ListStyle::In | ListStyle::NotIn if values.is_empty() => "= ANY('{}')".into(),
            ListStyle::In => format!("IN ({})", self.values_for(operand, values)),
            ListStyle::NotIn => format!("NOT IN ({})", self.values_for(operand, values)),
            ListStyle::Constructor(op) => {
                format!("{op}(ARRAY[{}]::{array_type})", self.values_for(operand, values))
            }
            ListStyle::Array(op) => format!("{op}({})", self.array(column, cast, values)),
            ListStyle::TwoDimensions => {
                let array = self.constant(&array_type, |shift| {
                    let rows = values.chunks_exact(2);
                    let mut rows = rows.map(|row| array_text(column, cast, row, shift));
                    Some(format!("{{{}}}", rows.join(",")))
                });
                format!("= ANY({array})")
            }
            ListStyle::NullArray => format!("= ANY({})", self.constant(&array_type, |_| None)),
            ListStyle::StableArray => {
                format!("= ANY(stable({}))", self.array(column, cast, values))
            }
            ListStyle::SubqueryArray => {
                format!("= ANY(ARRAY(SELECT unnest({})))", self.array(column, cast, values))
            }
            ListStyle::Subqueries => {
                let values = values.iter().take(12).map(|value| self.value_for(operand, *value));
                let elements = values.map(|value| format!("(SELECT {value})")).join(", ");
                format!("= ANY(ARRAY[{elements}]::{array_type})")
            }
            ListStyle::InUnnest => {
                let cast = self.column(operand).for_join(cast);
                format!("IN (SELECT unnest({}))", self.array(column, cast, values))
            }
            ListStyle::NullSafe => {
                let array = self.array(column, cast, values);
                let has_null = format!("array_position({array}, NULL) IS NOT NULL");
                return format!("({name} = ANY({array}) OR ({name} IS NULL AND {has_null}))");
            }
        };
        format!("{name} {test}")
    }

    fn batch(&mut self, operands: &[Operand], style: BatchStyle, rows: &[[Value; 3]]) -> String {
        if let BatchStyle::TupleIn = style {
            let tuples = rows.iter().map(|row| self.tuple(operands, row)).join(", ");
            return format!("{} IN ({tuples})", self.names(operands));
        }
        let arms = rows.iter().enumerate().map(|(i, row)| {
            let equal = |(o, v): (&Operand, &Value)| Filter::Compare(*o, "=", *v, Spelling::Plain);
            let mut terms = operands.iter().zip(row).map(equal).collect_vec();
            if matches!(style, BatchStyle::Alternating) && i % 2 == 1 {
                terms.reverse();
            }
            Filter::And(terms)
        });
        self.filter(&Filter::Or(arms.collect()))
    }
}

fn array_text(column: Type, cast: Cast, values: &[Value], shift: i32) -> String {
    let mut elements = values.iter().map(|value| {
        value.shifted(shift).text(column, cast).map_or("NULL".into(), |text| format!("\"{text}\""))
    });
    format!("{{{}}}", elements.join(","))
}
