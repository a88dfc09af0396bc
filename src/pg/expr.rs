//! Reading expression trees.

use std::ffi::c_void;
use std::hash::{Hash, Hasher};

use pgrx::pg_sys::{self, AttrNumber, NodeTag, Oid};
use smallvec::SmallVec;

use super::{List, Value, list, memory};

view!(
    /// An expression. `==` compares identity; [`Expr::equals`] compares structure.
    Expr,
    pg_sys::Node
);

pub type Nodes = SmallVec<[Expr; 4]>;

/// A binary operator with its operands.
#[derive(Clone, Copy)]
pub struct Call {
    pub operator: Oid,
    pub collation: Oid,
    pub left: Expr,
    pub right: Expr,
}

/// The kinds of node that we tell apart.
pub enum Shape {
    And(List<Expr>),
    Or(List<Expr>),
    /// `left operator right`
    Operator(Call),
    /// `left operator ANY (right)`
    Any(Call),
    /// `left operator ALL (right)`
    All(Call),
    Function(Oid),
    Column {
        rel: u32,
        number: AttrNumber,
    },
    Constant(Option<Value>),
    /// `$n`
    Parameter(i32),
    /// The result of a subquery that is run once, or a column of an enclosing query.
    ExecutorParameter(i32),
    /// A subquery that is run for each row, or hashed on first use.
    Subquery,
    /// NOT, IS NULL, a cast that changes no bits and the like: nodes that never raise themselves.
    Inert,
    Other,
}

impl Expr {
    /// The node as the structure that its tag names.
    pub(super) fn downcast<T>(&self, tag: NodeTag) -> Option<&T> {
        // SAFETY: callers pair each tag with its structure.
        (self.fields().type_ == tag).then(|| unsafe { &*self.0.cast::<T>() })
    }

    #[inline]
    pub fn shape(self) -> Shape {
        let call = |operator, collation, operands| {
            let operands = List::<Expr>::new(operands);
            (operands.len() == 2).then(|| Call {
                operator,
                collation,
                left: operands.get(0),
                right: operands.get(1),
            })
        };
        // SAFETY: each arm casts to the structure that the tag names.
        unsafe {
            match self.fields().type_ {
                NodeTag::T_BoolExpr => {
                    let node = &*self.0.cast::<pg_sys::BoolExpr>();
                    match node.boolop {
                        pg_sys::BoolExprType::AND_EXPR => Shape::And(List::new(node.args)),
                        pg_sys::BoolExprType::OR_EXPR => Shape::Or(List::new(node.args)),
                        _ => Shape::Inert,
                    }
                }
                NodeTag::T_OpExpr => {
                    let node = &*self.0.cast::<pg_sys::OpExpr>();
                    call(node.opno, node.inputcollid, node.args)
                        .map_or(Shape::Other, Shape::Operator)
                }
                NodeTag::T_ScalarArrayOpExpr => {
                    let node = &*self.0.cast::<pg_sys::ScalarArrayOpExpr>();
                    let shape = if node.useOr { Shape::Any } else { Shape::All };
                    call(node.opno, node.inputcollid, node.args).map_or(Shape::Other, shape)
                }
                NodeTag::T_FuncExpr => Shape::Function((*self.0.cast::<pg_sys::FuncExpr>()).funcid),
                NodeTag::T_Var => {
                    let node = &*self.0.cast::<pg_sys::Var>();
                    let rel = if node.varlevelsup == 0 { node.varno as u32 } else { 0 };
                    Shape::Column { rel, number: node.varattno }
                }
                NodeTag::T_Const => {
                    let node = &*self.0.cast::<pg_sys::Const>();
                    Shape::Constant((!node.constisnull).then_some(Value {
                        datum: node.constvalue,
                        data_type: node.consttype,
                        length: node.constlen as i16,
                        by_value: node.constbyval,
                    }))
                }
                NodeTag::T_Param => {
                    let node = &*self.0.cast::<pg_sys::Param>();
                    match node.paramkind {
                        pg_sys::ParamKind::PARAM_EXTERN => Shape::Parameter(node.paramid),
                        _ => Shape::ExecutorParameter(node.paramid),
                    }
                }
                NodeTag::T_SubPlan | NodeTag::T_AlternativeSubPlan | NodeTag::T_SubLink => {
                    Shape::Subquery
                }
                NodeTag::T_ArrayExpr if !(*self.0.cast::<pg_sys::ArrayExpr>()).multidims => {
                    Shape::Inert
                }
                NodeTag::T_NullTest
                | NodeTag::T_BooleanTest
                | NodeTag::T_RelabelType
                | NodeTag::T_ArrayCoerceExpr
                | NodeTag::T_CaseTestExpr
                | NodeTag::T_CoalesceExpr => Shape::Inert,
                _ => Shape::Other,
            }
        }
    }

