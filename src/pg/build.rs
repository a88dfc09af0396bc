//! Building expression trees. New nodes share their children with the nodes they were made from.

use pgrx::pg_sys::{self, AttrNumber, InvalidOid, NodeTag, Oid};

use super::memory::palloc;
use super::{Call, Expr, List, Shape, Value, catalog};

impl Expr {
    pub fn boolean(value: bool) -> Expr {
        // SAFETY: only allocates.
        Expr(unsafe { pg_sys::makeBoolConst(value, false) })
    }

    pub fn constant(value: Value) -> Expr {
        let collation = catalog::data_type(value.data_type).collation;
        // SAFETY: the value describes its own datum.
        let node = unsafe {
            pg_sys::makeConst(
                value.data_type,
                -1,
                collation,
                value.length.into(),
                value.datum,
                false,
                value.by_value,
            )
        };
        Expr(node.cast())
    }

    /// `$id`
    pub fn parameter(id: i32, data_type: Oid) -> Expr {
        let node = pg_sys::Param {
            xpr: pg_sys::Expr { type_: NodeTag::T_Param },
            paramkind: pg_sys::ParamKind::PARAM_EXTERN,
            paramid: id,
            paramtype: data_type,
            paramtypmod: -1,
            paramcollid: catalog::data_type(data_type).collation,
            location: -1,
        };
        Expr(palloc(node).cast())
    }

    /// The AND of the terms: TRUE for none, the term itself for one.
    pub fn and(terms: impl IntoIterator<Item = Expr>) -> Expr {
        // SAFETY: takes a list of expressions.
        Expr(unsafe { pg_sys::make_ands_explicit(List::from_iter(terms).0) }.cast())
    }

    /// The OR of the arms: FALSE for none, the arm itself for one.
    pub fn or(arms: impl IntoIterator<Item = Expr>) -> Expr {
        let arms = List::from_iter(arms);
        match arms.len() {
            0 => Expr::boolean(false),
            1 => arms.get(0),
            // SAFETY: takes a list of expressions.
            _ => Expr(unsafe { pg_sys::make_orclause(arms.0) }.cast()),
        }
    }

    /// Changes an OR where it stands.
    pub fn set_arms(self, arms: impl IntoIterator<Item = Expr>) {
        assert!(matches!(self.shape(), Shape::Or(_)));
        let arms = List::from_iter(arms).0;
        // SAFETY: an OR is such a node, and the new list is in the context of the planner's input.
        unsafe { (*self.0.cast::<pg_sys::BoolExpr>()).args = arms }
    }

    /// `ARRAY[elements]`, as a constant if they all are. `None` if there is no such array type.
    pub fn array(elements: Vec<Expr>) -> Option<Expr> {
        let element = catalog::data_type(elements.first()?.data_type());
        let constant = |element: &Expr| match element.shape() {
            Shape::Constant(value) => value,
            _ => None,
        };
        if let Some(values) = elements.iter().map(constant).collect::<Option<Vec<_>>>() {
            return Value::array(element.oid, values.into_iter()).map(Expr::constant);
        }
        let node = pg_sys::ArrayExpr {
            xpr: pg_sys::Expr { type_: NodeTag::T_ArrayExpr },
            array_typeid: element.array?,
            array_collid: element.collation,
            element_typeid: element.oid,
            elements: List::from_iter(elements).0,
            location: -1,
            ..Default::default()
        };
        Some(Expr(palloc(node).cast()))
    }

    /// `self IS TRUE`
    pub fn test_for_truth(self) -> Expr {
        let test = pg_sys::BooleanTest {
            xpr: pg_sys::Expr { type_: NodeTag::T_BooleanTest },
            arg: self.0.cast(),
            booltesttype: pg_sys::BoolTestType::IS_TRUE,
            location: -1,
        };
        Expr(palloc(test).cast())
    }

    pub(super) fn copy(self) -> Expr {
        // SAFETY: copies a node.
        Expr(unsafe { pg_sys::copyObjectImpl(self.0.cast()) }.cast())
    }

    /// A copy in which the columns of `rel` belong to no relation, and so compare equal to those
    /// of any other alias of the table.
    pub fn without_alias(self, rel: u32) -> Expr {
        let copy = self.copy();
        // SAFETY: changes only the copy.
        unsafe { pg_sys::ChangeVarNodes(copy.0, rel as i32, 0, 0) };
        copy
    }

    /// A copy whose columns are those of `rel` that `renumber` names, if it names one for each.
    pub fn moved_to(
        self,
        rel: u32,
        renumber: impl Fn(AttrNumber) -> Option<AttrNumber>,
    ) -> Option<Expr> {
        let copy = self.copy();
        let failed = copy.contains(&mut |node| {
            let Some(number) =
                node.downcast::<pg_sys::Var>(NodeTag::T_Var).map(|column| column.varattno)
            else {
                return false;
            };
            let Some(number) = renumber(number) else { return true };
            // SAFETY: the node is a Var of the copy.
            let column = unsafe { &mut *node.0.cast::<pg_sys::Var>() };
            (column.varno, column.varattno) = (rel as i32, number);
            false
        });
        (!failed).then_some(copy)
    }
}

impl Call {
    /// `left operator right`
    pub fn to_expr(self) -> Expr {
        // SAFETY: the operands are expressions of the operator's input types.
        unsafe {
            let (left, right) = (self.left.0.cast(), self.right.0.cast());
            let node = pg_sys::make_opclause(
                self.operator,
                pg_sys::BOOLOID,
                false,
                left,
                right,
                InvalidOid,
                self.collation,
            );
            pg_sys::set_opfuncid(node.cast());
            Expr(node.cast())
        }
    }

    /// `left operator ANY (right)`, hashed if the server would hash it.
    pub fn to_any(self) -> Expr {
        let list = self.to_unhashed_any();
        // SAFETY: fills in the node just built.
        unsafe { pg_sys::convert_saop_to_hashed_saop(list.0) };
        list
    }

    pub fn to_unhashed_any(self) -> Expr {
        let node = palloc(pg_sys::ScalarArrayOpExpr {
            xpr: pg_sys::Expr { type_: NodeTag::T_ScalarArrayOpExpr },
            opno: self.operator,
            opfuncid: catalog::operator(self.operator).function,
            useOr: true,
            inputcollid: self.collation,
            args: List::from_iter([self.left, self.right]).0,
            location: -1,
            ..Default::default()
        });
        Expr(node.cast())
    }
}
