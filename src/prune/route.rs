//! Routing the arms of a clause to shards, and putting one shard's clause together again.
//!
//! Only AND, OR and `operator ANY (constant)` are taken apart. In them, an arm that is never TRUE
//! can be left out without changing where the clause is TRUE, even though FALSE then stands for
//! NULL. Under NOT, or as the argument of a function, that difference would show.

use itertools::Itertools;

use super::cache::{Cache, TableId};
use crate::pg::{Call, Expr, Shape, Value, check_for_interrupts};
use crate::shards::{Comparison, Reach, Reason, ShardId, Shards, Term};

/// Every arm is looked up together with its context, which must therefore stay short.
const MOST_CONTEXT: usize = 32;

/// A clause whose arms know their shards.
pub struct Routed {
    pub clause: Expr,
    pub reach: Reach,
    parts: Parts,
}

enum Parts {
    /// It is kept or dropped as one.
    None,
    And(Vec<Routed>),
    Or(Box<(Vec<Routed>, Directory)>),
    List(Box<(Call, Vec<Option<Value>>, Directory)>),
}

/// Which arms, by position, reach which shard.
#[derive(Default)]
struct Directory {
    everywhere: Vec<u32>,
    /// Why the first of those does.
    reason: Option<Reason>,
    /// Sorted once all arms are in.
    by_shard: Vec<(ShardId, u32)>,
}

impl Directory {
    fn add(&mut self, arm: usize, reach: &Reach) {
        check_for_interrupts();
        match reach {
            Reach::All(reason) => {
                self.everywhere.push(arm as u32);
                self.reason.get_or_insert(*reason);
            }
            Reach::Only(shards) => {
                self.by_shard.extend(shards.iter().map(|&shard| (shard, arm as u32)))
            }
        }
    }

    /// Returns the reach of the OR of all arms.
    fn close(&mut self) -> Reach {
        radsort::sort_by_key(&mut self.by_shard, |entry| entry.0);
        match self.reason {
            Some(reason) => Reach::All(reason),
            None => Reach::Only(self.by_shard.iter().map(|entry| entry.0).dedup().collect()),
        }
    }

    /// In their written order.
    fn arms_on(&self, shard: ShardId) -> impl Iterator<Item = usize> {
        let rest = &self.by_shard[self.by_shard.partition_point(|entry| entry.0 < shard)..];
        let own = &rest[..rest.partition_point(|entry| entry.0 == shard)];
        own.iter()
            .map(|entry| entry.1)
            .merge(self.everywhere.iter().copied())
            .map(|arm| arm as usize)
    }
}

pub struct Router<'a> {
    shards: &'a mut Shards,
    cache: &'a mut Cache,
    table: TableId,
    /// Terms that are ANDed with the arms being routed. On a key of several columns they can
    /// supply the rest of it: the planner turns `(a=1 AND b=1) OR (a=1 AND b=2)` into
    /// `a=1 AND (b=1 OR b=2)`.
    context: Vec<Term>,
    use_context: bool,
}

impl<'a> Router<'a> {
    pub fn new(shards: &'a mut Shards, cache: &'a mut Cache) -> Self {
        Router {
            table: cache.table_id(shards),
            shards,
            cache,
            context: Vec::new(),
            use_context: false,
        }
    }

    /// Routes with the help of the other conjuncts of the filter. That drops arms which can be TRUE
    /// on rows that the filter rejects, so no later arm may rely on them to keep it from raising.
    pub fn beside(mut self, conjuncts: impl Iterator<Item = Expr>) -> Self {
        self.use_context = self.shards.need_context();
        self.extend_context(conjuncts);
        self
    }

    fn extend_context(&mut self, terms: impl Iterator<Item = Expr>) {
        if self.use_context {
            let on_key = terms.filter(|&term| !has_arms(term) && self.shards.concern(term));
            let room = MOST_CONTEXT.saturating_sub(self.context.len());
            self.context.extend(on_key.take(room).map(Term::of));
        }
    }

    pub fn route(&mut self, clause: Expr) -> Routed {
        match clause.shape() {
            _ if !self.splits(clause) => self.route_terms(clause),
            Shape::Any(call) => self.route_list(clause, call),
            _ => self.route_or(clause),
        }
    }

    /// Where the AND of `terms` can be TRUE.
    pub fn reach(&mut self, terms: impl Iterator<Item = Term>) -> Reach {
        let given = self.context.len();
        self.context.extend(terms);
        let reach = self.cache.reach(self.table, self.shards, &self.context);
        self.context.truncate(given);
        reach
    }

    fn splits(&self, clause: Expr) -> bool {
        has_arms(clause) && self.shards.concern(clause)
    }

