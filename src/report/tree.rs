//! All the shards of one table, pruned or not, and where a clause reaches among them.
//!
//! This is all that the reports know of the kinds of shard. Each parent in the tree has the same
//! [`Shards`] that the planner would make for it, and is asked through the same [`Router`].

use std::ops::Range;

use bitvec::prelude::{BitVec, bitvec};
use hashbrown::HashSet;
use itertools::Itertools;

use crate::pg::{
    AttrNumber, Entry, Expr, Lock, Oid, Restriction, Sandbox, Scanned, Shape, Table,
    check_for_interrupts, check_stack_depth, citus, guc, names,
};
use crate::prune::{Cache, Conjunct, Hazard, Routed, Router, Scan};
use crate::shards::{self, Reach, Reason, ShardId, Shards, Subtree};

/// A bit for each leaf of a tree, or for each block range.
pub type Set = BitVec;

pub struct Tree {
    /// The tables that hold rows, in the order of their bounds.
    pub leaves: Vec<Oid>,
    /// For a Citus table, which then stands for each leaf, the numbers of its shards.
    citus_shards: Option<Vec<i64>>,
    /// For a UNION ALL, the mark of each member. Other leaves have the mark of the tree's own
    /// entry.
    marks: Option<Vec<u32>>,
    root: Node,
    cache: Cache,
}

struct Node {
    shards: Shards,
    /// For each column of the tree's top, its number here. `None` if expressions need no change.
    columns: Option<Vec<Option<AttrNumber>>>,
    /// In the order of the shards' numbers.
    children: Vec<Child>,
}

struct Child {
    leaves: Range<usize>,
    subtree: Subtree,
    below: Option<Node>,
}

/// What is left of a conjunct on some shards.
#[derive(Clone, Copy)]
pub struct Remainder {
    pub clause: Expr,
    /// How many of the written arms that is.
    pub arms: usize,
    /// Whether the top of the clause is still the written OR or list.
    pub is_whole: bool,
}

/// What the planner takes into account when it trims a conjunct.
pub struct Trimming<'a> {
    pub hazard: Hazard,
    pub filter: Hazard,
    /// The filter's other conjuncts.
    pub beside: &'a [Expr],
    /// The leaves to answer for.
    pub wanted: &'a Set,
}

impl Tree {
    /// Whether an entry of a query has shards, or is a set operation, which may turn out to.
    pub fn may_exist(entry: Entry) -> bool {
        entry.table().is_none_or(|table| {
            citus::manages(table)
                || entry.includes_children()
                    && (Table::open_locked(table).is_partitioned()
                        || Table::with_descendants(table, Lock::READ).len() > 1)
        })
    }

    /// `planned` is what the planner made of the entry, if it got that far.
    pub fn of(entry: Entry, planned: Option<&Scan>, sandbox: &Sandbox) -> Option<Tree> {
        let mut leaves = Vec::new();
        let (mut citus_shards, mut marks) = (None, None);
        let root = match entry.table() {
            Some(table) if citus::manages(table) => {
                let (shards, ids) = Shards::of_citus_table(sandbox.rel(&Table::open_locked(table)));
                leaves = vec![table; ids.len()];
                citus_shards = Some(ids);
                Node { shards, columns: None, children: Child::one_for_each(&leaves) }
            }
            Some(table) => {
                Tree::may_exist(entry).then_some(())?;
                Node::of_table(&Table::open_locked(table), table, &mut leaves, sandbox)
            }
            None => {
                let (shards, members) = planned?.members.take()?;
                let columns = Some((1..=shards.rel().column_count()).map(Some).collect());
                leaves = members.iter().map(|member| member.table).collect();
                marks = Some(members.iter().map(|member| member.mark).collect());
                let children = Child::one_for_each(&leaves);
                Node { shards, columns, children }
            }
        };
        Some(Tree { leaves, citus_shards, marks, root, cache: Cache::default() })
    }

    pub fn is_in_citus(&self) -> bool {
        self.citus_shards.is_some()
    }

    pub fn name_of(&self, leaf: usize) -> String {
        match &self.citus_shards {
            Some(ids) => citus::shard_name(self.leaves[leaf], ids[leaf]),
            None => names::as_regclass(self.leaves[leaf]),
        }
    }

