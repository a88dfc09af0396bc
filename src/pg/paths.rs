//! The ways to scan a table that the planner has built, their estimates, and its indexes.

use std::ptr::null_mut;

use pgrx::pg_sys::{self, AttrNumber, NodeTag, Oid};

use super::catalog::BtreeFamily;
use super::list::slice;
use super::{Expr, List, Rel, Restriction, compat};

view!(Path, pg_sys::Path);
view!(Index, pg_sys::IndexOptInfo);
view!(IndexClause, pg_sys::IndexClause);

#[derive(Clone, Copy)]
pub struct IndexColumn {
    /// The table's column; 0 for an expression.
    pub number: AttrNumber,
    pub family: BtreeFamily,
    pub collation: Oid,
}

impl Index {
    pub fn oid(self) -> Oid {
        self.fields().indexoid
    }

    pub fn pages(self) -> f64 {
        self.fields().pages.into()
    }

    pub fn height(self) -> f64 {
        self.fields().tree_height.max(0).into()
    }

    pub fn is_unique(self) -> bool {
        self.fields().unique && self.fields().immediate
    }

    /// Whether it stores this column of the table, in its key or beside it.
    pub fn stores(self, column: AttrNumber) -> bool {
        // SAFETY: the array has an element for each column.
        unsafe { slice(self.fields().indexkeys, self.fields().ncolumns) }.contains(&column.into())
    }

    pub fn columns(self) -> impl ExactSizeIterator<Item = IndexColumn> {
        let index = self.fields();
        // SAFETY: each array has an element for each key column.
        let (numbers, families, collations) = unsafe {
            let count = index.nkeycolumns;
            (
                slice(index.indexkeys, count),
                slice(index.opfamily, count),
                slice(index.indexcollations, count),
            )
        };
        itertools::izip!(numbers, families, collations).map(|(&number, &family, &collation)| {
            IndexColumn { number: number as AttrNumber, family: BtreeFamily(family), collation }
        })
    }
}

impl Path {
    pub fn cost(self) -> f64 {
        self.fields().total_cost
    }

    pub fn is_sequential(self) -> bool {
        self.fields().pathtype == NodeTag::T_SeqScan
    }

    /// Whether it is one worker's part of a scan.
    pub fn is_partial(self) -> bool {
        self.fields().parallel_workers > 0
    }

    pub fn is_parameterized(self) -> bool {
        !self.fields().param_info.is_null()
    }

    /// Whether it searches one index for the rows that pass `clause`.
    pub fn searches_by(self, clause: Restriction) -> bool {
        let node = Expr(self.0.cast());
        if let Some(bitmap) = node.downcast::<pg_sys::BitmapHeapPath>(NodeTag::T_BitmapHeapPath) {
            return Path(bitmap.bitmapqual).searches_by(clause);
        }
        node.downcast::<pg_sys::IndexPath>(NodeTag::T_IndexPath).is_some_and(|path| {
            List::<IndexClause>::new(path.indexclauses)
                .iter()
                .any(|used| used.fields().rinfo == clause.0)
        })
    }

    pub fn scale_rows(self, factor: f64) {
        self.edit(|path| path.rows = clamp_rows(path.rows * factor));
    }

    pub fn scale_cost(self, factor: f64, extra: f64) {
        self.edit(|path| {
            path.startup_cost *= factor;
            path.total_cost = path.total_cost * factor + extra;
        });
    }
}

/// A row count as the planner keeps them: whole, and at least 1.
pub fn clamp_rows(rows: f64) -> f64 {
    // SAFETY: arithmetic.
    unsafe { pg_sys::clamp_row_est(rows) }
}

/// The planner's cost constants.
pub struct Prices {
    pub row: f64,
    pub index_entry: f64,
    pub operator: f64,
    pub random_page: f64,
    /// Of locking and pruning a partition that a cached plan has no keys for.
    pub idle_partition: f64,
    /// Of starting parallel workers.
    pub workers: f64,
}

impl Prices {
    pub fn current() -> Prices {
        // SAFETY: reads settings.
        unsafe {
            Prices {
                row: pg_sys::cpu_tuple_cost,
                index_entry: pg_sys::cpu_index_tuple_cost,
                operator: pg_sys::cpu_operator_cost,
                random_page: pg_sys::random_page_cost,
                idle_partition: 10.0 * pg_sys::cpu_tuple_cost,
                workers: pg_sys::parallel_setup_cost,
            }
        }
    }
}

impl Rel {
    /// Whether it is a local table that is scanned in the ordinary way.
    pub fn is_plain_scan(self) -> bool {
        let entry = self.entry();
        entry.rtekind == pg_sys::RTEKind::RTE_RELATION
            && !self.is_foreign()
            && entry.tablesample.is_null()
            && self.fields().lateral_relids.is_null()
    }

    pub fn is_proven_empty(self) -> bool {
        // SAFETY: only reads the rel.
        unsafe { pg_sys::is_dummy_rel(self.info.0) }
    }

    pub fn has_indexes(self) -> bool {
        !self.fields().indexlist.is_null()
    }

    pub fn has_partial_index(self) -> bool {
        List::<Index>::new(self.fields().indexlist)
            .iter()
            .any(|index| !index.fields().indpred.is_null())
    }

    /// The B-tree indexes that hold every row the query can want.
    pub fn btree_indexes(self) -> impl Iterator<Item = Index> {
        List::<Index>::new(self.fields().indexlist).iter().filter(|index| {
            let index = index.fields();
            index.relam == pg_sys::BTREE_AM_OID
                && !index.hypothetical
                && (index.indpred.is_null() || index.predOK)
        })
    }