    /// The expression under any casts that change no bits.
    #[inline]
    pub fn unlabelled(mut self) -> Expr {
        while let Some(cast) = self.downcast::<pg_sys::RelabelType>(NodeTag::T_RelabelType) {
            self = Expr(cast.arg.cast());
        }
        self
    }

    /// The range-table index and number of the column that it is, under such casts.
    #[inline]
    pub fn column(self) -> Option<(u32, AttrNumber)> {
        match self.unlabelled().shape() {
            Shape::Column { rel, number } => Some((rel, number)),
            _ => None,
        }
    }

    /// Its number, if it is a column of the entry with this index.
    #[inline]
    pub fn column_of(self, index: u32) -> Option<AttrNumber> {
        self.column().filter(|column| column.0 == index).map(|column| column.1)
    }

    /// Whether it is a column other than a system column or the whole row.
    #[inline]
    pub fn is_user_column(self) -> bool {
        self.column().is_some_and(|column| column.1 > 0)
    }

    /// The `x` of `x IS TRUE`.
    pub fn tested_for_truth(self) -> Option<Expr> {
        self.downcast::<pg_sys::BooleanTest>(NodeTag::T_BooleanTest)
            .filter(|test| test.booltesttype == pg_sys::BoolTestType::IS_TRUE)
            .map(|test| Expr(test.arg.cast()))
    }

    /// The `x` of `x IS NULL`, unless that is a row.
    pub fn tested_for_null(self) -> Option<Expr> {
        self.downcast::<pg_sys::NullTest>(NodeTag::T_NullTest)
            .filter(|test| test.nulltesttype == pg_sys::NullTestType::IS_NULL && !test.argisrow)
            .map(|test| Expr(test.arg.cast()))
    }

    /// The operators of `(a, b) < (c, d)`.
    pub fn row_operators(self) -> Option<Vec<Oid>> {
        let comparison = self.downcast::<pg_sys::RowCompareExpr>(NodeTag::T_RowCompareExpr)?;
        // SAFETY: the list holds an OID for each column, of which there are several.
        Some(unsafe { list::oids(comparison.opnos) })
    }

    /// Whether it is a cast by way of a type's input function, which refuses text of another form.
    pub fn is_cast_from_text(self) -> bool {
        self.downcast::<pg_sys::CoerceViaIO>(NodeTag::T_CoerceViaIO)
            .is_some_and(|cast| ![pg_sys::TEXTOID, pg_sys::VARCHAROID].contains(&cast.resulttype))
    }

    /// Whether this clause is the constant FALSE.
    pub fn is_false(self) -> bool {
        matches!(self.shape(), Shape::Constant(Some(value)) if value.datum.value() == 0)
    }

    /// The elements of the array in `x operator ANY (array)`, if that is a constant.
    pub fn list_elements(self) -> Option<impl ExactSizeIterator<Item = Option<Value>>> {
        let Shape::Any(call) = self.shape() else { return None };
        let Shape::Constant(Some(array)) = call.right.shape() else { return None };
        Some(array.elements())
    }

    /// The elements of `ARRAY[...]`.
    pub fn array_elements(self) -> Option<List<Expr>> {
        self.downcast::<pg_sys::ArrayExpr>(NodeTag::T_ArrayExpr)
            .filter(|array| !array.multidims)
            .map(|array| List::new(array.elements))
    }

    /// The terms of an AND, or else the expression itself.
    pub fn terms(self) -> impl ExactSizeIterator<Item = Expr> + Clone {
        let terms = match self.shape() {
            Shape::And(terms) => Some(terms),
            _ => None,
        };
        (0..terms.map_or(1, List::len))
            .map(move |index| terms.map_or(self, |terms| terms.get(index)))
    }

    /// The operands of nested ANDs, or of nested ORs, in written order. The parser nests a list of
    /// row values as deep as it is long.
    pub fn flattened(self, joins: fn(Shape) -> bool) -> Vec<Expr> {
        let (mut pending, mut found) = (vec![self], Vec::new());
        while let Some(node) = pending.pop() {
            match joins(node.shape()) {
                true => pending.extend(node.children().into_iter().rev()),
                false => found.push(node),
            }
        }
        found
    }

    /// The expressions directly below this one. A subquery's body is not among them.
    #[inline]
    pub fn children(self) -> Nodes {
        match self.shape() {
            Shape::And(children) | Shape::Or(children) => children.iter().collect(),
            Shape::Operator(call) | Shape::Any(call) | Shape::All(call) => {
                smallvec::smallvec![call.left, call.right]
            }
            Shape::Column { .. } | Shape::Constant(_) | Shape::Parameter(_) => SmallVec::new(),
            _ => self.walk_one_level(),
        }
    }

