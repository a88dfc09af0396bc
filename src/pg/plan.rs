//! A finished plan: its nodes, the tables that it scans, and its outline.

use itertools::Either;
use pgrx::pg_sys::{self, NodeTag, Oid};

use super::list::members;
use super::{Entry, Expr, List, compat};

view!(
    /// A finished plan.
    Plan,
    pg_sys::PlannedStmt
);

view!(Node, pg_sys::Plan);
view!(Pruning, pg_sys::PartitionedRelPruneInfo);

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

    pub fn runs_backward(self) -> bool {
        // SAFETY: only reads the plan.
        unsafe { pg_sys::ExecSupportsBackwardScan(self.fields().planTree) }
    }

    /// Whether it only scans one table, but sorts, merges or stores the rows on their way out.
    pub fn holds_rows_of_one_table(self) -> bool {
        use NodeTag::*;
        let has = |kinds: &[NodeTag]| {
            Node::below([Node(self.fields().planTree)]).any(|it| kinds.contains(&it.fields().type_))
        };
        has(&[T_Sort, T_IncrementalSort, T_MergeAppend, T_Material])
            && !has(&[T_NestLoop, T_MergeJoin, T_HashJoin, T_Agg, T_WindowAgg])
    }

    pub fn prunes_at_startup(self) -> bool {
        self.pruned_tables().any(|table| !table.fields().initial_pruning_steps.is_null())
    }

    /// The steps by which each partitioned table is pruned at run time.
    pub(super) fn pruned_tables(self) -> impl Iterator<Item = Pruning> {
        let trees = |all: *mut pg_sys::PartitionPruneInfo| {
            // SAFETY: each has a list of trees, and a tree is a list of its tables.
            List::<Expr>::new(unsafe { (*all).prune_infos }).iter()
        };
        compat::pruning_of(self)
            .into_iter()
            .flat_map(trees)
            .flat_map(|tree| List::new(tree.0.cast()).iter())
    }

    /// From the top down, those of subplans included.
    pub(super) fn nodes(self) -> impl Iterator<Item = Node> {
        let tops = List::new(self.fields().subplans).iter().chain([Node(self.fields().planTree)]);
        Node::below(tops.filter(|node| !node.0.is_null()))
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
    /// These and all under them.
    fn below(tops: impl IntoIterator<Item = Node>) -> impl Iterator<Item = Node> {
        let mut pending = Vec::from_iter(tops);
        std::iter::from_fn(move || pending.pop().inspect(|node| pending.extend(node.children())))
    }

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
