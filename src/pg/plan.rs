//! A finished plan: its nodes, the tables that it scans, and its outline.

use itertools::Either;
use pgrx::pg_sys::{self, NodeTag, Oid};

use super::list::members;
use super::{Entry, List};

view!(
    /// A finished plan.
    Plan,
    pg_sys::PlannedStmt
);

view!(Node, pg_sys::Plan);

/// A table that is scanned, with the [mark](Entry::mark) of its entry.
pub type Scanned = (u32, Oid);

/// What a plan node does, without its estimates and expressions.
#[derive(PartialEq, Eq)]
pub struct Step {
    kind: NodeTag,
    entries: Vec<u32>,
    index: Option<Oid>,
    children: usize,
}

impl Plan {
    pub fn total_cost(self) -> f64 {
        Node(self.fields().planTree).fields().total_cost
    }

    /// Whether it can run backward without a copy of its rows, which would hide its scans.
    pub fn scrolls_in_place(self) -> bool {
        let top = Node(self.fields().planTree);
        // SAFETY: only reads the plan.
        top.fields().type_ != NodeTag::T_Material
            && unsafe { pg_sys::ExecSupportsBackwardScan(top.0) }
    }

    /// From the top down, those of subplans included.
    pub(super) fn nodes(self) -> impl Iterator<Item = Node> {
        let tops = List::new(self.fields().subplans).iter().chain([Node(self.fields().planTree)]);
        let mut pending: Vec<_> = tops.filter(|node| !node.0.is_null()).collect();
        std::iter::from_fn(move || pending.pop().inspect(|node| pending.extend(node.children())))
    }

    /// Tells whether two plans of one statement differ.
    pub fn outline(self) -> Vec<Step> {
        let step = |node: Node| Step {
            kind: node.fields().type_,
            entries: node.entries().collect(),
            index: node.index(),
            children: node.children().count(),
        };
        self.nodes().map(step).collect()
    }

    pub fn tables(self) -> Vec<Scanned> {
        self.tables_of(self.nodes())
    }

    /// The tables that some of its nodes scan.
    pub(super) fn tables_of(self, nodes: impl IntoIterator<Item = Node>) -> Vec<Scanned> {
        let entries = List::<Entry>::new(self.fields().rtable);
        let scanned = nodes.into_iter().flat_map(Node::entries);
        let scanned = scanned.map(|index| entries.get(index as usize - 1));
        scanned.filter_map(|entry| entry.table().map(|table| (entry.marked_as(), table))).collect()
    }
}

impl Node {
    fn children(self) -> impl Iterator<Item = Node> {
        use NodeTag::*;
        let (node, none) = (self.0, std::ptr::null_mut());
        let (mut left, right) = (self.fields().lefttree, self.fields().righttree);
        // SAFETY: each arm casts to the structure that its tag names.
        let listed = unsafe {
            match self.fields().type_ {
                T_Append => (*node.cast::<pg_sys::Append>()).appendplans,
                T_MergeAppend => (*node.cast::<pg_sys::MergeAppend>()).mergeplans,
                T_BitmapAnd => (*node.cast::<pg_sys::BitmapAnd>()).bitmapplans,
                T_BitmapOr => (*node.cast::<pg_sys::BitmapOr>()).bitmapplans,
                T_CustomScan => (*node.cast::<pg_sys::CustomScan>()).custom_plans,
                T_SubqueryScan => {
                    left = (*node.cast::<pg_sys::SubqueryScan>()).subplan;
                    none
                }
                _ => none,
            }
        };
        let sides = [left, right].into_iter().filter(|side| !side.is_null());
        sides.map(Node).chain(List::new(listed).iter())
    }

    /// The range-table indexes that it scans. A foreign scan may stand for a whole join.
    fn entries(self) -> impl Iterator<Item = u32> {
        use NodeTag::*;
        // SAFETY: each arm casts to the structure that its tags name, or begin with.
        let own = unsafe {
            match self.fields().type_ {
                T_ForeignScan => {
                    return Either::Left(members(
                        (*self.0.cast::<pg_sys::ForeignScan>()).fs_relids,
                    ));
                }
                T_SeqScan
                | T_SampleScan
                | T_IndexScan
                | T_IndexOnlyScan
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
                | T_CustomScan => (*self.0.cast::<pg_sys::Scan>()).scanrelid,
                _ => 0,
            }
        };
        Either::Right((own > 0).then_some(own).into_iter())
    }

    fn index(self) -> Option<Oid> {
        use NodeTag::*;
        // SAFETY: each arm casts to the structure that its tag names.
        unsafe {
            match self.fields().type_ {
                T_IndexScan => Some((*self.0.cast::<pg_sys::IndexScan>()).indexid),
                T_IndexOnlyScan => Some((*self.0.cast::<pg_sys::IndexOnlyScan>()).indexid),
                T_BitmapIndexScan => Some((*self.0.cast::<pg_sys::BitmapIndexScan>()).indexid),
                _ => None,
            }
        }
    }
}
