//! Printing expressions as SQL, by the server's own deparser.

use std::ffi::c_char;
use std::ptr::null_mut;

use pgrx::pg_sys::{self, NodeTag, RTEKind};

use super::memory::palloc;
use super::{Entry, Expr, List, Query, Reference, Shape, names};

/// The names that columns go by.
#[derive(Clone, Copy)]
pub struct Namespace {
    levels: *mut pg_sys::List,
    always_qualifies: bool,
}

impl Namespace {
    /// For the expressions of the last of these queries, each of which lies within the one before.
    pub fn of_query(levels: &[Query]) -> Namespace {
        // SAFETY: the range tables are those of live queries, and the lists are our own.
        let add = |inner, query: &Query| unsafe {
            let names = pg_sys::select_rtable_names_for_explain(query.fields().rtable, null_mut());
            pg_sys::list_concat(inner, level(query.entries().iter(), names))
        };
        let named = levels.last().into_iter().flat_map(|query| query.entries().iter());
        // A view keeps entries for itself, which are not in its FROM list; nor is the target of a
        // write.
        let is_named = |entry: &Entry| entry.fields().inFromCl || entry.fields().inh;
        let always_qualifies = named.filter(is_named).count() > 1;
        Namespace { levels: levels.iter().rev().fold(null_mut(), add), always_qualifies }
    }

    /// Entry 1 is `own`, whose columns are not qualified. Each further entry has one column, given
    /// as its qualifier and its name.
    pub fn of_entry<'a>(
        own: Entry,
        others: impl Iterator<Item = (Option<&'a str>, &'a str)>,
    ) -> Namespace {
        let mut entries = vec![own];
        // SAFETY: builds nodes and a list of strings, in which null stands for no name.
        unsafe {
            let mut qualifiers = pg_sys::lappend(null_mut(), null_mut());
            for (qualifier, column) in others {
                let qualifier = qualifier.map_or(null_mut::<c_char>(), names::to_server);
                qualifiers = pg_sys::lappend(qualifiers, qualifier.cast());
                let column = pg_sys::makeString(names::to_server(column));
                entries.push(Entry(palloc(pg_sys::RangeTblEntry {
                    type_: NodeTag::T_RangeTblEntry,
                    rtekind: RTEKind::RTE_VALUES,
                    eref: pg_sys::makeAlias(
                        c"".as_ptr(),
                        pg_sys::lappend(null_mut(), column.cast()),
                    ),
                    ..Default::default()
                })));
            }
            Namespace { levels: level(entries.into_iter(), qualifiers), always_qualifies: true }
        }
    }

    /// `expr` must hold nothing that only a plan can explain: no executor parameter or subplan.
    pub fn print(self, expr: Expr) -> String {
        let is_outer =
            |node: Expr| matches!(node.reference(), Some(Reference::Column { levels_up: 1.., .. }));
        let qualifies = self.always_qualifies || expr.contains(&mut { is_outer });
        // SAFETY: the expression is over these levels.
        unsafe {
            names::from_server(pg_sys::deparse_expression(expr.0, self.levels, qualifies, false))
        }
    }

    /// The same without the parentheses that the server puts around a whole condition.
    pub fn print_bare(self, expr: Expr) -> String {
        let text = self.print(expr);
        let is_enclosed = match expr.shape() {
            Shape::Inert => expr.unlabelled() == expr,
            Shape::Function(_) | Shape::Column { .. } | Shape::Constant(_) => false,
            Shape::Other => expr.fields().type_ == NodeTag::T_DistinctExpr,
            _ => true,
        };
        let inside = text.strip_prefix('(').and_then(|text| text.strip_suffix(')'));
        inside.filter(|_| is_enclosed).map_or(text.clone(), str::to_owned)
    }
}

/// The deparser's context for one range table. The server makes those only for plans, in which it
/// expects no column of a join, so a join is passed off as a mere list of column names.
unsafe fn level(
    entries: impl Iterator<Item = Entry>,
    names: *mut pg_sys::List,
) -> *mut pg_sys::List {
    let entries = entries.map(|entry| match entry.fields().rtekind {
        RTEKind::RTE_JOIN => {
            Entry(palloc(pg_sys::RangeTblEntry { rtekind: RTEKind::RTE_VALUES, ..*entry.fields() }))
        }
        _ => entry,
    });
    let mut plan = pg_sys::PlannedStmt { rtable: List::from_iter(entries).0, ..Default::default() };
    // SAFETY: the caller passes a name or null for each entry. The server keeps only the lists.
    unsafe { pg_sys::deparse_context_for_plan_tree(&mut plan, names) }
}