    fn route_terms(&mut self, clause: Expr) -> Routed {
        let terms = clause.terms();
        if !terms.clone().any(|term| self.splits(term)) {
            return Routed::whole(clause, self.reach(terms.map(Term::of)));
        }
        let simple = terms.clone().filter(|&term| !self.splits(term)).collect_vec();
        let mut reach = self.reach(simple.iter().copied().map(Term::of));

        let given = self.context.len();
        self.extend_context(simple.into_iter());
        let parts = terms.map(|term| match self.splits(term) {
            true => self.route(term),
            false => Routed::whole(term, Reach::All(Reason::NoKeyCondition)),
        });
        let parts = parts.collect_vec();
        self.context.truncate(given);

        for part in &parts {
            reach = reach.and(part.reach.clone());
        }
        let divisible = parts.iter().any(Routed::is_divisible);
        Routed { clause, reach, parts: if divisible { Parts::And(parts) } else { Parts::None } }
    }

    fn route_or(&mut self, clause: Expr) -> Routed {
        let arms = clause.children();
        self.cache.expect(self.shards, arms.len());
        let mut directory = Directory::default();
        let arms = arms.into_iter().enumerate().map(|(position, arm)| {
            let routed = self.route(arm);
            directory.add(position, &routed.reach);
            routed
        });
        let arms = arms.collect_vec();
        let reach = directory.close();
        let divisible = arms.iter().any(Routed::prunes);
        Routed {
            clause,
            reach,
            parts: if divisible { Parts::Or(Box::new((arms, directory))) } else { Parts::None },
        }
    }

    fn route_list(&mut self, clause: Expr, call: Call) -> Routed {
        let Some(elements) = Comparison::of_list(clause) else {
            return Routed::whole(clause, self.reach([Term::Other(clause)].into_iter()));
        };
        self.cache.expect(self.shards, elements.len());
        let mut directory = Directory::default();
        let values = elements.enumerate().map(|(position, element)| {
            let element = element?;
            directory.add(position, &self.reach([Term::Comparison(element)].into_iter()));
            Some(element.value)
        });
        let values = values.collect_vec();
        let reach = directory.close();
        let divisible = directory.everywhere.is_empty()
            || directory.everywhere.len() < values.iter().flatten().count();
        let parts =
            if divisible { Parts::List(Box::new((call, values, directory))) } else { Parts::None };
        Routed { clause, reach, parts }
    }
}

pub fn has_arms(clause: Expr) -> bool {
    matches!(clause.shape(), Shape::Or(_) | Shape::Any(_))
}

impl Routed {
    fn whole(clause: Expr, reach: Reach) -> Routed {
        Routed { clause, reach, parts: Parts::None }
    }

    fn is_divisible(&self) -> bool {
        !matches!(self.parts, Parts::None)
    }

    /// Whether some shard can do with less than the whole clause.
    pub fn prunes(&self) -> bool {
        self.is_divisible() || matches!(self.reach, Reach::Only(_))
    }

    /// The number of top-level arms.
    pub fn arms(&self) -> usize {
        match &self.parts {
            Parts::Or(or) => or.0.len(),
            Parts::List(list) => list.1.len(),
            _ => 1,
        }
    }

    /// The positions of the top-level arms that reach a shard.
    pub fn arms_on(&self, shard: ShardId) -> Vec<usize> {
        match &self.parts {
            Parts::Or(or) => or.1.arms_on(shard).collect(),
            Parts::List(list) => list.2.arms_on(shard).collect(),
            _ => Vec::from_iter(self.reach.contains(shard).then_some(0)),
        }
    }

    /// What is left of the clause on a shard: the very same node if that is all of it, and `None`
    /// if it cannot be TRUE there.
    pub fn on(&self, shard: ShardId) -> Option<Expr> {
        if !self.reach.contains(shard) {
            return None;
        }
        match &self.parts {
            Parts::None => Some(self.clause),
            Parts::And(terms) => {
                let kept: Vec<Expr> =
                    terms.iter().map(|term| term.on(shard)).collect::<Option<_>>()?;
                Some(if is_all(&kept, terms) {
                    self.clause
                } else {
                    Expr::and(kept.into_iter().flat_map(Expr::terms))
                })
            }
            Parts::Or(or) => {
                check_for_interrupts();
                let (arms, directory) = &**or;
                let kept =
                    directory.arms_on(shard).filter_map(|arm| arms[arm].on(shard)).collect_vec();
                (!kept.is_empty())
                    .then(|| if is_all(&kept, arms) { self.clause } else { Expr::or(kept) })
            }
            Parts::List(list) => {
                let (call, values, directory) = &**list;
                let kept =
                    directory.arms_on(shard).filter_map(|element| values[element]).collect_vec();
                match kept[..] {
                    _ if kept.len() == values.len() => Some(self.clause),
                    [] => None,
                    [value] => Some(Comparison::with(*call, value).to_expr()),
                    [first, ..] => Some(
                        Value::array(first.data_type(), kept.into_iter())
                            .map_or(self.clause, |array| {
                                Call { right: Expr::constant(array), ..*call }.to_any()
                            }),
                    ),
                }
            }
        }
    }
}

fn is_all(kept: &[Expr], parts: &[Routed]) -> bool {
    kept.iter().copied().eq(parts.iter().map(|part| part.clause))
}
