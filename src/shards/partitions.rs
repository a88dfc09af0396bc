//! Declarative partitions, known by their bounds.
//!
//! An arm that fixes the whole key is looked up in the bounds. Any other is put to the server's own
//! pruning, as if it were the whole filter.
//!
//! Two answers of the server's are not believed, because released versions get them wrong for some
//! clauses: that an arm cannot reach a range DEFAULT partition, and where a value hashes to under a
//! nondeterministic collation. In a whole OR another arm usually hides the mistake; arm by arm it
//! would lose rows. So an arm leaves those partitions only on our own proof.

use once_cell::unsync::OnceCell;
use smallvec::SmallVec;

use super::intervals::{Axis, Extent};
use super::{Comparison, Kind, Reach, Reason, ShardId, Term, mentions};
use crate::pg::catalog::{self, BtreeFamily, Test};
use crate::pg::{AttrNumber, Bounds, Call, Expr, Locator, Oid, PartitionKey, Rel, Shape, Strategy};

pub struct Partitions {
    rel: Rel,
    bounds: Bounds,
    keys: Vec<PartitionKey>,
    columns: Vec<AttrNumber>,
    /// For each key column and operator met so far, its locating function if it is an equality.
    equalities: Vec<(usize, Oid, Option<Oid>)>,
    /// A locator for each combination of such functions.
    locators: Vec<(SmallVec<[Oid; 4]>, Locator)>,
    /// The values of the first key column that a range DEFAULT partition can hold.
    gaps: OnceCell<Option<Axis>>,
}

/// An operator that is applied to a column of the key.
struct KeyTest {
    key: PartitionKey,
    operator: Oid,
    collation: Oid,
    /// The other operand, unless it is a constant.
    other: Option<Expr>,
}

impl Partitions {
    pub fn new(rel: Rel, bounds: Bounds) -> Self {
        let keys = rel.partition_keys(bounds);
        let columns = keys.iter().flat_map(|key| key.expr.columns()).collect();
        Self {
            rel,
            bounds,
            keys,
            columns,
            equalities: Vec::new(),
            locators: Vec::new(),
            gaps: OnceCell::new(),
        }
    }

    fn locating_function(&mut self, column: usize, operator: Oid) -> Option<Oid> {
        if let Some(known) =
            self.equalities.iter().find(|known| (known.0, known.1) == (column, operator))
        {
            return known.2;
        }
        let function = self.keys[column].locating_function(operator);
        self.equalities.push((column, operator, function));
        function
    }

    /// The reach of terms that fix every key column, or `None` if they do not.
    fn look_up(&mut self, terms: &[Term]) -> Option<Reach> {
        let mut functions = SmallVec::<[Oid; 4]>::new();
        let mut values = SmallVec::<[_; 4]>::new();
        for column in 0..self.keys.len() {
            let (function, value) = comparisons_on(self.keys[column], terms).find_map(|term| {
                Some((self.locating_function(column, term.operator)?, term.value))
            })?;
            functions.push(function);
            values.push(value);
        }
        let at =
            self.locators.iter().position(|(known, _)| *known == functions).unwrap_or_else(|| {
                let columns = functions
                    .iter()
                    .zip(&self.keys)
                    .map(|(&function, key)| (function, key.collation));
                self.locators.push((functions.clone(), Locator::new(self.bounds, columns)));
                self.locators.len() - 1
            });
        Some(Reach::Only(self.locators[at].1.locate(values.into_iter()).into_iter().collect()))
    }

    fn ask_server(&mut self, terms: &[Term]) -> Reach {
        let on_key: Vec<Term> = terms
            .iter()
            .copied()
            .filter(|term| mentions(term.subject(), self.rel, &self.columns))
            .collect();
        if on_key.is_empty() {
            return Reach::All(Reason::NoKeyCondition);
        }
        if self.keys.iter().any(|key| key.may_hash_wrongly()) {
            return Reach::All(Reason::OperatorMismatch);
        }
        // Comparisons that do not fix a hash key say nothing about it.
        let is_hashed = self.bounds.strategy() == Strategy::Hash;
        if is_hashed && on_key.iter().all(|term| term.comparison().is_some()) {
            return self.all_for(&on_key);
        }
        let mut kept = self.rel.prune_by(on_key.iter().map(|term| term.to_expr()));
        let doubtful = self.bounds.range_default().filter(|default| !kept.contains(default));
        kept.extend(doubtful.filter(|_| !self.misses_range_default(&on_key)));
        if kept.len() < self.bounds.tables().len() {
            return kept.into_iter().collect();
        }
        self.all_for(&on_key)
    }

    fn all_for(&self, on_key: &[Term]) -> Reach {
        let reasons = on_key.iter().map(|term| self.why_all(term, on_key));
        Reach::All(reasons.max().unwrap_or(Reason::NoKeyCondition))
    }

    /// Proof that no key column can be NULL, and that the first lies in no gap between partitions.
    fn misses_range_default(&self, terms: &[Term]) -> bool {
        self.keys.iter().all(|&key| comparisons_on(key, terms).next().is_some())
            && self.gaps.get_or_init(|| self.find_gaps()).as_ref().is_some_and(|gaps| {
                gaps.narrow(terms, Reach::All(Reason::SpansAllShards)) == Reach::NOWHERE
            })
    }

