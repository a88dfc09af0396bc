//! The planner's state: one run, each query level in it, and each level's relations.

use std::ffi::c_void;

use pgrx::pg_sys::{self, AttrNumber, Oid, RTEKind, RelOptKind};

use super::{Entry, Expr, List, Lock, Restriction, compat, memory};

view!(
    /// One run of the planner, shared by all query levels of a statement.
    Run,
    pg_sys::PlannerGlobal
);

view!(
    /// The planner's state for one query level.
    Planner,
    pg_sys::PlannerInfo
);

view!(Link, pg_sys::AppendRelInfo);
view!(SubPlan, pg_sys::SubPlan);

impl Run {
    /// Has `F::forget` called when this run's memory is freed.
    pub fn when_freed<F: Forget>(self) {
        unsafe extern "C-unwind" fn callback<F: Forget>(run: *mut c_void) {
            F::forget(Run(run.cast()));
        }
        // SAFETY: the planner palloc'd this structure.
        unsafe { memory::when_freed(self.0.cast(), callback::<F>) }
    }

    pub(super) fn finished_subplans(self) -> impl Iterator<Item = Planner> {
        List::<Planner>::new(self.fields().subroots).iter().filter(|level| !level.0.is_null())
    }

    /// Whether any subquery planned so far calls a volatile function or locks rows.
    pub fn subqueries_have_effects(self) -> bool {
        self.finished_subplans().any(|level| {
            !level.fields().rowMarks.is_null() || Expr(level.fields().parse.cast()).is_volatile()
        })
    }

    /// Runs `work` in the run's own memory context. A join search may have switched to one that it
    /// frees after each attempt.
    pub fn keeping_memory<R>(self, work: impl FnOnce() -> R) -> R {
        // SAFETY: the planner palloc'd this structure.
        unsafe { memory::in_context(pg_sys::GetMemoryChunkContext(self.0.cast()), work) }
    }
}

/// Something that keeps views of a run, and must let go of them.
pub trait Forget {
    /// The run may only be compared with others: its memory is being freed.
    fn forget(run: Run);
}

impl Planner {
    pub fn run(self) -> Run {
        Run(self.fields().glob)
    }

    pub(super) fn and_enclosing(self) -> impl Iterator<Item = Planner> {
        let enclosing = |level: &Planner| Some(Planner(level.fields().parent_root));
        std::iter::successors(Some(self), move |level| {
            enclosing(level).filter(|outer| !outer.0.is_null())
        })
    }

    /// The relations of its FROM list, and their children.
    pub(super) fn rels(self) -> impl Iterator<Item = Rel> {
        (1..self.fields().simple_rel_array_size as u32).filter_map(move |index| self.rel(index))
    }

    pub(super) fn top_rels(self) -> impl Iterator<Item = Rel> {
        self.rels().filter(|rel| rel.is_top())
    }

    /// The cost of computing one row of the select list.
    pub fn output_cost(self) -> f64 {
        let mut cost = 0.0;
        for output in List::<Expr>::new(self.fields().processed_tlist).iter() {
            cost += output.cost(self);
            // The server accounts for what goes into an aggregate elsewhere.
            output.contains(&mut |node| {
                if matches!(
                    node.fields().type_,
                    pg_sys::NodeTag::T_Aggref | pg_sys::NodeTag::T_WindowFunc
                ) {
                    cost += node.children().iter().map(|argument| argument.cost(self)).sum::<f64>();
                }
                false
            });
        }
        cost
    }

    /// Whether this is the planner's copy of a level, made to try an index for `min` or `max`.
    pub fn is_min_max_trial(self) -> bool {
        // SAFETY: a level has its query, whose targets have a name or null.
        let has_its_name = || unsafe {
            let first = List::<Expr>::new((*self.fields().parse).targetList).iter().next();
            let name = first.and_then(|it| (*it.0.cast::<pg_sys::TargetEntry>()).resname.as_ref());
            name.is_some_and(|name| std::ffi::CStr::from_ptr(name) == c"agg_target")
        };
        !self.fields().parent_root.is_null() && has_its_name()
    }

