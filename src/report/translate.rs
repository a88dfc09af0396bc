//! Turning an expression of a query into one over the columns of a single table.
//!
//! The table becomes entry [`Sandbox::INDEX`]. Whatever else the expression refers to becomes an
//! *unknown*: a parameter without a value, which remembers what it stands for.

use itertools::Itertools;

use crate::pg::{AttrNumber, Entry, EntryKind, Expr, Namespace, Query, Reference, Sandbox};

/// Where the value of an unknown comes from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Origin {
    /// A column of another table of the same query, or an aggregate.
    OtherTable,
    /// A column of an enclosing query, or a subquery that does not depend on the row.
    Execution,
    /// The rows of `x IN (SELECT ...)`, which the planner makes a join.
    SubqueryRows,
    /// A subquery that is tested for each row of the table.
    ThisRow,
}

#[derive(PartialEq)]
struct Unknown {
    origin: Origin,
    qualifier: Option<String>,
    name: String,
}

#[derive(Default)]
pub struct Unknowns(Vec<Unknown>);

impl Unknowns {
    fn stand_in(&mut self, node: Expr, unknown: Unknown) -> Expr {
        node.as_unknown(self.0.iter().position(|known| *known == unknown).unwrap_or_else(|| {
            self.0.push(unknown);
            self.0.len() - 1
        }))
    }

    fn unnamed(&mut self, node: Expr, origin: Origin, name: &str) -> Expr {
        self.stand_in(node, Unknown { origin, qualifier: None, name: name.into() })
    }

    pub fn occur(&self, origin: Origin, expr: Expr) -> bool {
        self.0.iter().any(|unknown| unknown.origin == origin)
            && expr.contains(&mut |node| {
                node.unknown_label().is_some_and(|at| self.0[at].origin == origin)
            })
    }

    /// Translates a clause that the planner has made for the table at `index`.
    pub fn adopt(&mut self, clause: Expr, index: u32) -> Expr {
        clause.rewrite(&mut |node| {
            Some(match node.reference()? {
                Reference::Column { entry, number, levels_up: 0 } if entry == index => {
                    node.as_column(Sandbox::INDEX, number)
                }
                _ => self.unnamed(node, Origin::Execution, "run_time_value"),
            })
        })
    }

    /// Prints translated expressions over the columns of `entry`.
    pub fn printer(&self, entry: Entry) -> Printer {
        let names = self.0.iter().map(|unknown| (unknown.qualifier.as_deref(), &*unknown.name));
        Printer { namespace: Namespace::of_entry(entry, names), has_unknowns: !self.0.is_empty() }
    }
}

#[derive(Clone, Copy)]
pub struct Printer {
    pub namespace: Namespace,
    has_unknowns: bool,
}

impl Printer {
    /// With each unknown as the column that the namespace has for it.
    pub fn printable(self, expr: Expr) -> Expr {
        let named = |node: Expr| Some(node.as_column(node.unknown_label()? as u32 + 2, 1));
        if self.has_unknowns { expr.rewrite(&mut { named }) } else { expr }
    }

    pub fn print(self, expr: Expr) -> String {
        self.namespace.print_bare(self.printable(expr))
    }
}

/// The entry of one query level through which a table is seen.
pub struct Columns {
    pub entry: u32,
    /// If it is a subquery, its columns, translated.
    pub outputs: Option<Vec<Expr>>,
}

pub struct Translator<'a> {
    /// The query whose expressions are translated, after all that it lies within.
    pub levels: &'a [Query],
    pub columns: &'a Columns,
    pub unknowns: &'a mut Unknowns,
}

impl Translator<'_> {
    pub fn translate_conjunct(&mut self, conjunct: Expr) -> Expr {
        let Some(Reference::Subquery(subquery)) = conjunct.reference() else {
            return self.translate(conjunct);
        };
        let Some(test) = subquery.membership_test() else { return self.translate(conjunct) };
        test.rewrite(&mut |node| match node.reference()? {
            Reference::Supplied => {
                Some(self.unknowns.unnamed(node, Origin::SubqueryRows, "subquery"))
            }
            _ => Some(self.translate(node)),
        })
    }

    pub fn translate(&mut self, expr: Expr) -> Expr {
        expr.rewrite(&mut |node| {
            Some(match node.reference()? {
                Reference::Column { entry, number, levels_up } => {
                    self.column(node, entry, number, levels_up)
                }
                Reference::Supplied => self.unknowns.unnamed(node, Origin::OtherTable, "computed"),
                Reference::Subquery(subquery) => {
                    let used = subquery
                        .columns()
                        .map(|(entry, number)| self.column(node, entry, number, 0));
                    let origin = match used.collect_vec() {
                        used if used.iter().any(|column| column.has_columns()) => Origin::ThisRow,
                        used if used.is_empty() => Origin::Execution,
                        _ => Origin::OtherTable,
                    };
                    self.unknowns.unnamed(node, origin, "subquery")
                }
            })
        })
    }

    /// What the columns of a set operation are to a table in one of its branches.
    pub fn branch_outputs(&mut self, outputs: impl Iterator<Item = Expr>) -> Vec<Expr> {
        let entry = self.columns.entry;
        let own =
            outputs.zip(1..).map(|(output, number)| match self.column(output, entry, number, 0) {
                own if own.data_type() == output.data_type() => own,
                own => (own.cast_to(output.data_type())).unwrap_or_else(|| {
                    self.unknowns.unnamed(output, Origin::OtherTable, "computed")
                }),
            });
        own.collect()
    }

    fn column(&mut self, node: Expr, index: u32, number: AttrNumber, levels_up: usize) -> Expr {
        let entry = self.levels[self.levels.len() - 1 - levels_up].entry(index);
        let position = usize::try_from(number - 1).ok();
        let own = match (&self.columns.outputs, entry.kind()) {
            _ if levels_up > 0 => None,
            (None, _) if index == self.columns.entry => {
                Some(node.as_column(Sandbox::INDEX, number))
            }
            (Some(outputs), _) if index == self.columns.entry => {
                position.and_then(|at| outputs.get(at).copied())
            }
            (_, EntryKind::Aliases(aliases)) => position.map(|at| self.translate(aliases.get(at))),
            _ => None,
        };
        own.unwrap_or_else(|| {
            let origin = if levels_up > 0 { Origin::Execution } else { Origin::OtherTable };
            let (qualifier, name) = (Some(entry.alias()), entry.column_name(number));
            self.unknowns.stand_in(node, Unknown { origin, qualifier, name })
        })
    }
}
