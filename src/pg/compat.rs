//! Differences between major versions, each shimmed up to the newest one.

use std::ffi::c_void;

use pgrx::pg_sys;

use super::{Expr, Planner, Rel};

/// Allocates what a setting's check hook may return as `extra`.
pub unsafe fn guc_malloc(size: usize) -> *mut c_void {
    #[cfg(feature = "pg15")]
    unsafe extern "C" {
        fn malloc(size: usize) -> *mut c_void;
    }
    // SAFETY: both return null on failure, and the server frees with the matching function.
    unsafe {
        #[cfg(feature = "pg15")]
        return malloc(size);
        #[cfg(not(feature = "pg15"))]
        return pg_sys::guc_malloc(pg_sys::LOG as i32, size);
    }
}

/// The partitioning strategy as its letter, which was a `char` before it became an enum.
pub fn partition_strategy(bounds: &pg_sys::PartitionBoundInfoData) -> u8 {
    bounds.strategy as u8
}

/// The set of the topmost join of a query level. Since 16 it includes the outer joins.
pub fn all_query_rels(root: &pg_sys::PlannerInfo) -> pg_sys::Relids {
    #[cfg(feature = "pg15")]
    return root.all_baserels;
    #[cfg(not(feature = "pg15"))]
    return root.all_query_rels;
}

/// Whether the planner keeps several versions of a join clause, of which a plan uses one.
pub fn is_one_of_clones(_clause: &pg_sys::RestrictInfo) -> bool {
    #[cfg(feature = "pg15")]
    return false;
    #[cfg(not(feature = "pg15"))]
    return _clause.has_clone || _clause.is_clone;
}

/// A conjunct of a scan's filter, at the security level of `like`.
pub fn make_restrictinfo(
    planner: Planner,
    clause: Expr,
    like: &pg_sys::RestrictInfo,
) -> *mut pg_sys::RestrictInfo {
    let (root, clause, pushed_down, level) =
        (planner.0, clause.0.cast(), like.is_pushed_down, like.security_level);
    let none = std::ptr::null_mut();
    // SAFETY: the clause is an expression of this query level, and not an AND.
    unsafe {
        #[cfg(feature = "pg15")]
        return pg_sys::make_restrictinfo(
            root,
            clause,
            pushed_down,
            false,
            false,
            level,
            none,
            none,
            none,
        );
        #[cfg(not(feature = "pg15"))]
        return pg_sys::make_restrictinfo(
            root,
            clause,
            pushed_down,
            false,
            false,
            false,
            level,
            none,
            none,
            none,
        );
    }
}

pub unsafe fn generate_join_implied_equalities(
    inner: Rel,
    both: pg_sys::Relids,
    outer: pg_sys::Relids,
) -> *mut pg_sys::List {
    let (root, inner) = (inner.planner.0, inner.info.0);
    // SAFETY: as for the server's function.
    unsafe {
        #[cfg(feature = "pg15")]
        return pg_sys::generate_join_implied_equalities(root, both, outer, inner);
        #[cfg(not(feature = "pg15"))]
        return pg_sys::generate_join_implied_equalities(
            root,
            both,
            outer,
            inner,
            std::ptr::null_mut(),
        );
    }
}

/// Adds a join clause to those that the scans with this parameterization enforce.
pub unsafe fn add_enforced_clause(
    scans: *mut pg_sys::ParamPathInfo,
    clause: *mut pg_sys::RestrictInfo,
) {
    // SAFETY: the caller passes live nodes.
    unsafe {
        (*scans).ppi_clauses = pg_sys::lappend((*scans).ppi_clauses, clause.cast());
        #[cfg(not(feature = "pg15"))]
        {
            (*scans).ppi_serials =
                pg_sys::bms_add_member((*scans).ppi_serials, (*clause).rinfo_serial);
        }
    }
}

