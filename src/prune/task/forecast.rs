//! What the nodes will do with a statement on a distributed table, summed over its shards.

use super::Gate;
use crate::pg::Condition;
use crate::prune::route::Router;
use crate::prune::{Outcome, has_arms};
use crate::shards::{Reach, Reason, ShardId};

/// `count` is the number of shards that the table has.
pub(super) fn forecast(mut gate: Gate, count: usize, conditions: &[Condition]) -> Outcome {
    let (mut scanned, mut batches) = (Reach::All(Reason::NoKeyCondition), Vec::new());
    for condition in conditions {
        for conjunct in condition.conjuncts() {
            let is_own = condition.filters(gate.rel, conjunct);
            // Packed pairs are counted by the list of keys beside them.
            let routed = has_arms(conjunct).then(|| gate.route(conjunct, is_own)).flatten();
            let reach = match (&routed, &mut gate.shards) {
                _ if !is_own => None,
                (Some((routed, _)), _) => Some(routed.reach.clone()),
                (None, Some(shards)) if !has_arms(conjunct) && shards.concern(conjunct) => {
                    Some(Router::new(shards, gate.cache).route(conjunct).reach)
                }
                (None, _) => None,
            };
            scanned = reach.into_iter().fold(scanned, Reach::and);
            batches.extend(routed.map(|(routed, _)| routed));
        }
    }
    let scanned = || (0..count as ShardId).filter(|&shard| scanned.contains(shard));
    let tasks = || scanned().flat_map(|shard| batches.iter().map(move |batch| (shard, batch)));
    let before = tasks().map(|(_, batch)| batch.arms()).sum();
    let after = tasks().map(|(shard, batch)| batch.arms_on(shard).len()).sum();
    let is_trimmed = tasks().any(|(shard, batch)| batch.on(shard) != Some(batch.clause));
    gate.outcome(scanned().count(), before, after, is_trimmed)
}
