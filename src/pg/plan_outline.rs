//! A finished plan in outline, for telling whether two plans of one statement differ.

use pgrx::pg_sys::{self, NodeTag, Oid};

use super::{Expr, List, Plan};

/// What a plan node does, without its estimates and expressions.
#[derive(PartialEq, Eq)]
pub struct Step {
    kind: NodeTag,
    /// The range-table index that a scan reads, and the index that it uses.
    source: Option<(u32, Oid)>,
    children: usize,
}

impl Plan {
    pub fn total_cost(self) -> f64 {
        // SAFETY: a planned statement that is no utility has a plan.
        unsafe { (*self.fields().planTree).total_cost }
    }

    /// Its nodes from the top down, those of subplans included.
    pub fn outline(self) -> Vec<Step> {
        let subplans = List::<Expr>::new(self.fields().subplans).iter();
        let mut pending: Vec<_> = subplans.chain([Expr(self.fields().planTree.cast())]).collect();
        let mut steps = Vec::new();
        while let Some(node) = pending.pop() {
            if !node.0.is_null() {
                // SAFETY: these lists and fields hold plan nodes.
                steps.push(unsafe { step(node.0.cast(), &mut pending) });
            }
        }
        steps
    }
}

/// Describes a node, and adds its children to `pending`.
unsafe fn step(node: *mut pg_sys::Plan, pending: &mut Vec<Expr>) -> Step {
    use NodeTag::*;
    let before = pending.len();
    // SAFETY: the caller passes a plan node, and each arm casts to the structure that its tag names.
    unsafe {
        let kind = (*node).type_;
        pending.extend([(*node).lefttree, (*node).righttree].map(|child| Expr(child.cast())));
        let listed = match kind {
            T_Append => (*node.cast::<pg_sys::Append>()).appendplans,
            T_MergeAppend => (*node.cast::<pg_sys::MergeAppend>()).mergeplans,
            T_BitmapAnd => (*node.cast::<pg_sys::BitmapAnd>()).bitmapplans,
            T_BitmapOr => (*node.cast::<pg_sys::BitmapOr>()).bitmapplans,
            T_CustomScan => (*node.cast::<pg_sys::CustomScan>()).custom_plans,
            _ => std::ptr::null_mut(),
        };
        pending.extend(List::<Expr>::new(listed).iter());
        if kind == T_SubqueryScan {
            pending.push(Expr((*node.cast::<pg_sys::SubqueryScan>()).subplan.cast()));
        }
        let index = match kind {
            T_IndexScan => Some((*node.cast::<pg_sys::IndexScan>()).indexid),
            T_IndexOnlyScan => Some((*node.cast::<pg_sys::IndexOnlyScan>()).indexid),
            T_BitmapIndexScan => Some((*node.cast::<pg_sys::BitmapIndexScan>()).indexid),
            T_SeqScan
            | T_SampleScan
            | T_BitmapHeapScan
            | T_TidScan
            | T_TidRangeScan
            | T_SubqueryScan
            | T_FunctionScan
            | T_ValuesScan
            | T_TableFuncScan
            | T_CteScan
            | T_NamedTuplestoreScan
            | T_WorkTableScan
            | T_ForeignScan
            | T_CustomScan => Some(pg_sys::InvalidOid),
            _ => None,
        };
        let source = index.map(|index| ((*node.cast::<pg_sys::Scan>()).scanrelid, index));
        Step { kind, source, children: pending.len() - before }
    }
}