    pub fn has_one_time_filter(self) -> bool {
        self.fields().hasPseudoConstantQuals
    }

    /// Whether the query may stop before it has read all its rows.
    pub fn may_stop_early(self) -> bool {
        // SAFETY: a level has its query.
        !unsafe { (*self.fields().parse).limitCount }.is_null()
    }

    /// The planner's guess at the number of elements in an array.
    pub fn array_length(self, array: Expr) -> f64 {
        // SAFETY: evaluates stable functions, as the planner does for any estimate of this array.
        let value = Expr(unsafe { pg_sys::estimate_expression_value(self.0, array.0) });
        compat::estimate_array_length(self, value)
    }

    /// Whether an executor parameter is the result of a subquery, which runs when first needed.
    pub fn is_subquery_result(self, parameter: i32) -> bool {
        self.and_enclosing()
            .flat_map(|level| List::<SubPlan>::new(level.fields().init_plans).iter())
            // SAFETY: setParam is a list of integers.
            .any(|plan| unsafe { pg_sys::list_member_int(plan.fields().setParam, parameter) })
    }

    pub(super) fn rel(self, index: u32) -> Option<Rel> {
        assert!((index as i32) < self.fields().simple_rel_array_size);
        // SAFETY: the index is within the array.
        let info = unsafe { *self.fields().simple_rel_array.add(index as usize) };
        (!info.is_null()).then_some(Rel { planner: self, info: RelInfo(info) })
    }

    pub(super) fn entry(&self, index: u32) -> &pg_sys::RangeTblEntry {
        assert!(index > 0 && (index as i32) < self.fields().simple_rel_array_size);
        // SAFETY: every index within the array, except 0, has an entry.
        unsafe { &**self.fields().simple_rte_array.add(index as usize) }
    }
}

view!(RelInfo, pg_sys::RelOptInfo);

/// A table, subquery or function in a query.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Rel {
    pub planner: Planner,
    pub(super) info: RelInfo,
}

/// How a parent comes by its children.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Family {
    Partitions,
    Inheritance,
    UnionAll,
}

/// A branch of a UNION ALL that reads one table, known before the planner makes it a [`Rel`].
pub struct UnionMember {
    pub index: u32,
    pub mark: u32,
    pub table: Oid,
    pub lock: Lock,
    pub includes_children: bool,
    link: Link,
}

impl UnionMember {
    /// The column of the UNION that shows this column of the table unchanged.
    pub fn shown_as(&self, column: AttrNumber) -> Option<AttrNumber> {
        let shows = |output: Expr| {
            !output.0.is_null()
                && output == output.unlabelled()
                && output.column_of(self.index) == Some(column)
        };
        let position = List::new(self.link.fields().translated_vars).iter().position(shows)?;
        Some(position as AttrNumber + 1)
    }
}

impl Rel {
    pub(super) fn new(planner: *mut pg_sys::PlannerInfo, info: *mut pg_sys::RelOptInfo) -> Self {
        Self { planner: Planner(planner), info: RelInfo(info) }
    }

    pub(super) fn fields(&self) -> &pg_sys::RelOptInfo {
        self.info.fields()
    }

    pub(super) fn entry(&self) -> &pg_sys::RangeTblEntry {
        self.planner.entry(self.index())
    }

    /// Its place in the range table, which its columns carry.
    pub fn index(self) -> u32 {
        self.fields().relid
    }

    /// The table's OID, which is invalid for anything but a table.
    pub fn table(self) -> Oid {
        match self.entry().rtekind {
            RTEKind::RTE_RELATION => self.entry().relid,
            _ => pg_sys::InvalidOid,
        }
    }

