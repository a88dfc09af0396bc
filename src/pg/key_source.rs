//! Relations that are nothing but a list of keys: `unnest`, and VALUES.

use pgrx::pg_sys::{self, AttrNumber, NodeTag, RTEKind};

use super::query::Target;
use super::{Entry, Expr, List, Planner, Rel};

view!(RangeFunction, pg_sys::RangeTblFunction);

impl Planner {
    /// The relations of this level that are lists of keys.
    pub fn key_sources(self) -> impl Iterator<Item = Rel> {
        self.top_rels().filter(|rel| rel.is_key_source())
    }

    /// Whether this is the whole statement, and it reads nothing but `table` and lists of keys.
    pub fn reads_only(self, table: Rel) -> bool {
        self.fields().parent_root.is_null()
            && self.top_rels().all(|rel| rel == table || rel.is_key_source())
    }
}

impl Rel {
    fn is_key_source(self) -> bool {
        let entry = self.entry();
        // SAFETY: a subquery's entry has its query.
        let tables = || List::<Entry>::new(unsafe { (*entry.subquery).rtable }).iter();
        // The planner gives an empty FROM list an entry of its own.
        let reads_nothing = || tables().all(|entry| entry.fields().rtekind == RTEKind::RTE_RESULT);
        !entry.lateral
            && match entry.rtekind {
                RTEKind::RTE_FUNCTION => List::<RangeFunction>::new(entry.functions)
                    .iter()
                    .any(|function| unnested(Expr(function.fields().funcexpr)).is_some()),
                RTEKind::RTE_VALUES => true,
                RTEKind::RTE_SUBQUERY => !entry.inh && reads_nothing(),
                _ => false,
            }
    }

    /// An array that has every value of a column. The arrays of two columns are in step: each row
    /// of the relation has their elements at one position, or a NULL past the end of either.
    pub fn column_as_array(self, column: AttrNumber) -> Option<Expr> {
        let (entry, at) = (self.entry(), usize::try_from(column - 1).ok()?);
        match entry.rtekind {
            RTEKind::RTE_FUNCTION => {
                let functions = List::<RangeFunction>::new(entry.functions);
                // A function that yields a row type takes up several columns.
                functions
                    .iter()
                    .all(|function| function.fields().funccolcount == 1)
                    .then_some(())?;
                unnested(Expr(functions.iter().nth(at)?.fields().funcexpr))
            }
            RTEKind::RTE_VALUES => {
                let rows = List::<Expr>::new(entry.values_lists).iter();
                Expr::array(rows.map(|row| List::<Expr>::new(row.0.cast()).get(at)).collect())
            }
            RTEKind::RTE_SUBQUERY => {
                // SAFETY: a subquery's entry has its query.
                let query = unsafe { &*entry.subquery };
                // These can run the functions of the select list at different stages, out of step.
                let staged = [
                    query.groupClause,
                    query.groupingSets,
                    query.windowClause,
                    query.distinctClause,
                    query.sortClause,
                ];
                (staged.iter().all(|clause| clause.is_null()) && query.limitCount.is_null())
                    .then_some(())?;
                let array = unnested(Expr(
                    List::<Target>::new(query.targetList).iter().nth(at)?.fields().expr.cast(),
                ))?;
                // The subquery has not been simplified yet, and may still hold one of its own.
                let is_plain = !query.hasSubLinks && !query.hasAggs && !array.has_columns();
                is_plain.then_some(())?;
                // SAFETY: simplifies an expression that has no column of any level.
                Some(Expr(unsafe { pg_sys::eval_const_expressions(self.planner.0, array.0) }))
            }
            _ => None,
        }
    }
}

/// The `array` of `unnest(array)`, unless its elements are rows.
fn unnested(expr: Expr) -> Option<Expr> {
    let call = expr.downcast::<pg_sys::FuncExpr>(NodeTag::T_FuncExpr)?;
    // SAFETY: a catalog look-up by OID.
    let yields_rows = || unsafe { pg_sys::type_is_rowtype(call.funcresulttype) };
    let is_unnest = call.funcid.to_u32() == pg_sys::F_UNNEST_ANYARRAY && !yields_rows();
    is_unnest.then(|| List::new(call.args).get(0))
}
