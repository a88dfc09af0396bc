//! `array_positions(array, x)`: where in an array a value is, by its type's default equality.

use pgrx::pg_sys::{self, InvalidOid, NodeTag, Oid};

use super::{Call, Expr, List, Shape, Value, catalog};

impl Expr {
    /// `array_positions(a.right, a.left) && array_positions(b.right, b.left)`
    pub fn share_a_position(lists: [Call; 2]) -> Expr {
        let [left, right] = lists.map(|list| {
            let arguments = List::from_iter([list.right, list.left]).0;
            let (function, result) = (pg_sys::F_ARRAY_POSITIONS.into(), pg_sys::INT4ARRAYOID);
            let form = pg_sys::CoercionForm::COERCE_EXPLICIT_CALL;
            // SAFETY: only allocates.
            let node = unsafe {
                pg_sys::makeFuncExpr(function, result, arguments, InvalidOid, list.collation, form)
            };
            Expr(node.cast())
        });
        let operator = pg_sys::OID_ARRAY_OVERLAP_OP.into();
        Call { operator, collation: InvalidOid, left, right }.to_expr()
    }

    /// The reverse of [`Expr::share_a_position`], for constant arrays numbered from 1.
    pub fn lists_sharing_a_position(self) -> Option<[Call; 2]> {
        let Shape::Operator(overlap) = self.shape() else { return None };
        (overlap.operator.to_u32() == pg_sys::OID_ARRAY_OVERLAP_OP).then_some(())?;
        let list = |side: Expr| {
            let call = side.downcast::<pg_sys::FuncExpr>(NodeTag::T_FuncExpr)?;
            (call.funcid.to_u32() == pg_sys::F_ARRAY_POSITIONS).then_some(())?;
            let arguments = List::<Expr>::new(call.args);
            let (right, left) = (arguments.get(0), arguments.get(1));
            let Shape::Constant(Some(array)) = right.shape() else { return None };
            array.is_numbered_from_one().then_some(())?;
            let operator = default_equality(left.data_type())?;
            Some(Call { operator, collation: call.inputcollid, left, right })
        };
        Some([list(overlap.left)?, list(overlap.right)?])
    }
}

impl Call {
    /// The same list with the type, equality and collation that `array_positions` would be given
    /// for it in SQL, if it then finds the same values. The list is a constant without NULLs.
    pub fn for_positions(self) -> Option<Call> {
        let Shape::Constant(Some(array)) = self.right.shape() else { return None };
        let column = self.left.data_type();
        let operator = default_equality(column)?;
        // SAFETY: the operand is an expression.
        (self.collation == unsafe { pg_sys::exprCollation(self.left.0) }).then_some(())?;
        if catalog::element_type(array.data_type) == Some(column) {
            return (operator == self.operator).then_some(self);
        }
        let values = array.elements().map(|value| value?.as_integer_of(column));
        let array = Value::array(column, values.collect::<Option<Vec<_>>>()?.into_iter())?;
        Some(Call { operator, right: Expr::constant(array), ..self })
    }
}

impl Value {
    fn is_numbered_from_one(self) -> bool {
        // SAFETY: the value is an array, whose header is followed by its lengths and lower bounds.
        unsafe {
            let array =
                pg_sys::pg_detoast_datum(self.datum.cast_mut_ptr()).cast::<pg_sys::ArrayType>();
            (*array).ndim == 1 && *array.add(1).cast::<i32>().add(1) == 1
        }
    }

    /// An integer as one of another width, if it fits.
    fn as_integer_of(self, data_type: Oid) -> Option<Value> {
        let narrowed = |data_type, number: i64| match data_type {
            pg_sys::INT2OID => Some(i64::from(number as i16)),
            pg_sys::INT4OID => Some(i64::from(number as i32)),
            pg_sys::INT8OID => Some(number),
            _ => None,
        };
        let number = narrowed(self.data_type, self.datum.value() as i64)?;
        (narrowed(data_type, number)? == number)
            .then(|| Value::new(number.into(), catalog::data_type(data_type)))
    }
}

fn default_equality(data_type: Oid) -> Option<Oid> {
    // SAFETY: type cache entries live as long as the backend.
    let entry = unsafe { &*pg_sys::lookup_type_cache(data_type, pg_sys::TYPECACHE_EQ_OPR as i32) };
    (entry.eq_opr != InvalidOid).then_some(entry.eq_opr)
}