    fn walk_one_level(self) -> Nodes {
        unsafe extern "C-unwind" fn collect(node: *mut pg_sys::Node, found: *mut c_void) -> bool {
            // SAFETY: the server passes a node, a list of nodes or null, and the vector below.
            unsafe {
                let found = &mut *found.cast::<Nodes>();
                match node.as_ref().map(|node| node.type_) {
                    Some(NodeTag::T_List) => found.extend(
                        List::<Expr>::new(node.cast()).iter().filter(|node| !node.0.is_null()),
                    ),
                    Some(_) => found.push(Expr(node)),
                    None => {}
                }
            }
            false
        }
        let mut found = Nodes::new();
        let context = (&raw mut found).cast();
        // SAFETY: the node is an expression, and `collect` calls nothing that can raise.
        unsafe { pg_sys::expression_tree_walker(self.0, Some(collect), context) };
        found
    }

    /// Whether `test` holds for this node or any below it.
    pub fn contains(self, test: &mut impl FnMut(Expr) -> bool) -> bool {
        let mut pending: SmallVec<[Expr; 16]> = smallvec::smallvec![self];
        while let Some(node) = pending.pop() {
            if test(node) {
                return true;
            }
            pending.extend(node.children());
        }
        false
    }

    /// Whether `test` holds for the range-table index and number of any column in it.
    pub fn uses_column(self, test: impl Fn(u32, AttrNumber) -> bool) -> bool {
        self.contains(&mut |node| match node.shape() {
            Shape::Column { rel, number } => test(rel, number),
            _ => false,
        })
    }

    pub fn has_columns(self) -> bool {
        self.uses_column(|_, _| true)
    }

    /// The numbers of the columns that appear in the expression, without repeats.
    pub fn columns(self) -> Vec<AttrNumber> {
        let mut found = Vec::new();
        self.contains(&mut |node| {
            match node.shape() {
                Shape::Column { number, .. } if !found.contains(&number) => found.push(number),
                _ => {}
            }
            false
        });
        found
    }

    #[inline]
    pub fn equals(self, other: Expr) -> bool {
        match (self.shape(), other.shape()) {
            (
                Shape::Column { rel, number },
                Shape::Column { rel: other_rel, number: other_number },
            ) => (rel, number) == (other_rel, other_number),
            // SAFETY: both are nodes.
            _ => unsafe { pg_sys::equal(self.0.cast(), other.0.cast()) },
        }
    }

    /// Feeds `hasher` the same input for any two expressions that are [equal](Expr::equals).
    pub fn hash_structure(self, hasher: &mut impl Hasher) {
        let mut image = Vec::new();
        self.contains(&mut |node| {
            (node.fields().type_ as u32).hash(hasher);
            match node.shape() {
                Shape::Operator(call) | Shape::Any(call) | Shape::All(call) => {
                    call.operator.hash(hasher)
                }
                Shape::Function(function) => function.hash(hasher),
                Shape::Column { number, .. } => number.hash(hasher),
                Shape::Constant(Some(value)) => value.write_image(&mut image),
                Shape::Parameter(id) | Shape::ExecutorParameter(id) => id.hash(hasher),
                _ => {}
            }
            false
        });
        image.hash(hasher);
    }

    pub fn data_type(self) -> Oid {
        // SAFETY: the node is an expression.
        unsafe { pg_sys::exprType(self.0) }
    }

    /// Whether evaluating it has an effect or a result of its own. Subqueries are not looked into.
    pub fn is_volatile(self) -> bool {
        // SAFETY: the node is an expression.
        self.fields().type_ == NodeTag::T_CurrentOfExpr
            || unsafe { pg_sys::contain_volatile_functions(self.0) }
    }

    /// Whether it calls anything that is not immutable.
    pub fn is_mutable(self) -> bool {
        // SAFETY: the node is an expression.
        unsafe { pg_sys::contain_mutable_functions(self.0) }
    }

    /// Whether the server can prove that the constraints are violated wherever the terms hold.
    pub fn refute(constraints: &[Expr], terms: List<Expr>) -> bool {
        // SAFETY: both are lists of expressions. A CHECK passes on NULL, so the proof is strong.
        unsafe {
            memory::with_scratch(|| {
                let constraints: List<Expr> = constraints.iter().copied().collect();
                pg_sys::predicate_refuted_by(constraints.0, terms.0, false)
            })
        }
    }
}