    /// For a UNION ALL, the members that any of these scans belongs to.
    pub fn members_among(&self, scans: &[Scanned]) -> Option<HashSet<Oid>> {
        let scanned: HashSet<u32> = scans.iter().map(|scan| scan.0).collect();
        let members = self.marks.as_ref()?.iter().zip(&self.leaves);
        Some(members.filter(|member| scanned.contains(member.0)).map(|member| *member.1).collect())
    }

    pub fn has_untrusted_leaves(&self) -> bool {
        self.root.children.iter().any(|child| !child.subtree.is_trusted())
    }

    /// The leaves on which `clause` can be TRUE.
    pub fn reach(&mut self, clause: Expr) -> Set {
        let mut reached = bitvec![0; self.leaves.len()];
        if !is_never_true(clause) {
            self.root.reach(clause, &mut reached, &mut self.cache);
        }
        reached
    }

    /// Why `clause` reaches every leaf, if it does.
    pub fn why_all(&mut self, clause: Expr) -> Option<Reason> {
        (!is_never_true(clause)).then(|| self.root.why_all(clause, &mut self.cache))?
    }

    /// Whether `clause` uses a column that something is known about.
    pub fn concerns(&self, clause: Expr) -> bool {
        self.root.any(clause, &|shards, clause| shards.concern(clause))
    }

    /// Whether it uses one by which shards can be skipped after planning: a partition key.
    pub fn concerns_at_run_time(&self, clause: Expr) -> bool {
        guc::partition_pruning()
            && self.root.any(clause, &|shards, clause| shards::mentions_key(clause, shards.rel()))
    }

    /// What the planner leaves of a conjunct on each wanted leaf, over the top table's columns.
    pub fn trim(&mut self, whole: Remainder, trimming: &Trimming) -> Vec<(usize, Remainder)> {
        let mut found = Vec::new();
        self.root.trim(whole, trimming, &mut found, &mut self.cache);
        found
    }
}

pub fn is_never_true(clause: Expr) -> bool {
    clause.is_false() || matches!(clause.shape(), Shape::Constant(None))
}

impl Child {
    fn one_for_each(leaves: &[Oid]) -> Vec<Child> {
        (0..leaves.len()).map(|at| Child::new(at..at + 1, None, leaves)).collect()
    }

    fn new(leaves: Range<usize>, below: Option<Node>, tables: &[Oid]) -> Child {
        let has_foreign = tables[leaves.clone()].iter().copied().any(Table::is_foreign);
        Child { leaves, subtree: Subtree { has_foreign, ..Subtree::default() }, below }
    }
}

impl Node {
    /// Adds the leaves of a partitioned table, or of an inheritance parent, to `leaves`.
    fn of_table(table: &Table, top: Oid, leaves: &mut Vec<Oid>, sandbox: &Sandbox) -> Node {
        check_stack_depth();
        let rel = sandbox.rel(table);
        let shards = Shards::of(rel);
        let tables: Vec<(Oid, bool)> = match rel.bounds() {
            Some(bounds) => {
                bounds.tables().iter().copied().zip(bounds.leaves().iter().copied()).collect()
            }
            None if table.is_partitioned() => Vec::new(),
            None => {
                shards.identity().into_iter().flatten().map(|&oid| (oid.into(), true)).collect()
            }
        };
        let children = tables.into_iter().map(|(table, is_leaf)| {
            check_for_interrupts();
            let first = leaves.len();
            leaves.extend(is_leaf.then_some(table));
            let below = (!is_leaf).then(|| Table::open(table, Lock::READ)).flatten();
            let below = below.map(|table| Node::of_table(&table, top, leaves, sandbox));
            Child::new(first..leaves.len(), below, leaves)
        });
        Node { children: children.collect(), columns: renumbering(top, table.oid()), shards }
    }

    /// An expression over the top table's columns, over this one's.
    fn localise(&self, expr: Expr) -> Expr {
        self.columns
            .as_ref()
            .map_or(expr, |columns| renumber(expr, self.shards.rel().index(), columns))
    }

    /// The other way round.
    fn generalise(&self, expr: Expr) -> Expr {
        let Some(columns) = &self.columns else { return expr };
        let in_top = |own| columns.iter().position(|&column| column == Some(own));
        let number = |own| Some(in_top(own).map_or(own, |at| at as AttrNumber + 1));
        expr.moved_to(Sandbox::INDEX, number).unwrap_or(expr)
    }