    /// The lock that the statement takes on the table and on its children.
    pub fn lock(self) -> Lock {
        Lock(self.entry().rellockmode)
    }

    pub fn column_count(self) -> AttrNumber {
        self.fields().max_attr
    }

    pub fn is_foreign(self) -> bool {
        self.entry().relkind as u8 == pg_sys::RELKIND_FOREIGN_TABLE
    }

    /// `None` unless it has children.
    pub fn family(self) -> Option<Family> {
        let entry = self.entry();
        entry.inh.then_some(match entry.rtekind {
            RTEKind::RTE_SUBQUERY => Family::UnionAll,
            _ if entry.relkind as u8 == pg_sys::RELKIND_PARTITIONED_TABLE => Family::Partitions,
            _ => Family::Inheritance,
        })
    }

    pub(super) fn link(self) -> Option<Link> {
        // SAFETY: the array has a link for every child.
        let link = || unsafe { *self.planner.fields().append_rel_array.add(self.index() as usize) };
        (self.fields().reloptkind == RelOptKind::RELOPT_OTHER_MEMBER_REL).then(|| Link(link()))
    }

    pub fn parent(self) -> Option<Rel> {
        self.planner.rel(self.link()?.fields().parent_relid)
    }

    pub fn union_members(self) -> impl Iterator<Item = UnionMember> {
        List::<Link>::new(self.planner.fields().append_rel_list).iter().filter_map(move |link| {
            let index = link.fields().child_relid;
            let entry = self.planner.entry(index);
            (link.fields().parent_relid == self.index() && entry.rtekind == RTEKind::RTE_RELATION)
                .then_some(UnionMember {
                    index,
                    mark: Entry(std::ptr::from_ref(entry).cast_mut()).marked_as(),
                    table: entry.relid,
                    lock: Lock(entry.rellockmode),
                    includes_children: entry.inh,
                    link,
                })
        })
    }

    /// What this child supplies for a user column of its parent.
    pub fn source_of(self, column: AttrNumber) -> Option<Expr> {
        let outputs = List::<Expr>::new(self.link()?.fields().translated_vars);
        let position =
            usize::try_from(column - 1).ok().filter(|&position| position < outputs.len())?;
        Some(outputs.get(position)).filter(|output| !output.0.is_null())
    }

    /// An expression over the parent's columns, rewritten over this child's.
    pub fn inherit(self, expr: Expr) -> Expr {
        let mut link = self.link().expect("only a child inherits").0;
        // SAFETY: the expression is over the parent that the link names.
        Expr(unsafe { pg_sys::adjust_appendrel_attrs(self.planner.0, expr.0, 1, &mut link) })
    }

    /// The same for an expression, or a [`Restriction`] as one, over the columns of an ancestor.
    pub fn inherit_from(self, ancestor: Rel, expr: Expr) -> Expr {
        match self.parent() {
            Some(parent) if self != ancestor => self.inherit(parent.inherit_from(ancestor, expr)),
            _ => expr,
        }
    }

    pub fn inherit_join_clause(self, ancestor: Rel, clause: Restriction) -> Restriction {
        Restriction(self.inherit_from(ancestor, Expr(clause.0.cast())).0.cast())
    }

    /// The conjuncts that a clause of the parent becomes in this child's filter. A table that has
    /// no parent takes a clause as it is.
    pub fn inherit_conjuncts(self, clause: Expr) -> impl Iterator<Item = Expr> {
        if self.is_top() {
            return clause.terms();
        }
        // SAFETY: simplifies an expression of this query level.
        Expr(unsafe { pg_sys::eval_const_expressions(self.planner.0, self.inherit(clause).0) })
            .terms()
    }

    pub fn filter(self) -> List<Restriction> {
        List::new(self.fields().baserestrictinfo)
    }

    pub fn set_filter(self, filter: List<Restriction>) {
        self.info.edit(|fields| fields.baserestrictinfo = filter.0);
    }
}
