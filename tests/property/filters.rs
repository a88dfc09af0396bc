//! Random filters, as trees that name no particular layout.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;

use crate::values::{ABSENT, COLUMNS, Cast, Column, Value, cast, value};

/// What a test is about.
#[derive(Clone, Copy, Debug)]
pub struct Operand {
    pub slot: Slot,
    /// Take it from the other side of the join, if there is one.
    pub joined: bool,
    pub cast: Cast,
}

#[derive(Clone, Copy, Debug)]
pub enum Slot {
    /// One of the layout's two keys.
    Key(usize),
    Other(Column),
}

/// How a single constant is written.
#[derive(Clone, Copy, Debug)]
pub enum Spelling {
    Plain,
    OnTheLeft,
    StableCall,
    Subquery,
    /// For text: under a collation that ignores case.
    Caseless,
}

#[derive(Clone, Copy, Debug)]
pub enum ListStyle {
    In,
    NotIn,
    /// `ARRAY[a, b]` after this operator and quantifier.
    Constructor(&'static str),
    /// One array value after this operator and quantifier.
    Array(&'static str),
    TwoDimensions,
    NullArray,
    StableArray,
    SubqueryArray,
    /// `ARRAY[(SELECT a), (SELECT b)]`
    Subqueries,
    InUnnest,
    /// `= ANY` of one array, or the column is NULL and so is an element.
    NullSafe,
}

#[derive(Clone, Copy, Debug)]
pub enum BatchStyle {
    Or,
    TupleIn,
    /// An OR in which every other arm has its terms the other way round.
    Alternating,
}

/// A term that raises an error on some rows, and the term that keeps those rows from it.
#[derive(Clone, Copy, Debug)]
pub struct Hazard {
    pub guard: &'static str,
    pub risk: &'static str,
}

const HAZARDS: [Hazard; 3] = [
    Hazard { guard: "digits(a.s)", risk: "a.s::int > 5" },
    Hazard { guard: "a.v <> 0", risk: "10 / a.v > 2" },
    Hazard { guard: "a.k + a.v + a.id * 0 <> a.v + 3", risk: "a.v / (a.k - 3) = 0" },
];

#[derive(Clone, Debug)]
pub enum Filter {
    Compare(Operand, &'static str, Value, Spelling),
    Between(Operand, Value, Value),
    /// `IS NULL` and its like.
    Is(Operand, &'static str),
    List(Operand, ListStyle, Vec<Value>),
    /// Many arms of one shape. Each row gives the operands their values.
    Batch(Vec<Operand>, BatchStyle, Vec<[Value; 3]>),
    RowCompare([Operand; 2], &'static str, [Value; 2]),
    Verbatim(&'static str),
    Not(Box<Filter>),
    And(Vec<Filter>),
    Or(Vec<Filter>),
}

fn operand_in(slot: impl Strategy<Value = Slot>) -> impl Strategy<Value = Operand> {
    (slot, prop::bool::weighted(0.3), cast()).prop_map(|(slot, joined, cast)| Operand {
        slot,
        joined,
        cast,
    })
}

fn key(index: usize) -> impl Strategy<Value = Operand> {
    operand_in(Just(Slot::Key(index)))
}

fn operand() -> impl Strategy<Value = Operand> {
    operand_in(prop_oneof![
        5 => Just(Slot::Key(0)),
        3 => Just(Slot::Key(1)),
        2 => select(&COLUMNS[..]).prop_map(Slot::Other),
    ])
}

fn equality(operand: impl Strategy<Value = Operand>) -> impl Strategy<Value = Filter> {
    (operand, value()).prop_map(|(o, value)| Filter::Compare(o, "=", value, Spelling::Plain))
}

fn comparison() -> impl Strategy<Value = Filter> {
    use Spelling::*;
    let operators = &["=", "=", "<", "<=", ">", ">=", "<>", "IS NOT DISTINCT FROM"][..];
    let spellings = &[Plain, Plain, Plain, OnTheLeft, StableCall, Subquery, Caseless][..];
    (operand(), select(operators), value(), select(spellings))
        .prop_map(|(operand, op, value, spelling)| Filter::Compare(operand, op, value, spelling))
}

/// Lengths on both sides of where the server hashes a list (9) and stops proving things (100).
fn sized<T: Strategy + Clone + 'static>(item: T, least: usize) -> BoxedStrategy<Vec<T::Value>> {
    prop_oneof![
        6 => vec(item.clone(), least..6),
        3 => vec(item.clone(), least..40),
        1 => vec(item, least..200),
    ]
    .boxed()
}

fn list() -> impl Strategy<Value = Filter> {
    use ListStyle::*;
    let quantifier = || select(&["<> ALL", "= ALL", "< ANY", ">= ANY", "> ALL", "<> ANY"][..]);
    let rare = &[NotIn, TwoDimensions, NullArray, StableArray, Subqueries, InUnnest, NullSafe][..];
    let style = prop_oneof![
        8 => select(&[In, Array("= ANY"), Constructor("= ANY"), SubqueryArray][..]),
        4 => select(rare),
        1 => quantifier().prop_map(Array),
        1 => quantifier().prop_map(Constructor),
    ];
    (operand(), style, sized(value(), 0))
        .prop_map(|(operand, style, values)| Filter::List(operand, style, values))
}

pub fn pairs() -> impl Strategy<Value = Vec<[Value; 3]>> {
    sized([value(), value(), value()], 1)
}

fn batch() -> impl Strategy<Value = Filter> {
    let operands = prop_oneof![
        6 => (key(0), key(1)).prop_map(|(a, b)| vec![a, b]),
        2 => (key(1), key(0)).prop_map(|(a, b)| vec![a, b]),
        1 => (key(0), key(1), operand()).prop_map(|(a, b, c)| vec![a, b, c]),
        2 => vec(operand(), 1..=3),
    ];
    let style = select(&[BatchStyle::Or, BatchStyle::TupleIn, BatchStyle::Alternating][..]);
    (operands, style, pairs())
        .prop_map(|(operands, style, rows)| Filter::Batch(operands, style, rows))
}

fn term() -> BoxedStrategy<Filter> {
    let truth = &["IS NULL", "IS NULL", "IS NOT NULL", "IS TRUE", "IS NOT TRUE", "IS NOT FALSE"];
    let verbatim = &[
        "a.b",
        "NOT a.b",
        "a.b IS UNKNOWN",
        "a.k = a.v",
        "a.id % 2 = 0",
        "a.s LIKE '1%'",
        "true",
        "false",
        "NULL",
        "stable(1) = 1",
        "EXISTS (SELECT FROM other o WHERE o.id = a.k AND o.v > 2)",
    ];
    let row_operators = select(&["<", ">=", "=", "<>"][..]);
    prop_oneof![
        6 => equality(operand()),
        5 => comparison(),
        4 => list(),
        1 => (operand(), value(), value()).prop_map(|(o, low, high)| Filter::Between(o, low, high)),
        2 => (operand(), select(&truth[..])).prop_map(|(o, test)| Filter::Is(o, test)),
        1 => (key(0), key(1), row_operators, [value(), value()])
            .prop_map(|(a, b, op, values)| Filter::RowCompare([a, b], op, values)),
        1 => select(&verbatim[..]).prop_map(Filter::Verbatim),
    ]
    .boxed()
}

/// An arm as clients write them: a test of the key, and a little more.
fn arm() -> BoxedStrategy<Filter> {
    let on_key = prop_oneof![3 => equality(key(0)), 1 => term()];
    (on_key, vec(term(), 0..3))
        .prop_map(|(on_key, rest)| Filter::And([vec![on_key], rest].concat()))
        .boxed()
}

/// Filters that raise no error when they are evaluated as written, but may when reordered.
fn guarded() -> impl Strategy<Value = Filter> {
    use Filter::{And, Compare, Or, Verbatim};
    let others = prop_oneof![batch(), vec(arm(), 1..4).prop_map(Or)];
    (0..5, select(&HAZARDS[..]), equality(key(0)), others).prop_map(
        |(shape, hazard, key, others)| {
            let (guard, risk) = (Verbatim(hazard.guard), Verbatim(hazard.risk));
            match shape {
                0 => Or(vec![And(vec![key, guard, risk]), others]),
                1 => Or(vec![others, And(vec![guard, risk, key])]),
                2 => And(vec![guard, Or(vec![And(vec![key, risk]), others])]),
                3 => Or(vec![Filter::Not(guard.into()), And(vec![key, risk]), others]),
                _ => {
                    let k =
                        Operand { slot: Slot::Other(COLUMNS[0]), joined: false, cast: Cast::Same };
                    let never = Compare(k, "=", Value::Plain(ABSENT), Spelling::Plain);
                    let raises = Verbatim("current_setting('no.such_setting') = 'x'");
                    Or(vec![And(vec![Verbatim("a.k IS NOT NULL"), never, raises]), others])
                }
            }
        },
    )
}

pub fn filter() -> impl Strategy<Value = Filter> {
    let leaf = prop_oneof![4 => term(), 4 => arm(), 1 => batch()];
    let tree = leaf.prop_recursive(3, 16, 3, |inner| {
        prop_oneof![
            5 => vec(inner.clone(), 1..5).prop_map(Filter::Or),
            3 => vec(inner.clone(), 1..3).prop_map(Filter::And),
            1 => inner.prop_map(|filter| Filter::Not(filter.into())),
        ]
    });
    let conjunct = prop_oneof![
        3 => list(),
        5 => batch(),
        5 => vec(arm(), 1..8).prop_map(Filter::Or),
        4 => tree,
        3 => guarded(),
    ]
    .boxed();
    prop_oneof![2 => conjunct.clone(), 1 => vec(conjunct, 1..3).prop_map(Filter::And)]
}
