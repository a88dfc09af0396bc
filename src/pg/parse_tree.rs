//! A statement before the planner has taken it apart: its levels, tables and conditions.

use std::ffi::CStr;

use pgrx::pg_sys::{self, JoinType, NodeTag, Oid, RTEKind};

use super::list::members;
use super::memory::palloc;
use super::{
    Entry, Expr, List, Planner, Query, Rel, Shape, Source, check_stack_depth, compat, unbound,
};

/// What the planner is called with.
#[derive(Clone, Copy)]
pub struct Request {
    pub top: Query,
    pub(super) parameters: pg_sys::ParamListInfo,
    pub source: Source,
    pub(super) options: u32,
}

impl Request {
    /// Every level, those of subqueries and CTEs included. `visit` is shown all other nodes.
    pub fn levels(self, mut visit: impl FnMut(Expr)) -> Vec<Query> {
        let (mut levels, mut done) = (vec![self.top], 0);
        while let Some(level) = levels.get(done).copied() {
            done += 1;
            for part in level.parts(pg_sys::QTW_IGNORE_JOINALIASES) {
                part.contains(&mut |node| {
                    match node.fields().type_ {
                        NodeTag::T_Query => levels.push(Query(node.0.cast())),
                        _ => visit(node),
                    }
                    false
                });
            }
        }
        levels
    }

    /// Whether the statement's text has at least this many bytes.
    #[inline]
    pub fn has_text_of(self, bytes: usize) -> bool {
        match usize::try_from(self.top.fields().stmt_len) {
            Ok(length @ 1..) => length >= bytes,
            _ if self.source.0.is_null() => false,
            // SAFETY: the text is a string. The statement runs to its end.
            _ => unsafe { unbound::strnlen(self.source.0, bytes) == bytes },
        }
    }

    pub fn is_cursor(self) -> bool {
        self.options & pg_sys::CURSOR_OPT_FAST_PLAN != 0
    }

    /// For a cursor, whether it does not say NO SCROLL.
    pub fn may_scroll(self) -> bool {
        self.options & pg_sys::CURSOR_OPT_NO_SCROLL == 0
    }

    pub fn locks_rows(self) -> bool {
        !self.top.fields().rowMarks.is_null()
    }

    pub fn is_volatile(self) -> bool {
        Expr(self.top.0.cast()).is_volatile()
    }

    /// A planner that knows the parameters' values and nothing else, to examine expressions with.
    pub fn blank_planner(self) -> Planner {
        let run = palloc(pg_sys::PlannerGlobal {
            type_: NodeTag::T_PlannerGlobal,
            boundParams: self.parameters,
            ..Default::default()
        });
        let (type_, parse) = (NodeTag::T_PlannerInfo, self.top.0);
        Planner(palloc(pg_sys::PlannerInfo { type_, parse, glob: run, ..Default::default() }))
    }
}

impl Query {
    /// Each with the index that its columns carry.
    pub fn numbered_entries(self) -> impl Iterator<Item = (u32, Entry)> {
        (1..).zip(self.entries().iter())
    }

    /// Whether the entry with this index is the target of an INSERT, or its EXCLUDED row.
    pub fn inserts_into(self, index: u32) -> bool {
        let level = self.fields();
        // SAFETY: the clause is null or live.
        let excluded = unsafe { level.onConflict.as_ref() }.map(|clause| clause.exclRelIndex);
        level.commandType == pg_sys::CmdType::CMD_INSERT
            && (level.resultRelation == index as i32 || excluded == Some(index as i32))
    }

    /// Whether RETURNING gives OLD or NEW an alias that starts so.
    pub fn returns_as(self, prefix: &str) -> bool {
        // SAFETY: each is a string of the query's.
        let is_such =
            |alias| unsafe { CStr::from_ptr(alias) }.to_bytes().starts_with(prefix.as_bytes());
        compat::returning_aliases(self.fields()).into_iter().filter(|it| !it.is_null()).any(is_such)
    }

