//! Reading a query before it is planned: its FROM list, its filters and its subqueries.

use std::ffi::{CStr, c_void};

use pgrx::pg_sys::{self, AsPgCStr, AttrNumber, JoinType, NodeTag, Oid, RTEKind};

use super::{Expr, List, Query, compat, names};

view!(
    /// An entry of a range table.
    Entry,
    pg_sys::RangeTblEntry
);
view!(CommonTable, pg_sys::CommonTableExpr);
view!(Target, pg_sys::TargetEntry);
view!(
    /// A node of a FROM list, or of a tree of set operations.
    FromNode,
    pg_sys::Node
);

pub enum EntryKind {
    Table,
    /// A view is one too.
    Subquery(Query),
    /// A reference to a WITH query of the level this many above.
    With(usize),
    /// A join or a grouping, whose columns stand for these expressions.
    Aliases(List<Expr>),
    Other,
}

pub enum FromItem {
    Entry(u32),
    Join {
        members: Vec<(FromNode, Side)>,
        filter: Option<Expr>,
    },
    /// The branches of a set operation.
    Branches([FromNode; 2]),
}

#[derive(Clone, Copy, Default)]
pub struct Side {
    /// Its rows are kept whatever the join's filter says.
    pub is_preserved: bool,
    pub is_nullable: bool,
}

fn optional(node: *mut pg_sys::Node) -> Option<Expr> {
    (!node.is_null()).then_some(Expr(node))
}

impl FromNode {
    pub fn item(self) -> FromItem {
        // SAFETY: each arm casts to the structure that the tag names, and there are no others.
        unsafe {
            match self.fields().type_ {
                NodeTag::T_RangeTblRef => {
                    FromItem::Entry((*self.0.cast::<pg_sys::RangeTblRef>()).rtindex as u32)
                }
                NodeTag::T_FromExpr => {
                    let list = &*self.0.cast::<pg_sys::FromExpr>();
                    let members = List::new(list.fromlist).iter().map(|it| (it, Side::default()));
                    FromItem::Join { members: members.collect(), filter: optional(list.quals) }
                }
                NodeTag::T_JoinExpr => {
                    let join = &*self.0.cast::<pg_sys::JoinExpr>();
                    let is = |kind| join.jointype == kind || join.jointype == JoinType::JOIN_FULL;
                    let side = |own, other| Side { is_preserved: is(own), is_nullable: is(other) };
                    let members = vec![
                        (FromNode(join.larg), side(JoinType::JOIN_LEFT, JoinType::JOIN_RIGHT)),
                        (FromNode(join.rarg), side(JoinType::JOIN_RIGHT, JoinType::JOIN_LEFT)),
                    ];
                    FromItem::Join { members, filter: optional(join.quals) }
                }
                tag => {
                    assert!(tag == NodeTag::T_SetOperationStmt);
                    let operation = &*self.0.cast::<pg_sys::SetOperationStmt>();
                    FromItem::Branches([FromNode(operation.larg), FromNode(operation.rarg)])
                }
            }
        }
    }
}

impl Entry {
    pub fn kind(self) -> EntryKind {
        let entry = self.fields();
        match entry.rtekind {
            RTEKind::RTE_RELATION => EntryKind::Table,
            RTEKind::RTE_SUBQUERY => EntryKind::Subquery(Query(entry.subquery)),
            RTEKind::RTE_CTE if !entry.self_reference => {
                EntryKind::With(entry.ctelevelsup as usize)
            }
            RTEKind::RTE_JOIN => EntryKind::Aliases(List::new(entry.joinaliasvars)),
            _ => compat::grouped_expressions(entry).map_or(EntryKind::Other, EntryKind::Aliases),
        }
    }

    /// `None` unless it is a table.
    pub fn table(self) -> Option<Oid> {
        matches!(self.kind(), EntryKind::Table).then_some(self.fields().relid)
    }

    /// Whether it is a table named without ONLY.
    pub fn includes_children(self) -> bool {
        self.fields().inh
    }

    pub fn is_security_barrier(self) -> bool {
        self.fields().security_barrier
    }

    /// Whether a policy, or a security-barrier view that is being written to, hides some rows.
    pub fn hides_rows(self) -> bool {
        !self.fields().securityQuals.is_null()
    }

    pub fn alias(self) -> String {
        // SAFETY: every entry has a name.
        unsafe { names::from_server((*self.fields().eref).aliasname) }
    }

    pub fn column_name(self, column: AttrNumber) -> String {
        // SAFETY: returns a name for any column that a Var of this entry can have.
        unsafe { names::from_server(pg_sys::get_rte_attribute_name(self.0, column)) }
    }

    /// Numbers a table or subquery, so that it is known again in the planner's copies of it and in
    /// its children. The field is one that only references to WITH queries use. Returns a copy of
    /// the entry, which planning leaves alone.
    pub fn mark(self, number: u32) -> Entry {
        assert!(matches!(self.kind(), EntryKind::Table | EntryKind::Subquery(_)));
        self.edit(|entry| entry.ctelevelsup = number);
        Entry(super::memory::palloc(*self.fields()))
    }

    /// What [`Entry::mark`] gave it, or 0.
    pub fn marked_as(self) -> u32 {
        if self.fields().rtekind == RTEKind::RTE_CTE { 0 } else { self.fields().ctelevelsup }
    }
}

