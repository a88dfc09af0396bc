//! The parts of a parent's filter, and of its joins, whose keys are split at run time.

use hashbrown::HashSet;
use itertools::Itertools;

use super::cache::Cache;
use super::conjunct::{Conjunct, Origin};
use super::route::Router;
use crate::pg::{self, Call, Expr, Rel, Restriction, Shape, Timing};
use crate::probe::batch;
use crate::runtime::source::{self, LEAST_PARAMETERS};
use crate::runtime::{Branch, Parameters, Role, Share};
use crate::settings;
use crate::shards::{self, Comparison, Reach, Shards, Term};

pub struct Deferred {
    pub branch: Branch,
    /// The conjunct, by position, and the node in it that the keys come from.
    pub place: Option<(usize, Expr)>,
    /// The shards that have keys, if that is known while planning.
    pub reach: Option<Reach>,
}

/// Carries on the splits in which `rel` has a share, and starts those that are new at this table.
pub fn find(
    rel: Rel,
    conjuncts: &[Conjunct],
    shares: Vec<Share>,
    may_start: bool,
) -> Vec<Deferred> {
    let own = || {
        conjuncts.iter().enumerate().filter(|(_, conjunct)| {
            conjunct.origin == Origin::Filter && conjunct.hazard.varies && !conjunct.hazard.too_deep
        })
    };
    let lists = own().flat_map(|(at, conjunct)| {
        source::lists_in(conjunct.source.clause()).into_iter().map(move |list| (at, list))
    });
    let mut lists = lists.collect_vec();

    let mut found = Vec::new();
    for share in shares {
        let tests_slice =
            lists.iter().position(|(_, (_, call))| call.right.equals(share.columns[0].right));
        let place = tests_slice.map(|list| lists.remove(list)).map(|(at, (node, _))| (at, node));
        found.push(Deferred { branch: Branch::below(rel, share), place, reach: None });
    }
    if !may_start {
        return found;
    }
    let start = |role, timing, columns: Vec<Call>, place| {
        let count = rel.planner.array_length(columns[0].right);
        Some(Deferred {
            branch: Branch::start(rel, role, timing, columns, count)?,
            place: Some(place),
            reach: None,
        })
    };
    found.extend(lists.into_iter().filter_map(|(at, (node, call))| {
        let is_short = |list: pg::List<Expr>| list.len() < LEAST_PARAMETERS;
        call.right.array_elements().is_none_or(|list| !is_short(list)).then_some(())?;
        let timing =
            source::timing(call.right, rel).filter(|_| !source::is_fixed(call.left, rel))?;
        Branch::is_possible(rel, &[call])
            .then(|| start(Role::List, timing, vec![call], (at, node)))?
    }));
    for (at, conjunct) in own().filter(|(_, conjunct)| conjunct.arms.is_err()) {
        let clause = conjunct.source.clause();
        let Some(columns) = batch::columns_of(clause, LEAST_PARAMETERS) else { continue };
        // A scan has room for one probe.
        let can_probe =
            settings::key_probe() && rel.is_plain_scan() && !found.iter().any(Deferred::is_batch);
        let role = if columns.len() == 1 { Role::List } else { Role::Batch(conjunct.source, rel) };
        if (columns.len() == 1 || can_probe) && Branch::is_possible(rel, &columns) {
            found.extend(start(role, Timing::Startup, columns, (at, clause)));
        }
    }
    found
}

/// Starts a split for each list of keys that the table is joined to, where that will pay.
pub fn find_joined(shards: &mut Shards, first_child: Rel, cache: &mut Cache) -> Vec<Deferred> {
    let rel = shards.rel();
    let partitions = shards.live() * first_child.bounds().map_or(1, |bounds| bounds.tables().len());
    let keys =
        source::joined_keys(rel).filter(|keys| keys.is_worth_splitting(partitions, first_child));
    keys.filter(|keys| Branch::is_possible(rel, &keys.columns))
        .filter_map(|keys| {
            let reach = reach_of_constants(&keys.columns, shards, cache);
            let (role, count) = (keys.role(), keys.count());
            let mut branch = Branch::start(rel, role, Timing::Startup, keys.columns, count)?;
            if let Some(Reach::Only(shards)) = &reach {
                branch.share_among(shards.len());
            }
            Some(Deferred { branch, place: None, reach })
        })
        .collect()
}

/// The shards that have keys, if the arrays are constants and some shard has none.
fn reach_of_constants(columns: &[Call], shards: &mut Shards, cache: &mut Cache) -> Option<Reach> {
    let elements = |call: &Call| match call.right.shape() {
        Shape::Constant(array) => {
            Some(array.iter().flat_map(|array| array.elements()).collect_vec())
        }
        _ => None,
    };
    let values: Vec<_> = columns.iter().map(elements).collect::<Option<_>>()?;
    let (all, mut router) = (shards.count(), Router::new(shards, cache));
    let mut reached = HashSet::new();
    for key in 0..values.iter().map(Vec::len).min()? {
        let terms = columns
            .iter()
            .zip(&values)
            .map(|(&call, values)| Some(Term::Comparison(Comparison::with(call, values[key]?))));
        if terms.clone().all(|term| term.is_some()) {
            let Reach::Only(shards) = router.reach(terms.flatten()) else { return None };
            reached.extend(shards);
            (reached.len() < all).then_some(())?;
        }
    }
    Some(reached.into_iter().collect())
}

impl Deferred {
    pub fn is_batch(&self) -> bool {
        matches!(self.branch.role, Role::Batch(..))
    }

    /// Completes the split, and has the parent's pruning list use its witnesses, if it has any.
    /// `pruning` has an element for each conjunct.
    pub fn finish(
        &self,
        rel: Rel,
        pruning: &mut Vec<Option<Restriction>>,
        parameters: &mut Parameters,
    ) {
        let columns =
            self.branch.columns.iter().flat_map(|column| column.left.columns()).collect_vec();
        let is_own =
            |conjunct: &Restriction| self.place.is_some_and(|place| place.1 == conjunct.clause());
        let mut others = pruning.iter().flatten().filter(|conjunct| !is_own(conjunct));
        let is_alone = !rel.has_joins()
            && !others.any(|conjunct| shards::mentions(conjunct.clause(), rel, &columns));
        let Some(witnesses) = self.branch.finish(is_alone, parameters) else { return };
        match self.place {
            Some((at, node)) => {
                pruning[at] = pruning[at]
                    .map(|conjunct| Restriction::bare(replace(conjunct.clause(), node, witnesses)))
            }
            None => pruning.push(Some(Restriction::bare(witnesses))),
        }
    }
}

/// `clause` with another expression in the place of a node under its ANDs and ORs.
pub fn replace(clause: Expr, node: Expr, by: Expr) -> Expr {
    let parts = |parts: pg::List<Expr>| {
        let replaced = parts.iter().map(|part| replace(part, node, by)).collect_vec();
        (!parts.iter().eq(replaced.iter().copied())).then_some(replaced)
    };
    match clause.shape() {
        _ if clause == node => by,
        Shape::And(terms) => parts(terms).map_or(clause, Expr::and),
        Shape::Or(arms) => parts(arms).map_or(clause, Expr::or),
        _ => clause,
    }
}