    /// Whether it makes rows out of VALUES or a function.
    pub fn generates_rows(self) -> bool {
        let generates = |kind| matches!(kind, RTEKind::RTE_FUNCTION | RTEKind::RTE_VALUES);
        self.fields().hasTargetSRFs
            || self.entries().iter().any(|entry| generates(entry.fields().rtekind))
    }

    /// Its WHERE and ON clauses, and the indexes of the entries that it joins, in written order.
    pub fn join_tree(self) -> (Vec<Condition>, Vec<u32>) {
        let mut tree = JoinTree::default();
        if !self.fields().jointree.is_null() {
            tree.visit(Expr(self.fields().jointree.cast()));
        }
        (tree.conditions, tree.joined.into_iter().map(|entry| entry.0).collect())
    }
}

#[derive(Default)]
struct JoinTree {
    conditions: Vec<Condition>,
    /// Each entry met so far, and whether an outer join met so far can fill it with NULLs.
    joined: Vec<(u32, bool)>,
}

impl JoinTree {
    fn visit(&mut self, node: Expr) {
        check_stack_depth();
        let first = self.joined.len();
        // SAFETY: a join tree holds these three kinds of node.
        let (slot, kind) = unsafe {
            match node.fields().type_ {
                NodeTag::T_FromExpr => {
                    let from = node.0.cast::<pg_sys::FromExpr>();
                    List::new((*from).fromlist).iter().for_each(|item| self.visit(item));
                    (&raw mut (*from).quals, JoinType::JOIN_INNER)
                }
                NodeTag::T_JoinExpr => {
                    let join = node.0.cast::<pg_sys::JoinExpr>();
                    self.visit(Expr((*join).larg));
                    let right = self.joined.len();
                    self.visit(Expr((*join).rarg));
                    let nullable = match (*join).jointype {
                        JoinType::JOIN_INNER => self.joined.len(),
                        JoinType::JOIN_LEFT | JoinType::JOIN_SEMI | JoinType::JOIN_ANTI => right,
                        _ => first,
                    };
                    self.joined[nullable..].iter_mut().for_each(|entry| entry.1 = true);
                    (&raw mut (*join).quals, (*join).jointype)
                }
                _ => {
                    let index = (*node.0.cast::<pg_sys::RangeTblRef>()).rtindex;
                    return self.joined.push((index as u32, false));
                }
            }
        };
        let scans = self.joined[first..].iter().filter(|at| kind == JoinType::JOIN_INNER && !at.1);
        self.conditions.push(Condition { slot, scans: scans.map(|entry| entry.0).collect() });
    }
}

/// A place that holds a WHERE clause, an ON clause or a row security policy.
pub struct Condition {
    slot: *mut *mut pg_sys::Node,
    /// The entries whose scans get those of its conjuncts that use no other entry.
    scans: Vec<u32>,
}

impl Condition {
    /// The clause, which the planner turns from an expression into a list of conjuncts.
    fn node(&self) -> Option<Expr> {
        // SAFETY: the slot is a field of a live node.
        Some(Expr(unsafe { *self.slot })).filter(|node| !node.0.is_null())
    }

    pub fn conjuncts(&self) -> Vec<Expr> {
        match self.node() {
            Some(list) if list.fields().type_ == NodeTag::T_List => list.children().into_vec(),
            Some(clause) => clause.terms().collect(),
            None => Vec::new(),
        }
    }

    pub fn set_conjuncts(&self, conjuncts: impl IntoIterator<Item = Expr>) {
        let node = match self.node().map(|node| node.fields().type_) {
            Some(NodeTag::T_List) => List::from_iter(conjuncts).0.cast(),
            _ => Expr::and(conjuncts).0,
        };
        // SAFETY: the slot is a field of a live node, and gets the form that it had.
        unsafe { *self.slot = node };
    }

    /// Whether this conjunct of it is sure to become part of the filter of `rel`.
    pub fn filters(&self, rel: Rel, conjunct: Expr) -> bool {
        // SAFETY: only reads the expression.
        let users = || members(unsafe { pg_sys::pull_varnos(rel.planner.0, conjunct.0) });
        self.scans.contains(&rel.index()) && users().eq([rel.index()])
    }
}