impl CommonTable {
    fn is_read_at_its_reference(self) -> bool {
        let table = self.fields();
        let is_select = self.query().fields().commandType == pg_sys::CmdType::CMD_SELECT;
        let is_inlined = table.ctematerialized == pg_sys::CTEMaterialize::CTEMaterializeNever
            && !Expr(table.ctequery).is_volatile();
        is_select && (table.cterefcount <= 1 || is_inlined) && !table.cterecursive
    }

    fn query(self) -> Query {
        Query(self.fields().ctequery.cast())
    }
}

impl Query {
    pub(super) fn entries(self) -> List<Entry> {
        List::new(self.fields().rtable)
    }

    pub fn entry(self, index: u32) -> Entry {
        self.entries().get(index as usize - 1)
    }

    /// Its FROM list with its WHERE clause, or its set operations.
    pub fn body(self) -> FromNode {
        let query = self.fields();
        FromNode(optional(query.setOperations).map_or(query.jointree.cast(), |node| node.0))
    }

    pub fn is_set_operation(self) -> bool {
        !self.fields().setOperations.is_null()
    }

    /// For a MERGE, the target, which is not in the FROM list, and the join condition if that is
    /// not in the place of WHERE.
    pub fn merge(self) -> Option<(u32, Option<Expr>)> {
        let query = self.fields();
        (query.commandType == pg_sys::CmdType::CMD_MERGE)
            .then(|| (query.resultRelation as u32, optional(compat::merge_condition(query))))
    }

    /// Whether it only joins, filters and projects, so that a filter above it is one inside it.
    pub fn is_transparent(self) -> bool {
        let query = self.fields();
        let lists = [query.groupClause, query.groupingSets, query.distinctClause];
        let nodes = [query.setOperations, query.limitCount, query.limitOffset];
        !(query.hasAggs || query.hasWindowFuncs || query.hasTargetSRFs)
            && lists.iter().all(|list| list.is_null())
            && nodes.iter().all(|node| node.is_null())
    }

    /// What its columns hold.
    pub fn outputs(self) -> impl Iterator<Item = Expr> {
        let targets = List::<Target>::new(self.fields().targetList).iter();
        targets.filter(|it| !it.fields().resjunk).map(|it| Expr(it.fields().expr.cast()))
    }

    fn common_tables(self) -> impl Iterator<Item = CommonTable> {
        List::new(self.fields().cteList).iter()
    }

    /// The WITH query that `reference` names, if nothing else refers to it. One that the planner
    /// would copy for each of several references is copied now, so that each can be told apart.
    pub fn with_query(self, reference: Entry) -> Option<Query> {
        // SAFETY: a WITH query and a reference to one both have a name.
        let name = |name| unsafe { CStr::from_ptr(name) };
        let table = self
            .common_tables()
            .find(|table| name(table.fields().ctename) == name(reference.fields().ctename))
            .filter(|table| table.is_read_at_its_reference())?;
        if table.fields().cterefcount <= 1 {
            return Some(table.query());
        }
        let own = CommonTable(Expr(table.0.cast()).copy().0.cast());
        // Longer than any name that SQL can give.
        let own_name = format!("{:0>64}", self.common_tables().count()).as_pg_cstr();
        own.edit(|own| (own.ctename, own.cterefcount) = (own_name, 1));
        table.edit(|table| table.cterefcount -= 1);
        reference.edit(|reference| reference.ctename = own_name);
        let tables: List<_> = self
            .common_tables()
            .flat_map(|it| std::iter::once(it).chain((it == table).then_some(own)))
            .collect();
        self.edit(|query| query.cteList = tables.0);
        Some(own.query())
    }

    /// The WITH queries that are planned on their own.
    pub fn independent_with_queries(self) -> impl Iterator<Item = Query> {
        self.common_tables().filter(|it| !it.is_read_at_its_reference()).map(CommonTable::query)
    }

    /// The nodes directly below it, but for those that the walker's flags leave out.
    pub(super) fn parts(self, flags: u32) -> Vec<Expr> {
        unsafe extern "C-unwind" fn collect(node: *mut pg_sys::Node, found: *mut c_void) -> bool {
            // SAFETY: the argument is the vector below.
            unsafe { (*found.cast::<Vec<Expr>>()).extend(optional(node)) };
            false
        }
        let mut parts = Vec::<Expr>::new();
        // SAFETY: the node is a query, and `collect` calls nothing that can raise.
        unsafe {
            pg_sys::query_tree_walker(self.0, Some(collect), (&raw mut parts).cast(), flags as i32)
        };
        parts
    }

    /// The subqueries in its own expressions.
    pub fn subqueries(self) -> Vec<Query> {
        let flags = pg_sys::QTW_IGNORE_RC_SUBQUERIES | pg_sys::QTW_IGNORE_JOINALIASES;
        let parts = if self.fields().hasSubLinks { self.parts(flags) } else { Vec::new() };
        let mut found = Vec::new();
        for part in parts.into_iter().rev() {
            part.contains(&mut |node| {
                found.extend(
                    (node.fields().type_ == NodeTag::T_Query).then_some(Query(node.0.cast())),
                );
                false
            });
        }
        found.reverse();
        found
    }
}
