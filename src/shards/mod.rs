//! The question at the centre: which shards can a clause reach, and if all of them, why?
//!
//! Each kind of shard answers it in one file, for the AND of some [`Term`]s. Take a table with
//! shards `k < 10`, `10 <= k < 20` and `k >= 20`: `k = 12 AND v = 1` reaches the second, `k > 15`
//! the last two, and `v = 1` all of them, for want of a condition on the key.
//!
//! Reach is about being TRUE: a clause that is NULL for every row of a shard does not reach it. In
//! doubt a kind keeps every shard. ORs and lists are taken apart by the caller, in
//! [`crate::prune`].

mod checks;
mod citus;
mod intervals;
mod partitions;
mod reach;
mod subtree;
mod term;

use hashbrown::HashMap;

use crate::pg::{AttrNumber, Expr, Family, Rel, Table, guc};
use checks::Checks;
use citus::HashRanges;
pub use citus::distribution_key;
use partitions::Partitions;
pub use partitions::misjudged;
pub use reach::{Reach, Reason, ShardId};
pub use subtree::{Subtree, is_keyed_below};
pub use term::{Comparison, Term, commuted, is_comparison, is_equality, join_equality};

/// One source of knowledge about the rows that shards hold.
pub trait Kind {
    /// The columns that it knows something about.
    fn columns(&self) -> &[AttrNumber];

    /// Whether a term can say more together with others than alone.
    fn needs_context(&self) -> bool {
        false
    }

    /// Whether it answers in less time than a cache could.
    fn is_quick(&self) -> bool {
        false
    }

    /// The shards among `candidates` on which the AND of `terms` can be TRUE.
    fn narrow(&mut self, terms: &[Term], candidates: Reach) -> Reach;
}

/// The direct children of one relation in a query, and all that is known about their rows.
pub struct Shards {
    rel: Rel,
    count: usize,
    /// Equal for two relations only if the same numbers mean the same shards in both.
    identity: Vec<u32>,
    /// A child's number, by its table's OID, or by its range-table index under a UNION ALL.
    numbers: HashMap<u32, ShardId>,
    kinds: Vec<Box<dyn Kind>>,
    why_no_bounds: Reason,
}

impl Shards {
    /// For a parent whose children the planner has begun to add.
    pub fn of(rel: Rel) -> Shards {
        match rel.family() {
            Some(Family::Partitions) => Self::partitions(rel),
            Some(Family::Inheritance) => Self::inheritance(rel),
            Some(Family::UnionAll) => Self::union_all(rel),
            None => Self::new(rel, 0, Vec::new(), HashMap::new()),
        }
    }

    /// The one Citus shard that a table on this node is.
    pub fn of_citus_shard(rel: Rel) -> Shards {
        Self::in_citus(rel, 1, HashRanges::of_shard(rel))
    }

    /// The shards of a Citus table, wherever they are, and the number that Citus gives each.
    pub fn of_citus_table(rel: Rel) -> (Shards, Vec<i64>) {
        let (ranges, ids) = HashRanges::of_table(rel);
        (Self::in_citus(rel, ids.len(), ranges), ids)
    }

    fn in_citus(rel: Rel, count: usize, ranges: Result<HashRanges, Reason>) -> Shards {
        // The 0 tells them from the table's own children, if it has any.
        let shards = Self::new(rel, count, vec![rel.table().to_u32(), 0], HashMap::new());
        match ranges {
            Ok(ranges) => shards.with(Some(ranges)),
            Err(why_no_bounds) => Shards { why_no_bounds, ..shards },
        }
    }

    fn new(rel: Rel, count: usize, identity: Vec<u32>, numbers: HashMap<u32, ShardId>) -> Shards {
        Shards { rel, count, identity, numbers, kinds: Vec::new(), why_no_bounds: Reason::NoBounds }
    }

    fn with(mut self, kind: Option<impl Kind + 'static>) -> Shards {
        self.kinds.extend(kind.map(|kind| Box::new(kind) as Box<dyn Kind>));
        self
    }

