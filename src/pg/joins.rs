//! The clauses that join a relation to others.

use pgrx::pg_sys::{self, AttrNumber, RelOptKind};

use super::list::{members, slice};
use super::{List, Planner, Rel, Restriction, compat};

view!(Parameterization, pg_sys::ParamPathInfo);

impl Rel {
    /// Whether it stands in the FROM list itself, rather than being a child.
    pub fn is_top(self) -> bool {
        self.fields().reloptkind == RelOptKind::RELOPT_BASEREL
    }

    /// Whether a scan of it may be given values from other relations.
    pub fn has_joins(self) -> bool {
        let fields = self.fields();
        fields.has_eclass_joins || !fields.joininfo.is_null() || !fields.lateral_relids.is_null()
    }

    /// Its join clauses, other than the equalities of inner joins.
    pub fn join_filter(self) -> List<Restriction> {
        List::new(self.fields().joininfo)
    }

    pub fn set_join_filter(self, clauses: List<Restriction>) {
        self.info.edit(|fields| fields.joininfo = clauses.0);
    }

    /// Whether a row that fails this join clause with every partner can be left out of the scan.
    pub fn can_be_restricted_by(self, clause: Restriction) -> bool {
        // SAFETY: only reads its arguments.
        !compat::is_one_of_clones(clause.fields())
            && unsafe { pg_sys::join_clause_is_movable_to(clause.0, self.info.0) }
    }

    /// The relations in a join clause, other than this one.
    pub fn partners_in(self, clause: Restriction) -> impl Iterator<Item = Rel> {
        members(clause.fields().clause_relids)
            .filter_map(move |index| self.planner.rel(index))
            .filter(move |&rel| rel != self)
    }

    /// The clauses between this relation and `other` alone that a row of this one must pass with
    /// some row of that one, if it is to matter.
    pub fn clauses_with(self, other: Rel) -> Vec<Restriction> {
        // SAFETY: the sets are those of two base relations of this query level.
        unsafe {
            let both = pg_sys::bms_union(self.fields().relids, other.fields().relids);
            let implied =
                compat::generate_join_implied_equalities(self, both, other.fields().relids);
            let written = self.join_filter().iter().filter(|&clause| {
                pg_sys::bms_equal(clause.fields().clause_relids, both)
                    && self.can_be_restricted_by(clause)
            });
            List::new(implied).iter().chain(written).collect()
        }
    }

    /// Adds a join clause after the paths were built. A scan that is given values from other
    /// relations has to enforce every join clause that it can: the join above relies on that.
    pub fn add_join_clause(self, clause: Restriction) {
        self.set_join_filter(self.join_filter().iter().chain([clause]).collect());
        for given in List::<Parameterization>::new(self.fields().ppilist).iter() {
            // SAFETY: reads the sets, and extends lists that belong to this parameterization.
            unsafe {
                let available =
                    pg_sys::bms_union(self.fields().relids, given.fields().ppi_req_outer);
                if pg_sys::join_clause_is_movable_into(clause.0, self.fields().relids, available) {
                    compat::add_enforced_clause(given.0, clause.0);
                }
            }
        }
    }

    /// The column of the parent that this child's column stands for.
    pub fn parent_column(self, column: AttrNumber) -> Option<AttrNumber> {
        let link = self.link()?;
        // SAFETY: the array has that length.
        let columns = unsafe { slice(link.fields().parent_colnos, link.fields().num_child_cols) };
        columns.get(usize::try_from(column - 1).ok()?).copied().filter(|&number| number > 0)
    }
}

/// A join of partitions, as one part of a partitionwise join.
#[derive(Clone, Copy)]
pub struct PartitionJoin {
    pub planner: Planner,
    /// Its own copy of the clauses of the whole join.
    pub clauses: List<Restriction>,
    pub(super) relids: pg_sys::Relids,
}

impl PartitionJoin {
    pub fn members(self) -> impl Iterator<Item = Rel> {
        members(self.relids).filter_map(move |index| self.planner.rel(index))
    }
}