    fn route(&mut self, clause: Expr, cache: &mut Cache) -> Routed {
        let clause = self.localise(clause);
        Router::new(&mut self.shards, cache).route(clause)
    }

    /// Goes on below each child that has children, with what is left of the clause there.
    fn descend<R>(
        &mut self,
        routed: &Routed,
        shard: usize,
        work: impl FnOnce(&mut Node, Expr) -> R,
    ) -> Option<R> {
        self.children[shard].below.as_ref()?;
        let clause = self.generalise(routed.on(shard as ShardId)?);
        self.children[shard].below.as_mut().map(|below| work(below, clause))
    }

    fn reach(&mut self, clause: Expr, reached: &mut Set, cache: &mut Cache) {
        let routed = self.route(clause, cache);
        for shard in (0..self.children.len()).filter(|&at| routed.reach.contains(at as ShardId)) {
            if self.children[shard].below.is_none() {
                reached[self.children[shard].leaves.clone()].fill(true);
            }
            self.descend(&routed, shard, |below, clause| below.reach(clause, reached, cache));
        }
    }

    fn why_all(&mut self, clause: Expr, cache: &mut Cache) -> Option<Reason> {
        let routed = self.route(clause, cache);
        let mut reason = match &routed.reach {
            Reach::All(reason) => *reason,
            Reach::Only(shards) if shards.len() == self.children.len() => Reason::SpansAllShards,
            Reach::Only(_) => return None,
        };
        for shard in 0..self.children.len() {
            if let Some(below) = self.descend(&routed, shard, |below, it| below.why_all(it, cache))
            {
                reason = reason.max(below?);
            }
        }
        Some(reason)
    }

    fn any(&self, clause: Expr, test: &dyn Fn(&Shards, Expr) -> bool) -> bool {
        let mut below = self.children.iter().filter_map(|child| child.below.as_ref());
        test(&self.shards, self.localise(clause)) || below.any(|node| node.any(clause, test))
    }

    fn trim(
        &mut self,
        whole: Remainder,
        trimming: &Trimming,
        found: &mut Vec<(usize, Remainder)>,
        cache: &mut Cache,
    ) {
        let (rel, &Trimming { hazard, filter, .. }) = (self.shards.rel(), trimming);
        rel.set_filter(
            trimming.beside.iter().map(|&it| Restriction::bare(self.localise(it))).collect(),
        );
        let clause = self.localise(whole.clause);
        let conjunct = Conjunct::routed(clause, hazard, filter, &mut self.shards, cache);
        for shard in 0..self.children.len() {
            let Child { leaves, subtree, .. } = &self.children[shard];
            if trimming.wanted[leaves.clone()].not_any() {
                continue;
            }
            let mut left = whole;
            if let Some(routed) = conjunct.arms.as_ref().ok().filter(|_| subtree.is_trusted()) {
                let is_ordered_elsewhere = subtree.has_foreign && filter.raises;
                let (trimmed, kept) =
                    conjunct.on(shard as ShardId, is_ordered_elsewhere, rel.planner);
                left.clause = self.generalise(trimmed);
                if kept == 0 || (whole.is_whole && routed.arms() > 1) {
                    (left.arms, left.is_whole) = (kept, kept > 1);
                }
            }
            let first = leaves.start;
            match &mut self.children[shard].below {
                Some(below) => below.trim(left, trimming, found, cache),
                None => found.push((first, left)),
            }
        }
    }
}

/// For each column of `top`, its number in `table`, unless all are the same.
pub fn renumbering(top: Oid, table: Oid) -> Option<Vec<Option<AttrNumber>>> {
    let top = Table::open_locked(top);
    let columns = (1..=top.column_count())
        .map(|column| Table::same_column(top.oid(), column, table))
        .collect_vec();
    let is_moved = |(own, number): (&Option<AttrNumber>, _)| own.is_some_and(|own| own != number);
    columns.iter().zip(1..).any(is_moved).then_some(columns)
}

/// System columns and the whole row keep their numbers.
pub fn renumber(expr: Expr, index: u32, columns: &[Option<AttrNumber>]) -> Expr {
    let own = |column: AttrNumber| *columns.get(usize::try_from(column - 1).ok()?)?;
    expr.moved_to(index, |column| own(column).or(Some(column))).unwrap_or(expr)
}
