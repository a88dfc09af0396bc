//! Tells a row count that rests on statistics from one that is a mere default.

use std::ffi::CStr;

use pgrx::pg_sys::{self, Datum, NodeTag, RTEKind, SysCacheIdentifier};

use super::list::slice;
use super::{Expr, List, Planner, Rel, Shape, Table, check_stack_depth};

view!(Function, pg_sys::RangeTblFunction);
view!(Cte, pg_sys::CommonTableExpr);

/// What CREATE FUNCTION assumes without a ROWS clause.
const DEFAULT_FUNCTION_ROWS: f64 = 1000.0;

impl Planner {
    /// Whether the planner had to guess the size of anything that this level reads.
    pub fn guesses_row_counts(self) -> bool {
        check_stack_depth();
        let indexes = 1..self.fields().simple_rel_array_size as u32;
        indexes.filter_map(|index| self.rel(index)).any(Rel::is_guessed)
    }

    fn cte(self, entry: &pg_sys::RangeTblEntry) -> Option<Planner> {
        let owner =
            (0..entry.ctelevelsup).fold(self, |level, _| Planner(level.fields().parent_root));
        // SAFETY: names are C strings, and the owner has a plan number for each CTE in use.
        unsafe {
            let name = CStr::from_ptr(entry.ctename);
            let mut ctes = List::<Cte>::new((*owner.fields().parse).cteList).iter();
            let position = ctes.position(|cte| CStr::from_ptr(cte.fields().ctename) == name)?;
            let numbers = owner.fields().cte_plan_ids.as_ref()?;
            let number = slice(numbers.elements, numbers.length).get(position)?.int_value;
            let levels = List::<Planner>::new(self.run().fields().subroots);
            levels.iter().nth(usize::try_from(number - 1).ok()?).filter(|level| !level.0.is_null())
        }
    }
}

impl Rel {
    fn is_guessed(self) -> bool {
        let (fields, entry) = (self.fields(), self.entry());
        // A parent is the sum of its children. Without paths, a relation was pruned or removed.
        // SAFETY: reads the paths of a live relation.
        if entry.inh || fields.pathlist.is_null() || unsafe { pg_sys::is_dummy_rel(self.info.0) } {
            return false;
        }
        match entry.rtekind {
            RTEKind::RTE_RELATION => !self.is_analysed(),
            // It is read for each row of what it depends on, whatever its size.
            _ if !fields.lateral_relids.is_null() => false,
            RTEKind::RTE_SUBQUERY => Planner(fields.subroot).guesses_row_counts(),
            RTEKind::RTE_CTE => {
                entry.self_reference
                    || self.planner.cte(entry).is_none_or(Planner::guesses_row_counts)
            }
            RTEKind::RTE_FUNCTION => List::<Function>::new(entry.functions)
                .iter()
                .any(|function| self.is_guessed_call(Expr(function.fields().funcexpr))),
            RTEKind::RTE_TABLEFUNC => true,
            _ => false,
        }
    }

    /// VACUUM and CREATE INDEX count a table's rows too, but leave every filter on it a guess.
    fn is_analysed(self) -> bool {
        let has_statistics = |column: i16| {
            let cache = SysCacheIdentifier::STATRELATTINH as i32;
            let (table, inherited) = (self.table().into(), false.into());
            // SAFETY: a catalog look-up with the three keys of that cache.
            unsafe {
                pg_sys::SearchSysCacheExists(cache, table, column.into(), inherited, Datum::null())
            }
        };
        match Table::open_locked(self.table()).counted_rows() {
            // An empty parent of other tables is taken to be empty; any other, to have ten pages.
            None => self.fields().pages == 0,
            Some(0.0) => self.fields().tuples <= 1.0,
            Some(_) => (1..=self.fields().max_attr).any(has_statistics),
        }
    }

    fn is_guessed_call(self, call: Expr) -> bool {
        let Some(node) = call.downcast::<pg_sys::FuncExpr>(NodeTag::T_FuncExpr) else {
            return false;
        };
        let is_plain = |argument: Expr| {
            matches!(argument.shape(), Shape::Constant(_))
                || argument.fields().type_ == NodeTag::T_ArrayExpr
        };
        // SAFETY: a catalog look-up by OID, and an estimate for an expression of this level.
        node.funcretset
            && unsafe {
                match pg_sys::get_func_support(node.funcid) {
                    pg_sys::InvalidOid => {
                        pg_sys::expression_returns_set_rows(self.planner.0, call.0)
                            == DEFAULT_FUNCTION_ROWS
                    }
                    // A support function counts the rows if it can see the arguments.
                    _ => !List::<Expr>::new(node.args).iter().all(|argument| {
                        is_plain(Expr(pg_sys::estimate_expression_value(
                            self.planner.0,
                            argument.0,
                        )))
                    }),
                }
            }
    }
}