pub fn estimate_array_length(_planner: Planner, array: Expr) -> f64 {
    // SAFETY: the argument is an expression.
    unsafe {
        #[cfg(any(feature = "pg15", feature = "pg16"))]
        return pg_sys::estimate_array_length(array.0).into();
        #[cfg(not(any(feature = "pg15", feature = "pg16")))]
        return pg_sys::estimate_array_length(_planner.0, array.0);
    }
}

/// Asks for the kind of scan slot that heap tables need, where a custom scan can ask.
pub fn expect_heap_rows(_node: &mut pg_sys::CustomScanState) {
    #[cfg(not(feature = "pg15"))]
    {
        _node.slotOps = &raw const pg_sys::TTSOpsBufferHeapTuple;
    }
}

pub unsafe fn index_beginscan(
    table: pg_sys::Relation,
    index: pg_sys::Relation,
    snapshot: pg_sys::Snapshot,
    keys: i32,
) -> pg_sys::IndexScanDesc {
    // SAFETY: as for the server's function.
    unsafe {
        #[cfg(not(feature = "pg18"))]
        return pg_sys::index_beginscan(table, index, snapshot, keys, 0);
        #[cfg(feature = "pg18")]
        return pg_sys::index_beginscan(table, index, snapshot, std::ptr::null_mut(), keys, 0);
    }
}

/// Whether the executor is started for `EXPLAIN (GENERIC_PLAN)`, in which parameters have no
/// values.
pub fn explains_without_values(_flags: i32) -> bool {
    #[cfg(feature = "pg15")]
    return false;
    #[cfg(not(feature = "pg15"))]
    return _flags & pg_sys::EXEC_FLAG_EXPLAIN_GENERIC as i32 != 0;
}

/// Raises unless the user has the privileges on tables that a plan needs.
pub fn check_permissions(plan: &pg_sys::PlannedStmt) {
    // SAFETY: the lists are those of a finished plan.
    unsafe {
        #[cfg(feature = "pg15")]
        pg_sys::ExecCheckRTPerms(plan.rtable, true);
        #[cfg(not(feature = "pg15"))]
        pg_sys::ExecCheckPermissions(plan.rtable, plan.permInfos, true);
    }
}

/// Gives a query the entries that a parser has made.
pub fn take_range_table(query: &mut pg_sys::Query, parser: &pg_sys::ParseState) {
    query.rtable = parser.p_rtable;
    #[cfg(not(feature = "pg15"))]
    {
        query.rteperminfos = parser.p_rteperminfos;
    }
}

/// What the columns of the entry for a query's GROUP BY stand for. Only 18 has such an entry.
pub fn grouped_expressions(_entry: &pg_sys::RangeTblEntry) -> Option<super::List<Expr>> {
    #[cfg(not(feature = "pg18"))]
    return None;
    #[cfg(feature = "pg18")]
    return (_entry.rtekind == pg_sys::RTEKind::RTE_GROUP)
        .then(|| super::List::new(_entry.groupexprs));
}

/// Before 17 the condition of a MERGE is in the place of WHERE, and this is null.
pub fn merge_condition(_query: &pg_sys::Query) -> *mut pg_sys::Node {
    #[cfg(any(feature = "pg15", feature = "pg16"))]
    return std::ptr::null_mut();
    #[cfg(not(any(feature = "pg15", feature = "pg16")))]
    return _query.mergeJoinCondition;
}

/// The names of OLD and NEW in RETURNING, which only 18 has. Each may be null.
pub fn returning_aliases(_query: &pg_sys::Query) -> [*const std::ffi::c_char; 2] {
    #[cfg(not(feature = "pg18"))]
    return [std::ptr::null(); 2];
    #[cfg(feature = "pg18")]
    return [_query.returningOldAlias, _query.returningNewAlias];
}

type Mutator = unsafe extern "C-unwind" fn(*mut pg_sys::Node, *mut c_void) -> *mut pg_sys::Node;

unsafe extern "C-unwind" {
    /// An error in it jumps.
    #[cfg_attr(not(feature = "pg15"), link_name = "expression_tree_mutator_impl")]
    pub fn expression_tree_mutator(
        node: *mut pg_sys::Node,
        mutator: Mutator,
        context: *mut c_void,
    ) -> *mut pg_sys::Node;
}

