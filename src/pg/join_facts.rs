//! What the planner knows about a join before it searches.
//!
//! Nothing here leaves a trace in the planner's state, so a search that gives up after reading it
//! still gets exactly the stock plan.

use pgrx::pg_sys::{self, JoinType};

use super::list::members;
use super::paths::Path;
use super::{Expr, List, Planner, Rel, Restriction, memory};

view!(Member, pg_sys::EquivalenceMember);

view!(
    /// Expressions that the query makes equal.
    EqualityClass,
    pg_sys::EquivalenceClass
);

view!(
    /// An outer, semi or anti join.
    SpecialJoin,
    pg_sys::SpecialJoinInfo
);

/// A set of range-table indexes.
#[derive(Clone, Copy)]
pub struct Tables(*const pg_sys::Bitmapset);

impl Tables {
    pub fn iter(self) -> impl Iterator<Item = u32> {
        members(self.0)
    }

    pub fn count(self) -> usize {
        // SAFETY: a set is null or live.
        unsafe { pg_sys::bms_num_members(self.0) as usize }
    }
}

/// A way to read a relation.
pub struct Access {
    /// The tables that must supply a row first.
    pub needs: Tables,
    pub rows: f64,
    pub cost: f64,
}

impl Path {
    fn access(self) -> Access {
        let path = self.fields();
        // SAFETY: null, or live as long as the path.
        let needs = unsafe { path.param_info.as_ref() };
        let needs = Tables(needs.map_or(std::ptr::null(), |needs| needs.ppi_req_outer));
        Access { needs, rows: path.rows, cost: path.total_cost }
    }
}

/// A condition that is evaluated at a join.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct JoinClause {
    restriction: Restriction,
    pub class: Option<EqualityClass>,
}

impl JoinClause {
    pub fn tables(self) -> Tables {
        Tables(self.restriction.fields().required_relids)
    }

    /// The server caches estimates in a clause, and matches it to a foreign key by its class.
    fn scratch_copy(self) -> Restriction {
        // SAFETY: copies a node into the planner's context.
        let copy = Restriction(unsafe { pg_sys::copyObjectImpl(self.restriction.0.cast()) }.cast());
        if let Some(class) = self.class {
            copy.edit(|fields| fields.parent_ec = class.0);
        }
        copy
    }
}

impl EqualityClass {
    /// Then each table is filtered on its own, and nothing is left to test at a join.
    pub fn has_constant(self) -> bool {
        self.fields().ec_has_const
    }

    pub fn expressions(self) -> impl Iterator<Item = (Expr, Tables)> {
        let members = List::<Member>::new(self.fields().ec_members).iter();
        (members.filter(|member| !member.fields().em_is_child))
            .map(|member| (Expr(member.fields().em_expr.cast()), Tables(member.fields().em_relids)))
    }

    /// The equalities that were written, as opposed to those that follow from them.
    pub fn clauses(self) -> impl Iterator<Item = JoinClause> {
        let sources = List::new(self.fields().ec_sources).iter();
        sources.map(move |restriction| JoinClause { restriction, class: Some(self) })
    }
}

pub enum SpecialKind {
    Left,
    Full,
    Semi { can_deduplicate: bool },
    Anti,
}

impl SpecialJoin {
    pub fn kind(self) -> SpecialKind {
        let join = self.fields();
        match join.jointype {
            JoinType::JOIN_FULL => SpecialKind::Full,
            JoinType::JOIN_ANTI => SpecialKind::Anti,
            JoinType::JOIN_SEMI => {
                SpecialKind::Semi { can_deduplicate: join.semi_can_btree || join.semi_can_hash }
            }
            _ => SpecialKind::Left,
        }
    }

    /// The tables that must be on its left and on its right.
    pub fn sides(self) -> [Tables; 2] {
        [self.fields().min_lefthand, self.fields().min_righthand].map(|side| Tables(side))
    }
}

impl Planner {
    /// The tables, subqueries and functions that this level joins.
    pub fn base_tables(self) -> Tables {
        Tables(self.fields().all_baserels)
    }

    pub fn equality_classes(self) -> impl Iterator<Item = EqualityClass> {
        List::new(self.fields().eq_classes).iter()
    }

