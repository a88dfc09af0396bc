//! An index of the intervals and value lists that shards hold of one expression.
//!
//! The values that the shards mention are sorted once. From then on a value is its *rank*: odd if
//! it is one of them, even if it falls between two. An arm costs a binary search for each of its
//! comparisons, and a walk of an interval tree.

use std::cell::RefCell;
use std::cmp::Ordering;
use std::ops::Range;

use iset::IntervalMap;
use itertools::Itertools;

use super::{Comparison, Reach, Reason, ShardId, Term};
use crate::pg::catalog::{self, BtreeFamily, Test};
use crate::pg::{Expr, Function, Oid, Value, check_for_interrupts, check_stack_depth};

/// A value, with the type that the operator family knows it by.
type Point = (Value, Oid);

/// The values, other than NULL, that a shard can hold.
pub enum Extent {
    Test(Test, Point),
    /// An intersection. Of nothing, it is every value.
    All(Vec<Extent>),
    /// A union. Of nothing, it is no value.
    Any(Vec<Extent>),
}

impl Extent {
    pub const UNLIMITED: Extent = Extent::All(Vec::new());

    fn collect_points(&self, points: &mut Vec<Point>) {
        match self {
            Extent::Test(_, point) => points.push(*point),
            Extent::All(parts) | Extent::Any(parts) => {
                check_stack_depth();
                parts.iter().for_each(|part| part.collect_points(points));
            }
        }
    }
}

const EVERY_RANK: Range<u32> = 0..u32::MAX;

/// The ranks that can pass `test` against a value of this rank.
fn passing(test: Test, rank: u32) -> Range<u32> {
    let exact = rank % 2;
    match test {
        Test::Less => 0..rank + 1 - exact,
        Test::AtMost => 0..rank + 1,
        Test::Equal => rank..rank + 1,
        Test::AtLeast => rank..u32::MAX,
        Test::Greater => rank + exact..u32::MAX,
    }
}

fn overlap(one: &Range<u32>, other: &Range<u32>) -> Range<u32> {
    one.start.max(other.start)..one.end.min(other.end)
}

/// The members of a sorted set of ranges that meet `range`.
fn meeting<'a>(set: &'a [Range<u32>], range: &Range<u32>) -> &'a [Range<u32>] {
    let rest = &set[set.partition_point(|member| member.end <= range.start)..];
    &rest[..rest.partition_point(|member| member.start < range.end)]
}

type Types = (Oid, Oid);

/// An operator family's order, across its types.
struct Order {
    family: BtreeFamily,
    collation: Oid,
    functions: RefCell<Vec<(Types, Option<Function>)>>,
}

impl Order {
    fn function(&self, types: Types) -> Option<Function> {
        let mut functions = self.functions.borrow_mut();
        if let Some(known) = functions.iter().find(|known| known.0 == types) {
            return known.1;
        }
        let function = self.family.comparison(types.0, types.1).map(Function::new);
        functions.push((types, function));
        function
    }

    fn compare(&self, one: Point, other: Point) -> Ordering {
        check_for_interrupts();
        let function = self.function((one.1, other.1)).expect("the types were checked");
        function.compare(self.collation, one.0, other.0)
    }
}

pub struct Axis {
    operand: Expr,
    order: Order,
    points: Vec<Point>,
    types: Vec<Oid>,
    /// For each shard, its ranks as sorted ranges that do not touch.
    held: Vec<Vec<Range<u32>>>,
    holders: IntervalMap<u32, ShardId>,
}

impl Axis {
    /// Indexes the extent of each shard. `None` if the family cannot compare all their values.
    pub fn new(
        operand: Expr,
        family: BtreeFamily,
        collation: Oid,
        extents: Vec<Extent>,
    ) -> Option<Axis> {
        let order = Order { family, collation, functions: RefCell::default() };
        let mut points = Vec::new();
        extents.iter().for_each(|extent| extent.collect_points(&mut points));
        let types: Vec<Oid> = points.iter().map(|point| point.1).unique().collect();
        for types in types.iter().copied().cartesian_product(types.iter().copied()) {
            order.function(types)?;
        }
        points.sort_by(|&one, &other| order.compare(one, other));
        points.dedup_by(|one, other| order.compare(*one, *other).is_eq());

        let mut axis =
            Axis { operand, order, points, types, held: Vec::new(), holders: IntervalMap::new() };
        for (shard, extent) in (0..).zip(&extents) {
            let ranks = axis.ranks(extent);
            ranks.iter().for_each(|range| axis.holders.force_insert(range.clone(), shard));
            axis.held.push(ranks);
        }
        Some(axis)
    }

    fn rank(&self, point: Point) -> u32 {
        match self.points.binary_search_by(|&known| self.order.compare(known, point)) {
            Ok(at) => 2 * at as u32 + 1,
            Err(at) => 2 * at as u32,
        }
    }

    fn ranks(&self, extent: &Extent) -> Vec<Range<u32>> {
        match extent {
            Extent::Test(test, point) => Vec::from([passing(*test, self.rank(*point))]),
            Extent::All(parts) => parts.iter().fold(Vec::from([EVERY_RANK]), |common, part| {
                let part = self.ranks(part);
                common
                    .iter()
                    .flat_map(|one| meeting(&part, one).iter().map(|other| overlap(one, other)))
                    .collect()
            }),
            Extent::Any(parts) => parts
                .iter()
                .flat_map(|part| self.ranks(part))
                .sorted_by_key(|range| range.start)
                .coalesce(|one, next| match next.start <= one.end {
                    true => Ok(one.start..one.end.max(next.end)),
                    false => Err((one, next)),
                })
                .collect(),
        }
    }

    /// What `term` tests, if it compares this axis's expression in this axis's order.
    pub fn test_of(&self, term: &Comparison) -> Option<(Test, Point)> {
        let same_collation =
            self.order.collation == Oid::INVALID || self.order.collation == term.collation;
        if !(same_collation && self.operand.equals(term.operand.unlabelled())) {
            return None;
        }
        let value_type = catalog::operator(term.operator).right_type;
        let comparable =
            self.types.iter().all(|&known| self.order.function((known, value_type)).is_some());
        Some((
            self.order.family.test(term.operator).filter(|_| comparable)?,
            (term.value, value_type),
        ))
    }

    /// The shards among `candidates` that hold a value which passes the terms on this axis.
    pub fn narrow(&self, terms: &[Term], candidates: Reach) -> Reach {
        let tests = terms.iter().filter_map(|term| self.test_of(term.comparison()?));
        let ranges = tests.map(|(test, point)| passing(test, self.rank(point)));
        let Some(wanted) = ranges.reduce(|one, other| overlap(&one, &other)) else {
            return candidates;
        };
        match candidates {
            _ if wanted.is_empty() => Reach::NOWHERE,
            Reach::All(reason) => match self.holders.values(wanted).copied().collect() {
                Reach::Only(shards) if shards.len() == self.held.len() => {
                    Reach::All(reason.max(Reason::SpansAllShards))
                }
                fewer => fewer,
            },
            Reach::Only(mut shards) => {
                shards.retain(|shard| !meeting(&self.held[*shard as usize], &wanted).is_empty());
                Reach::Only(shards)
            }
        }
    }
}
