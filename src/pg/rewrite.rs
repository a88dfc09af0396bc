//! Copying an expression with some of its nodes replaced, and the nodes that this is done for.

use std::ffi::c_void;

use pgrx::pg_sys::{self, AttrNumber, NodeTag, Oid, SubLinkType};

use super::guard::guard;
use super::memory::palloc;
use super::{Expr, List, compat};

/// A node that an expression over one table's columns cannot hold as it is.
pub enum Reference {
    Column {
        entry: u32,
        number: AttrNumber,
        levels_up: usize,
    },
    Subquery(Subquery),
    /// A value that the executor supplies: an aggregate, say, or a subquery that is planned.
    Supplied,
}

view!(Subquery, pg_sys::SubLink);

impl Subquery {
    /// For `x IN (SELECT ...)`, the comparison of `x` with a row of it.
    pub fn membership_test(self) -> Option<Expr> {
        (self.fields().subLinkType == SubLinkType::ANY_SUBLINK)
            .then_some(Expr(self.fields().testexpr))
    }

    /// The entries and columns of the query around it that it uses, or is compared with.
    pub fn columns(self) -> impl Iterator<Item = (u32, AttrNumber)> {
        // SAFETY: returns a list of Vars, as planning has not begun.
        let columns = List::<Expr>::new(unsafe { pg_sys::pull_vars_of_level(self.0.cast(), 0) });
        columns.iter().filter_map(|column| match column.reference()? {
            Reference::Column { entry, number, .. } => Some((entry, number)),
            _ => None,
        })
    }
}

type Replace<'a> = &'a mut dyn FnMut(Expr) -> Option<Expr>;

/// The parameter that stands for a value which is not known.
const UNKNOWN: i32 = -1;

impl Expr {
    pub fn reference(self) -> Option<Reference> {
        if let Some(column) = self.downcast::<pg_sys::Var>(NodeTag::T_Var) {
            let (entry, levels_up) = (column.varno as u32, column.varlevelsup as usize);
            return Some(Reference::Column { entry, number: column.varattno, levels_up });
        }
        let is_supplied = match self.fields().type_ {
            NodeTag::T_SubLink => return Some(Reference::Subquery(Subquery(self.0.cast()))),
            NodeTag::T_Param => matches!(self.shape(), super::Shape::ExecutorParameter(_)),
            NodeTag::T_FuncExpr => {
                self.downcast::<pg_sys::FuncExpr>(NodeTag::T_FuncExpr)?.funcretset
            }
            tag => [
                NodeTag::T_Aggref,
                NodeTag::T_GroupingFunc,
                NodeTag::T_WindowFunc,
                NodeTag::T_SubPlan,
                NodeTag::T_AlternativeSubPlan,
                NodeTag::T_PlaceHolderVar,
            ]
            .contains(&tag),
        };
        is_supplied.then_some(Reference::Supplied)
    }

    /// A copy in which each node that `replace` answers for is replaced, with all below it.
    pub fn rewrite(self, mut replace: Replace) -> Expr {
        unsafe extern "C-unwind" fn visit(
            node: *mut pg_sys::Node,
            replace: *mut c_void,
        ) -> *mut pg_sys::Node {
            if node.is_null() {
                return node;
            }
            // SAFETY: the argument is the closure below, and this frame owns nothing.
            unsafe {
                match guard(|| (*replace.cast::<Replace>())(Expr(node))) {
                    Some(replacement) => replacement.0,
                    None => compat::expression_tree_mutator(node, visit, replace),
                }
            }
        }
        // SAFETY: the closure outlives the walk, whose errors become panics here.
        Expr(unsafe {
            let replace = (&raw mut replace).cast();
            pg_sys::ffi::pg_guard_ffi_boundary(|| visit(self.0, replace))
        })
    }

    /// A column of the same type as this expression.
    pub fn as_column(self, entry: u32, number: AttrNumber) -> Expr {
        let (data_type, modifier, collation) = self.full_type();
        // SAFETY: fills in the node just made. Without a syntactic entry it is printed as it is.
        unsafe {
            let column = pg_sys::makeVar(entry as _, number, data_type, modifier, collation, 0);
            (*column).varnosyn = 0;
            Expr(column.cast())
        }
    }

    /// An executor parameter of the same type as this expression, which carries a label.
    /// [`Expr::equals`] ignores the label.
    pub fn as_unknown(self, label: usize) -> Expr {
        let (paramtype, _, paramcollid) = self.full_type();
        let node = pg_sys::Param {
            xpr: pg_sys::Expr { type_: NodeTag::T_Param },
            paramkind: pg_sys::ParamKind::PARAM_EXEC,
            paramid: UNKNOWN,
            paramtype,
            paramtypmod: -1,
            paramcollid,
            location: label as i32,
        };
        Expr(palloc(node).cast())
    }

    pub fn unknown_label(self) -> Option<usize> {
        let parameter = self.downcast::<pg_sys::Param>(NodeTag::T_Param)?;
        (parameter.paramid == UNKNOWN).then_some(parameter.location as usize)
    }

    fn full_type(self) -> (Oid, i32, Oid) {
        // SAFETY: the node is an expression.
        unsafe { (self.data_type(), pg_sys::exprTypmod(self.0), pg_sys::exprCollation(self.0)) }
    }

    /// As an assignment would convert it, if one can.
    pub fn cast_to(self, target: Oid) -> Option<Expr> {
        let context = pg_sys::CoercionContext::COERCION_ASSIGNMENT;
        let form = pg_sys::CoercionForm::COERCE_IMPLICIT_CAST;
        // SAFETY: the node is an expression of a known type, so no parser state is needed.
        let cast = unsafe {
            let none = std::ptr::null_mut();
            pg_sys::coerce_to_target_type(
                none,
                self.0,
                self.data_type(),
                target,
                -1,
                context,
                form,
                -1,
            )
        };
        (!cast.is_null()).then_some(Expr(cast))
    }

    /// The conjuncts that the planner makes of a simplified clause, by factoring its ORs.
    pub fn factored(self) -> impl Iterator<Item = Expr> {
        // SAFETY: the node is a boolean expression that has been simplified.
        List::new(unsafe {
            pg_sys::make_ands_implicit(pg_sys::canonicalize_qual(self.0.cast(), false))
        })
        .iter()
    }
}