    pub fn special_joins(self) -> impl Iterator<Item = SpecialJoin> {
        List::new(self.fields().join_info_list).iter()
    }

    /// How many of the join's rows will be fetched, or if under 1 what fraction. `None` for all.
    pub fn rows_wanted(self) -> Option<f64> {
        Some(self.fields().tuple_fraction).filter(|&wanted| wanted > 0.0)
    }

    pub fn wants_order(self) -> bool {
        !self.fields().query_pathkeys.is_null()
    }

    pub fn distinct_values(self, expr: Expr) -> f64 {
        let mut statistics = pg_sys::VariableStatData::default();
        // SAFETY: the expression belongs to this level. Its statistics are released after use.
        unsafe {
            pg_sys::examine_variable(self.0, expr.0, 0, &mut statistics);
            let values = pg_sys::get_variable_numdistinct(&mut statistics, &mut false);
            if let Some(release) = statistics.freefunc.filter(|_| !statistics.statsTuple.is_null())
            {
                pg_sys::ffi::pg_guard_ffi_boundary(|| release(statistics.statsTuple));
            }
            values
        }
    }

    /// The share of all pairs of rows that pass the clauses, with foreign keys taken into account.
    pub fn join_selectivity(self, left: Rel, right: &[Rel], clauses: &[JoinClause]) -> f64 {
        /// Large enough that rounding the result to whole rows loses nothing.
        const ROWS: f64 = 1e15;
        let side = |rels: &[Rel]| {
            // SAFETY: adds live sets to a new one.
            let add = |set, rel: &Rel| unsafe { pg_sys::bms_add_members(set, rel.fields().relids) };
            let relids = rels.iter().fold(std::ptr::null_mut(), add);
            pg_sys::RelOptInfo { relids, rows: ROWS, ..Default::default() }
        };
        let (mut left, mut right, mut join) = (side(&[left]), side(right), side(&[]));
        let inner_join = memory::palloc(pg_sys::SpecialJoinInfo {
            type_: pg_sys::NodeTag::T_SpecialJoinInfo,
            jointype: JoinType::JOIN_INNER,
            min_lefthand: left.relids,
            min_righthand: right.relids,
            syn_lefthand: left.relids,
            syn_righthand: right.relids,
            ..Default::default()
        });
        let clauses: List<_> = clauses.iter().map(|clause| clause.scratch_copy()).collect();
        // SAFETY: for an inner join this reads only the sides' sets and rows, and sets `join.rows`.
        unsafe {
            pg_sys::set_joinrel_size_estimates(
                self.0, &mut join, &mut left, &mut right, inner_join, clauses.0,
            );
        }
        join.rows / (ROWS * ROWS)
    }
}

impl Rel {
    pub fn tables(self) -> Tables {
        Tables(self.fields().relids)
    }

    pub fn lateral_tables(self) -> Tables {
        Tables(self.fields().lateral_relids)
    }

    pub fn unfiltered_rows(self) -> f64 {
        self.fields().tuples.max(self.fields().rows)
    }

    pub fn cheapest_access(self) -> Access {
        Path(self.fields().cheapest_total_path).access()
    }

    /// The cheapest for each set of tables that could supply it with values.
    pub fn accesses(self) -> impl Iterator<Item = Access> {
        List::new(self.fields().cheapest_parameterized_paths).iter().map(Path::access)
    }

    /// `None` if it cannot be scanned in parallel.
    pub fn rows_per_worker(self) -> Option<f64> {
        Some(List::<Path>::new(self.fields().partial_pathlist).iter().next()?.fields().rows)
    }

    /// Those that are not in an equality class.
    pub fn join_clauses(self) -> impl Iterator<Item = JoinClause> {
        let clauses = List::new(self.fields().joininfo).iter();
        clauses.map(|restriction| JoinClause { restriction, class: None })
    }

    /// Whether it can be read in the order that the query wants first, or no order is wanted.
    pub fn can_lead(self) -> bool {
        let first = |keys| List::<Expr>::new(keys).iter().next();
        first(self.planner.fields().query_pathkeys).is_none_or(|wanted| {
            let mut paths = List::<Path>::new(self.fields().pathlist).iter();
            paths.any(|path| first(path.fields().pathkeys) == Some(wanted))
        })
    }
}
