//! The answer: a set of shards, or the reason why it is all of them.

use serde::Serialize;
use smallvec::SmallVec;

/// A shard's number among its parent's children.
pub type ShardId = u32;

/// Why nothing was pruned. Of two reasons, the later one says more.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "SCREAMING_SNAKE_CASE")]
pub enum Reason {
    /// The server has ruled out every shard by itself.
    NoShardsLeft,
    /// The filter has no OR and no list.
    NoArms,
    /// The table is joined to a list of keys, and that is left to the server.
    JoinNotSplit,
    /// The shards have no bounds or constraints, or the server is told not to use them.
    NoBounds,
    /// This node's Citus catalogs do not have the table as a shard that is placed here.
    NoShardMetadata,
    /// A Citus reference table has all its rows on every node.
    ReferenceTable,
    /// A Citus table without a distribution key has all its rows in one shard.
    SingleShard,
    /// The rows come from a file that Citus has shipped, and no catalog says which they are.
    IntermediateResult,
    /// The hash of the distribution key's type differs from one server to another.
    HashNotPortable,
    /// An arm says nothing about the key.
    NoKeyCondition,
    /// The key is inside a function or a cast.
    KeyInExpression,
    /// The operator, type or collation is not that of the bounds.
    OperatorMismatch,
    /// Only equality prunes hash partitions.
    RangeOnHashKey,
    /// The key is compared with something that depends on the same row.
    ValueFromRow,
    /// The key has several columns, and too few of them are tested.
    IncompleteKey,
    /// The key is compared with something that is not known while planning.
    ValueNotConstant,
    /// The condition is understood, and can hold on every shard.
    SpansAllShards,
    /// Nothing enforces the bounds of the foreign shards.
    ForeignBoundsUntrusted,
    /// The clause is nested more than a hundred levels deep.
    TooDeep,
    /// The OR spans a join to a table whose range DEFAULT partition the server might then misjudge.
    JoinsRangeDefault,
    /// With fewer arms, the server might evaluate something that raises ahead of its guard.
    MayRaise,
    /// A cursor could do less with the pruned plan than with the stock one.
    Cursor,
    /// The filter calls a volatile function, and must go on calling it as often.
    Volatile,
    /// Pruning is switched off.
    Disabled,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Reach {
    All(Reason),
    /// In ascending order, without repeats.
    Only(SmallVec<[ShardId; 4]>),
}

impl FromIterator<ShardId> for Reach {
    fn from_iter<I: IntoIterator<Item = ShardId>>(shards: I) -> Reach {
        let mut shards: SmallVec<_> = shards.into_iter().collect();
        shards.sort_unstable();
        shards.dedup();
        Reach::Only(shards)
    }
}

impl Reach {
    pub const NOWHERE: Reach = Reach::Only(SmallVec::new_const());

    pub fn contains(&self, shard: ShardId) -> bool {
        match self {
            Reach::All(_) => true,
            Reach::Only(shards) => shards.binary_search(&shard).is_ok(),
        }
    }

    /// The reach of the AND of two clauses.
    pub fn and(self, other: Reach) -> Reach {
        match (self, other) {
            (Reach::All(one), Reach::All(other)) => Reach::All(one.max(other)),
            (Reach::All(_), only) | (only, Reach::All(_)) => only,
            (Reach::Only(mut shards), other) => {
                shards.retain(|shard| other.contains(*shard));
                Reach::Only(shards)
            }
        }
    }

    /// The same reach, as [`Reach::All`] if it names every one of several shards.
    pub(super) fn among(self, count: usize) -> Reach {
        match self {
            Reach::Only(shards) if shards.len() == count && count > 1 => {
                Reach::All(Reason::SpansAllShards)
            }
            other => other,
        }
    }
}