pub unsafe fn index_beginscan_bitmap(
    index: pg_sys::Relation,
    snapshot: pg_sys::Snapshot,
    keys: i32,
) -> pg_sys::IndexScanDesc {
    // SAFETY: as for the server's function.
    unsafe {
        #[cfg(not(feature = "pg18"))]
        return pg_sys::index_beginscan_bitmap(index, snapshot, keys);
        #[cfg(feature = "pg18")]
        return pg_sys::index_beginscan_bitmap(index, snapshot, std::ptr::null_mut(), keys);
    }
}

/// Goes through the pages of a bitmap that is not shared. The iterator is left to its context.
pub unsafe fn for_each_page(bitmap: *mut pg_sys::TIDBitmap, visit: &mut impl FnMut(u32)) {
    // SAFETY: the caller passes a filled bitmap.
    unsafe {
        #[cfg(not(feature = "pg18"))]
        {
            let pages = pg_sys::tbm_begin_iterate(bitmap);
            while let Some(page) = pg_sys::tbm_iterate(pages).as_ref() {
                visit(page.blockno);
            }
        }
        #[cfg(feature = "pg18")]
        {
            let (pages, mut page) = (pg_sys::tbm_begin_private_iterate(bitmap), Default::default());
            while pg_sys::tbm_private_iterate(pages, &mut page) {
                visit(page.blockno);
            }
        }
    }
}

pub type Walker = unsafe extern "C-unwind" fn(*mut pg_sys::Node, *mut c_void) -> bool;

// The server's walkers, without pgrx's error handling around each node.
unsafe extern "C-unwind" {
    #[cfg_attr(feature = "pg15", link_name = "expression_tree_walker")]
    #[cfg_attr(not(feature = "pg15"), link_name = "expression_tree_walker_impl")]
    pub fn walk_expression(node: *mut pg_sys::Node, walker: Walker, context: *mut c_void) -> bool;

    #[cfg_attr(feature = "pg15", link_name = "query_tree_walker")]
    #[cfg_attr(not(feature = "pg15"), link_name = "query_tree_walker_impl")]
    pub fn walk_query(
        query: *mut pg_sys::Query,
        walker: Walker,
        context: *mut c_void,
        flags: i32,
    ) -> bool;
}

/// Tells the executor that none of the plan's tables will be pruned, where it wants to know.
pub fn expect_no_pruning(_plan: super::Plan) {
    #[cfg(feature = "pg18")]
    {
        let count = super::List::<Expr>::new(_plan.fields().rtable).len() as i32;
        // SAFETY: extends the plan's own set.
        let all = unsafe { pg_sys::bms_add_range(_plan.fields().unprunableRelids, 1, count) };
        _plan.edit(|plan| plan.unprunableRelids = all);
    }
}

/// Every set of run-time pruning steps in a plan.
#[cfg(feature = "pg18")]
pub fn pruning_of(plan: super::Plan) -> Vec<*mut pg_sys::PartitionPruneInfo> {
    super::List::<Expr>::new(plan.fields().partPruneInfos).iter().map(|it| it.0.cast()).collect()
}

/// Before 18 they are kept in the nodes that use them.
#[cfg(not(feature = "pg18"))]
pub fn pruning_of(plan: super::Plan) -> Vec<*mut pg_sys::PartitionPruneInfo> {
    // SAFETY: each node is cast to what its tag names.
    let pruning = |node: super::plan::Node| unsafe {
        match node.fields().type_ {
            pg_sys::NodeTag::T_Append => (*node.0.cast::<pg_sys::Append>()).part_prune_info,
            pg_sys::NodeTag::T_MergeAppend => {
                (*node.0.cast::<pg_sys::MergeAppend>()).part_prune_info
            }
            _ => std::ptr::null_mut(),
        }
    };
    plan.nodes().map(pruning).filter(|pruning| !pruning.is_null()).collect()
}