    fn find_gaps(&self) -> Option<Axis> {
        let key = self.keys[0];
        // Where later columns can decide, a gap may hold rows with its upper limit in the first.
        let below = if self.keys.len() == 1 { Test::Less } else { Test::AtMost };
        let gaps = self.bounds.range_gaps(key).into_iter().map(|(from, to)| {
            let limits = [(Test::AtLeast, from), (below, to)].into_iter();
            Extent::All(
                limits
                    .filter_map(|(test, value)| Some(Extent::Test(test, (value?, key.input_type))))
                    .collect(),
            )
        });
        Axis::new(key.expr, key.btree_family()?, key.collation, vec![Extent::Any(gaps.collect())])
    }

    fn key_for(&self, operand: Expr) -> Option<PartitionKey> {
        self.keys.iter().copied().find(|key| key.expr.equals(operand.unlabelled()))
    }

    /// Why a term that mentions the key rules out no partition.
    fn why_all(&self, term: &Term, all_terms: &[Term]) -> Reason {
        let test = match (term, term.subject().shape()) {
            (Term::Comparison(term), _) => self.key_for(term.operand).map(|key| KeyTest {
                key,
                operator: term.operator,
                collation: term.collation,
                other: None,
            }),
            (_, Shape::Operator(call) | Shape::Any(call) | Shape::All(call)) => {
                let Call { operator, collation, left, right } = call;
                [(left, right), (right, left)].into_iter().find_map(|(operand, other)| {
                    let other = Some(other).filter(|it| !matches!(it.shape(), Shape::Constant(_)));
                    Some(KeyTest { key: self.key_for(operand)?, operator, collation, other })
                })
            }
            _ => return self.why_not_an_operator(term.subject()),
        };
        test.map_or(Reason::KeyInExpression, |test| self.why_test_fails(test, all_terms))
    }

    fn why_not_an_operator(&self, term: Expr) -> Reason {
        let has_key = |node: &Expr| node.children().iter().any(|&it| self.key_for(it).is_some());
        let is_test_of_key = |test: &Expr| test.data_type() == term.data_type() && has_key(test);
        let tests_key = has_key(&term) || self.key_for(term).is_some();
        match term.shape() {
            Shape::Function(_) => Reason::KeyInExpression,
            Shape::Other if tests_key => Reason::OperatorMismatch,
            _ if tests_key => Reason::SpansAllShards,
            // `k IS NOT DISTINCT FROM 1`, `(k = 1) IS TRUE`
            Shape::Inert if term.children().iter().any(is_test_of_key) => Reason::OperatorMismatch,
            _ => Reason::KeyInExpression,
        }
    }

    fn why_test_fails(&self, test: KeyTest, all_terms: &[Term]) -> Reason {
        let KeyTest { key, operator, collation, other } = test;
        let facts = catalog::operator(operator);
        let family = key.btree_family().or(BtreeFamily::default_for(key.input_type));
        let test = family.and_then(|family| family.test(operator));
        // The server prunes a list by `<>`, which is no operator of the key's family.
        let is_negation = self.bounds.strategy() == Strategy::List
            && catalog::negator(operator).is_some_and(|it| key.locating_function(it).is_some());
        let hashed = self.bounds.strategy() == Strategy::Hash;
        let untested = |key: &PartitionKey| {
            !all_terms.iter().any(|term| mentions(term.subject(), self.rel, &key.expr.columns()))
        };
        if !key.accepts_collation(collation)
            || (test.is_none() && !is_negation && key.locating_function(operator).is_none())
        {
            Reason::OperatorMismatch
        } else if hashed && test.is_some_and(|test| test != Test::Equal) {
            Reason::RangeOnHashKey
        } else if other.is_some_and(Expr::has_columns) {
            Reason::ValueFromRow
        } else if untested(&self.keys[0]) || (hashed && self.keys.iter().any(untested)) {
            Reason::IncompleteKey
        } else if !facts.immutable || other.is_some() {
            Reason::ValueNotConstant
        } else if hashed && key.locating_function(operator).is_none() {
            Reason::OperatorMismatch
        } else {
            Reason::SpansAllShards
        }
    }
}

/// The partitions of `rel` that the server's pruning may wrongly rule out.
pub fn misjudged(rel: Rel) -> Vec<ShardId> {
    let Some(bounds) = rel.bounds() else { return Vec::new() };
    match rel.partition_keys(bounds).iter().any(|key| key.may_hash_wrongly()) {
        true => (0..bounds.tables().len() as ShardId).collect(),
        false => Vec::from_iter(bounds.range_default()),
    }
}

#[inline]
fn comparisons_on(key: PartitionKey, terms: &[Term]) -> impl Iterator<Item = &Comparison> {
    terms.iter().filter_map(Term::comparison).filter(move |term| {
        key.expr.equals(term.operand.unlabelled()) && key.accepts_collation(term.collation)
    })
}

impl Kind for Partitions {
    fn columns(&self) -> &[AttrNumber] {
        &self.columns
    }

    fn needs_context(&self) -> bool {
        self.keys.len() > 1
    }

    fn narrow(&mut self, terms: &[Term], candidates: Reach) -> Reach {
        candidates.and(self.look_up(terms).unwrap_or_else(|| self.ask_server(terms)))
    }
}