    pub fn paths(self) -> impl Iterator<Item = Path> {
        List::new(self.fields().pathlist)
            .iter()
            .chain(List::new(self.fields().partial_pathlist).iter())
    }

    pub fn clear_paths(self) {
        self.info.edit(|rel| {
            (rel.pathlist, rel.partial_pathlist, rel.ppilist) = (null_mut(), null_mut(), null_mut())
        });
    }

    /// The columns that are wanted of it, apart from those in its filter.
    pub fn output_columns(self) -> Vec<AttrNumber> {
        // SAFETY: a relation has a target.
        let outputs = List::<Expr>::new(unsafe { (*self.fields().reltarget).exprs });
        outputs.iter().flat_map(Expr::columns).collect()
    }

    /// Whether the query would like its rows in some order.
    pub fn is_wanted_in_order(self) -> bool {
        !self.planner.fields().query_pathkeys.is_null()
    }

    /// The cost of reading the whole table.
    pub fn full_scan_cost(self) -> f64 {
        // SAFETY: reads a setting.
        let page = unsafe { pg_sys::seq_page_cost };
        f64::from(self.fields().pages) * page + self.tuples() * Prices::current().row
    }

    pub fn may_be_parallel(self) -> bool {
        self.fields().consider_parallel
    }

    /// Rules out parallel plans that read it. The planner may build its paths again from its
    /// children's, so they are changed too.
    pub fn keep_serial(self) {
        let is_within = |rel: &Rel| {
            std::iter::successors(Some(*rel), |rel| rel.parent()).any(|rel| rel == self)
        };
        for rel in self.planner.rels().filter(is_within) {
            rel.info
                .edit(|rel| (rel.consider_parallel, rel.partial_pathlist) = (false, null_mut()));
        }
    }

    /// The estimated number of rows in the table.
    pub fn tuples(self) -> f64 {
        self.fields().tuples
    }

    /// The estimated number of rows that pass the filter.
    pub fn rows(self) -> f64 {
        self.fields().rows
    }

    /// Corrects that estimate, and the sums of it that the parents hold.
    pub fn set_rows(self, rows: f64) {
        let change = clamp_rows(rows) - self.rows();
        for rel in std::iter::successors(Some(self), |rel| rel.parent()) {
            rel.info.edit(|rel| rel.rows = clamp_rows(rel.rows + change));
        }
    }

    /// The share of the rows that pass a clause.
    pub fn selectivity(self, clause: Expr) -> f64 {
        // SAFETY: the clause is over this relation.
        unsafe {
            pg_sys::clause_selectivity(
                self.planner.0,
                clause.0,
                0,
                pg_sys::JoinType::JOIN_INNER,
                null_mut(),
            )
        }
    }

    /// The cost of running the filter, to start and for each row.
    pub fn filter_cost(self) -> (f64, f64) {
        (self.fields().baserestrictcost.startup, self.fields().baserestrictcost.per_tuple)
    }

    /// The cost of this many visits to random pages of the table, or of an index of it.
    pub fn cost_of_visits(self, visits: f64, index: Index, in_index: bool) -> f64 {
        let (pages, tablespace) = match in_index {
            true => (index.fields().pages, index.fields().reltablespace),
            false => (self.fields().pages, self.fields().reltablespace),
        };
        let mut price = 0.0;
        // SAFETY: arithmetic, and a cached catalog look-up.
        unsafe {
            pg_sys::get_tablespace_page_costs(tablespace, &mut price, null_mut());
            price * pg_sys::index_pages_fetched(visits, pages, index.pages(), self.planner.0)
        }
    }

    /// Whether a clause at this security level may run before the whole filter even if it leaks.
    pub fn may_run_first(self, security_level: u32) -> bool {
        security_level <= self.fields().baserestrict_min_security
    }

    /// Adds a conjunct to the filter of a [plain scan](Rel::is_plain_scan), and has the server
    /// estimate it and build its paths again.
    pub fn replan_with(self, clause: Expr, like: Restriction) -> Restriction {
        let (root, rel, rows) = (self.planner.0, self.info.0, self.rows());
        let conjunct = Restriction(compat::make_restrictinfo(self.planner, clause, like.fields()));
        self.set_filter(self.filter().iter().chain([conjunct]).collect());
        self.info.edit(|rel| {
            rel.baserestrict_min_security = rel.baserestrict_min_security.min(like.security_level())
        });
        self.clear_paths();
        // SAFETY: these are the steps by which the server sizes a plain table and gives it paths,
        // and the table has no joins built on it yet.
        unsafe {
            pg_sys::check_index_predicates(root, rel);
            pg_sys::set_baserel_size_estimates(root, rel);
            pg_sys::add_path(rel, pg_sys::create_seqscan_path(root, rel, null_mut(), 0));
            let (pages, most) =
                (self.fields().pages.into(), pg_sys::max_parallel_workers_per_gather);
            let workers = pg_sys::compute_parallel_worker(rel, pages, -1.0, most);
            if self.fields().consider_parallel && workers > 0 {
                pg_sys::add_partial_path(
                    rel,
                    pg_sys::create_seqscan_path(root, rel, null_mut(), workers),
                );
            }
            pg_sys::create_index_paths(root, rel);
            pg_sys::create_tidscan_paths(root, rel);
        }
        let estimate = self.info.edit(|rel| std::mem::replace(&mut rel.rows, rows));
        self.set_rows(estimate);
        conjunct
    }
}