impl Entry {
    pub fn is_subquery(self) -> bool {
        self.fields().rtekind == RTEKind::RTE_SUBQUERY
    }

    /// The name of the function in `FROM function(...)`.
    pub(super) fn function_name(&self) -> Option<&CStr> {
        let first = List::<Expr>::new(self.fields().functions).iter().next()?;
        let item = first.downcast::<pg_sys::RangeTblFunction>(NodeTag::T_RangeTblFunction)?;
        let Shape::Function(function) = Expr(item.funcexpr).shape() else { return None };
        // SAFETY: a catalog look-up by OID, which gives a string in the current context or null.
        unsafe { pg_sys::get_func_name(function).as_ref().map(|name| CStr::from_ptr(name)) }
    }

    /// In the database's encoding.
    fn alias_bytes(&self) -> &[u8] {
        // SAFETY: an entry's names are null or live.
        unsafe { self.fields().eref.as_ref().map(|names| CStr::from_ptr(names.aliasname)) }
            .map_or(&[], CStr::to_bytes)
    }

    pub fn alias_starts_with(self, prefix: &str) -> bool {
        self.alias_bytes().starts_with(prefix.as_bytes())
    }

    /// Lengthens its alias, up to the length of an identifier. Only printed SQL shows that.
    pub fn prefix_alias(self, prefix: &str) {
        let alias = [prefix.as_bytes(), self.alias_bytes()].concat();
        // SAFETY: the new names are in the current context, like the tree that is being planned.
        unsafe {
            let name = pg_sys::pnstrdup(alias.as_ptr().cast(), alias.len());
            pg_sys::truncate_identifier(name, alias.len() as i32, false);
            let renamed = |old: *mut pg_sys::Alias| {
                pg_sys::makeAlias(
                    name,
                    old.as_ref().map_or_else(Default::default, |old| old.colnames),
                )
            };
            let names = (renamed(self.fields().alias), renamed(self.fields().eref));
            self.edit(|entry| (entry.alias, entry.eref) = names);
        }
    }
}

impl Planner {
    pub fn level(self) -> Query {
        Query(self.fields().parse)
    }

    /// `clause` as the planner will simplify it, unless a plan would then depend on some function.
    pub fn simplify(self, clause: Expr) -> Option<Expr> {
        // SAFETY: these are the planner's own steps for a condition, and they change no input.
        let simplified = unsafe {
            pg_sys::canonicalize_qual(
                pg_sys::eval_const_expressions(self.0, clause.0).cast(),
                false,
            )
        };
        self.run().fields().invalItems.is_null().then_some(Expr(simplified.cast()))
    }
}

impl Rel {
    pub fn as_entry(self) -> Entry {
        Entry(std::ptr::from_ref(self.entry()).cast_mut())
    }

    /// For a table that the planner is just adding: all tables of its level, if it is the last.
    /// The level's conditions are simplified by then, and not yet handed out to the tables.
    pub fn completes_tables(self) -> Option<Vec<Rel>> {
        let is_table = |&index: &u32| self.planner.entry(index).rtekind == RTEKind::RTE_RELATION;
        let rel = |index| if index == self.index() { Some(self) } else { self.planner.rel(index) };
        self.planner.level().join_tree().1.into_iter().filter(is_table).map(rel).collect()
    }

    /// The conditions of the row security policies that apply to it.
    pub fn policies(self) -> impl Iterator<Item = Condition> {
        let policies = self.entry().securityQuals;
        (0..List::<Expr>::new(policies).len()).map(move |at| Condition {
            // SAFETY: the list has that many cells, each a pointer.
            slot: unsafe { (&raw mut (*(*policies).elements.add(at)).ptr_value).cast() },
            scans: vec![self.index()],
        })
    }

    /// Has a cached plan discarded when the server announces a change to another table.
    pub fn depend_on(self, table: Oid) {
        let run = self.planner.run();
        // SAFETY: extends the run's own list of OIDs.
        let tables = unsafe { pg_sys::lappend_oid(run.fields().relationOids, table) };
        run.edit(|run| run.relationOids = tables);
    }
}
