//! The shards of a Citus table, known by the range of hash values that each holds.
//!
//! On its node a shard is an ordinary table, such as `orders_102008`. The number in the name only
//! says where to look: the table is taken for a shard if Citus's catalogs have that shard, under
//! that name, placed on this node.
//!
//! A shard's range is fixed for its life. A move copies the shard as it is, and a split makes new
//! shards, with new numbers, each filled with its own rows only. So what is known of a table stays
//! true for as long as the table exists, in a cached plan too.

use std::ops::RangeInclusive;

use smallvec::smallvec;

use super::{Comparison, Kind, Reach, Reason, ShardId, Term, mentions};
use crate::pg::catalog::{BtreeFamily, Test};
use crate::pg::citus::{self, Memo, Shard, Spread};
use crate::pg::{AttrNumber, Expr, Family, Function, HashKey, Oid, Rel, Shape, Table, catalog};

/// The longest name that a table can have, in bytes.
const LONGEST_NAME: usize = 63;

pub struct HashRanges {
    rel: Rel,
    column: [AttrNumber; 1],
    key: HashKey,
    /// In ascending order. A shard's number is its place here.
    ranges: Vec<RangeInclusive<i32>>,
    /// For each operator met so far, its hash function if it is an equality.
    hashers: Vec<(Oid, Option<Function>)>,
}

/// The column that a distributed table is hashed by.
pub fn distribution_key(table: Oid) -> Result<(AttrNumber, HashKey), Reason> {
    match citus::spread_of(table).ok_or(Reason::NoShardMetadata)? {
        Spread::Hash(column) => {
            Ok((column, HashKey::of(table, column).ok_or(Reason::HashNotPortable)?))
        }
        Spread::Reference => Err(Reason::ReferenceTable),
        Spread::SingleShard => Err(Reason::SingleShard),
        Spread::Other => Err(Reason::NoBounds),
    }
}

/// The shard that a table on this node is, if it is one.
fn recognise(table: Oid) -> Option<Shard> {
    let (schema, name) = Table::name_of(table)?;
    let digits = name.rsplit(|&byte| byte == b'_').next()?;
    let shard = Shard::with_id(str::from_utf8(digits).ok()?.parse().ok()?)?;
    let (its_schema, mut its_name) = Table::name_of(shard.table)?;
    its_name.extend(format!("_{}", shard.id).bytes());
    // How a long name is shortened is Citus's own affair.
    let is_named = match its_name.len() {
        ..=LONGEST_NAME => (its_schema, its_name) == (schema, name),
        _ => citus::is_named_as_shard(table),
    };
    (is_named && shard.is_placed_here()).then_some(shard)
}

impl HashRanges {
    /// For the scan of one shard, which has the number 0.
    pub fn of_shard(rel: Rel) -> Result<Self, Reason> {
        thread_local!(static SHARDS: Memo<Option<Shard>> = Memo::new());
        let shard = SHARDS
            .with(|memo| memo.get(rel.table(), || recognise(rel.table())))
            .ok_or(Reason::NoShardMetadata)?;
        let (column, key) = distribution_key(shard.table)?;
        // A shard that was made after a column was dropped numbers its columns differently.
        let column = Table::same_column(shard.table, column, rel.table())
            .filter(|&column| HashKey::of(rel.table(), column) == Some(key));
        // Citus puts no rows in tables that inherit from a shard, so it vouches for none.
        let range = shard.hashes.filter(|_| rel.family() != Some(Family::Inheritance));
        let (column, range) = column.zip(range).ok_or(Reason::NoBounds)?;
        // Citus announces any edit of `pg_dist_shard` as a change to the distributed table.
        rel.depend_on(shard.table);
        Ok(Self { rel, column: [column], key, ranges: vec![range], hashers: Vec::new() })
    }

    /// For a distributed table: all its shards, wherever they are, and the number Citus gives each.
    pub fn of_table(rel: Rel) -> (Result<Self, Reason>, Vec<i64>) {
        let mut shards = Shard::all_of(rel.table());
        shards.sort_by_key(|shard| shard.hashes.as_ref().map(|range| *range.start()));
        let ids = shards.iter().map(|shard| shard.id).collect();
        let ranges = distribution_key(rel.table()).and_then(|(column, key)| {
            let ranges = shards.into_iter().map(|shard| shard.hashes).collect::<Option<_>>();
            let ranges = ranges.ok_or(Reason::NoBounds)?;
            Ok(Self { rel, column: [column], key, ranges, hashers: Vec::new() })
        });
        (ranges, ids)
    }

    fn is_key(&self, operand: Expr) -> bool {
        operand.column_of(self.rel.index()) == Some(self.column[0])
    }

    fn hasher(&mut self, operator: Oid, collation: Oid) -> Option<Function> {
        (collation == self.key.collation).then_some(())?;
        if let Some(known) = self.hashers.iter().find(|known| known.0 == operator) {
            return known.1;
        }
        let hasher = self.key.hasher(operator);
        self.hashers.push((operator, hasher));
        hasher
    }

    /// The reach of `key = value`, or `None` for any other comparison.
    #[inline]
    fn look_up(&mut self, term: &Comparison) -> Option<Reach> {
        self.is_key(term.operand).then_some(())?;
        let hasher = self.hasher(term.operator, term.collation)?;
        let hash = self.key.hash(hasher, term.value);
        let first = self.ranges.partition_point(|range| *range.end() < hash);
        Some(match self.ranges.get(first) {
            Some(range) if range.contains(&hash) => Reach::Only(smallvec![first as ShardId]),
            _ => Reach::NOWHERE,
        })
    }

    /// Why a term rules out no shard.
    fn why_all(&mut self, term: &Term) -> Reason {
        if !mentions(term.subject(), self.rel, &self.column) {
            return Reason::NoKeyCondition;
        }
        let clause = term.to_expr();
        let tests_key = clause.children().into_iter().any(|operand| self.is_key(operand));
        match clause.shape() {
            _ if !tests_key => Reason::KeyInExpression,
            Shape::Operator(call) | Shape::Any(call) => {
                let family = BtreeFamily::default_for(catalog::operator(call.operator).left_type);
                match family.and_then(|family| family.test(call.operator)) {
                    Some(test) if test != Test::Equal => Reason::RangeOnHashKey,
                    _ if self.hasher(call.operator, call.collation).is_some() => {
                        Reason::ValueNotConstant
                    }
                    _ => Reason::OperatorMismatch,
                }
            }
            Shape::Inert | Shape::All(_) => Reason::SpansAllShards,
            _ => Reason::KeyInExpression,
        }
    }
}

impl Kind for HashRanges {
    fn columns(&self) -> &[AttrNumber] {
        &self.column
    }

    fn is_quick(&self) -> bool {
        true
    }

    /// Only strict comparisons count, so the answer also holds where an outer join fills in NULLs.
    fn narrow(&mut self, terms: &[Term], candidates: Reach) -> Reach {
        if let [Term::Comparison(element)] = terms
            && let Some(reach) = self.look_up(element)
        {
            return candidates.and(reach);
        }
        let found = terms.iter().filter_map(Term::comparison).filter_map(|term| self.look_up(term));
        let reach = found.reduce(Reach::and).unwrap_or_else(|| {
            let reasons = terms.iter().map(|term| self.why_all(term));
            Reach::All(reasons.max().unwrap_or(Reason::NoKeyCondition))
        });
        candidates.and(reach)
    }
}