    fn partitions(rel: Rel) -> Shards {
        let bounds = rel.bounds();
        let tables = bounds.as_ref().map_or(&[][..], |bounds| bounds.tables());
        let live: Vec<_> =
            rel.live_partitions().map(|shard| (shard, tables[shard as usize])).collect();
        let numbers = live.iter().map(|&(shard, table)| (table.to_u32(), shard)).collect();
        Self::new(rel, tables.len(), vec![rel.table().to_u32()], numbers)
            .with(
                bounds
                    .filter(|_| guc::partition_pruning())
                    .map(|bounds| Partitions::new(rel, bounds)),
            )
            .with(Checks::of_children(rel, tables.len(), live))
    }

    fn inheritance(rel: Rel) -> Shards {
        let tables = Table::with_descendants(rel.table(), rel.lock());
        let identity: Vec<_> = tables.iter().map(|table| table.to_u32()).collect();
        let numbers = identity.iter().copied().zip(0..).collect();
        Self::new(rel, tables.len(), identity, numbers).with(Checks::of_children(
            rel,
            tables.len(),
            (0..).zip(tables),
        ))
    }

    fn union_all(rel: Rel) -> Shards {
        let members: Vec<_> = rel.union_members().collect();
        let numbers = members.iter().map(|member| member.index).zip(0..).collect();
        Self::new(rel, members.len(), Vec::new(), numbers).with(Checks::of_union(rel, &members))
    }

    pub fn rel(&self) -> Rel {
        self.rel
    }

    /// What other aliases of the table have too. A UNION ALL has nothing of the kind.
    pub fn identity(&self) -> Option<&[u32]> {
        (!self.identity.is_empty()).then_some(&self.identity)
    }

    pub fn number_of(&self, child: Rel) -> Option<ShardId> {
        let key = match self.rel.family() {
            Some(Family::UnionAll) => child.index(),
            _ => child.table().to_u32(),
        };
        self.numbers.get(&key).copied()
    }

    pub fn count(&self) -> usize {
        self.count
    }

    /// How many of them the planner considers.
    pub fn live(&self) -> usize {
        self.numbers.len()
    }

    /// Whether anything at all is known about the shards' rows.
    pub fn have_bounds(&self) -> bool {
        !self.kinds.is_empty()
    }

    /// The shards, or the reason why nothing is known about their rows.
    pub fn with_bounds(self) -> Result<Shards, Reason> {
        if self.have_bounds() { Ok(self) } else { Err(self.why_no_bounds) }
    }

    pub fn are_quick(&self) -> bool {
        matches!(&self.kinds[..], [kind] if kind.is_quick())
    }

    pub fn need_context(&self) -> bool {
        self.kinds.iter().any(|kind| kind.needs_context())
    }

    /// Whether `expr` uses a column that something is known about.
    pub fn concern(&self, expr: Expr) -> bool {
        self.kinds.iter().any(|kind| mentions(expr, self.rel, kind.columns()))
    }

    /// Where the AND of `terms` can be TRUE. Ask through the job's cache.
    pub fn reach(&mut self, terms: &[Term]) -> Reach {
        let everywhere = Reach::All(if self.have_bounds() {
            Reason::NoKeyCondition
        } else {
            self.why_no_bounds
        });
        self.kinds
            .iter_mut()
            .fold(everywhere, |reach, kind| kind.narrow(terms, reach))
            .among(self.count)
    }
}

/// Whether `expr` uses one of these columns of `rel`.
pub fn mentions(expr: Expr, rel: Rel, columns: &[AttrNumber]) -> bool {
    let index = rel.index();
    expr.uses_column(|owner, number| owner == index && columns.contains(&number))
}

/// Whether `expr` uses a column of the partition key of `rel`.
pub fn mentions_key(expr: Expr, rel: Rel) -> bool {
    let index = rel.index();
    expr.uses_column(|owner, number| {
        owner == index && rel.partition_exprs().any(|key| key.uses_column(|_, own| own == number))
    })
}

/// A quick look at one child, before anything is known about its siblings. If this is false, no arm
/// of the parent's clause can be kept from the child.
pub fn may_concern(clause: Expr, parent: Rel, child: Rel) -> bool {
    child.family().is_some() || mentions_key(clause, parent) || Table::has_checks(child.table())
}
