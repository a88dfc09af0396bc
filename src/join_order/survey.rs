//! Describes one of the server's joins as a plain graph.

use std::collections::BTreeMap;

use hashbrown::HashMap;
use itertools::Itertools;

use super::search::{
    Condition, Graph, Input, Kind, Lookup, Prices, Set, SharedKey, Shortcut, Special,
};
use crate::pg::{self, EqualityClass, JoinClause, Planner, Rel, SpecialJoin, SpecialKind, Tables};

pub struct Survey<'a> {
    planner: Planner,
    inputs: &'a [Rel],
    /// The input that holds each range-table index.
    input_of: HashMap<u32, usize>,
    /// The tables of this query level that are in no input.
    outside: Vec<u32>,
}

impl<'a> Survey<'a> {
    pub fn new(planner: Planner, inputs: &'a [Rel]) -> Self {
        let input_of: HashMap<_, _> = (inputs.iter().enumerate())
            .flat_map(|(number, rel)| rel.tables().iter().map(move |table| (table, number)))
            .collect();
        let outside =
            planner.base_tables().iter().filter(|it| !input_of.contains_key(it)).collect();
        Self { planner, inputs, input_of, outside }
    }

    pub fn graph(&self) -> Graph {
        let pg::Prices { row, operator, .. } = pg::Prices::current();
        let keys: Vec<_> = (self.planner.equality_classes())
            .filter_map(|class| Some((class, self.shared_key(class)?)))
            .collect();
        Graph {
            inputs: self.inputs.iter().map(|&rel| self.input(rel)).collect(),
            conditions: self.conditions(&keys),
            keys: keys.into_iter().map(|(_, key)| key).collect(),
            specials: self.planner.special_joins().filter_map(|join| self.special(join)).collect(),
            prices: Prices { row, operator },
        }
    }

    pub fn shortcuts(&self) -> Vec<Shortcut> {
        let early_stop = self.planner.rows_wanted().map(|wanted| Shortcut::EarlyStop {
            wanted,
            leaders: self.inputs.iter().positions(|rel| rel.can_lead()).collect(),
            keeps_order: self.planner.wants_order(),
        });
        let share = |(input, rel): (usize, &Rel)| {
            Some((input, rel.rows_per_worker()? / rel.cheapest_access().rows))
        };
        let leaders = self.inputs.iter().enumerate().filter_map(share);
        let parallel = Shortcut::Parallel {
            setup_cost: pg::Prices::current().workers,
            leaders: leaders.filter(|leader| leader.1 < 1.0).collect(),
        };
        early_stop.into_iter().chain([parallel]).collect()
    }

    fn inside(&self, tables: Tables) -> Set {
        tables.iter().filter_map(|table| self.input_of.get(&table).copied()).collect()
    }

    /// `None` if some of the tables are no part of this join.
    fn set(&self, tables: Tables) -> Option<Set> {
        (!tables.iter().any(|table| self.outside.contains(&table))).then(|| self.inside(tables))
    }

    fn input(&self, rel: Rel) -> Input {
        let cheapest = rel.cheapest_access();
        let lookups = rel.accesses().filter_map(|access| {
            let needs = self.set(access.needs).filter(|needs| !needs.is_empty())?;
            Some(Lookup { needs, rows: access.rows, cost: access.cost })
        });
        Input {
            rows: cheapest.rows,
            size: rel.unfiltered_rows(),
            cost: cheapest.cost,
            needs: self.inside(rel.lateral_tables()),
            lookups: lookups.collect(),
        }
    }

    /// `None` for a class that its written clauses describe in full.
    fn shared_key(&self, class: EqualityClass) -> Option<SharedKey> {
        let columns = class.expressions();
        let columns = columns
            .filter_map(|(expr, tables)| Some((self.set(tables)?.only()?, expr)))
            .collect_vec();
        let distinct = |&(input, expr)| match class.has_constant() {
            true => (input, 1.0),
            false => (input, self.planner.distinct_values(expr)),
        };
        let least = if class.has_constant() { 2 } else { 3 };
        (columns.len() >= least).then(|| SharedKey::new(columns.iter().map(distinct).collect()))
    }

    /// One for each set of inputs that some clauses link.
    fn conditions(&self, keys: &[(EqualityClass, SharedKey)]) -> Vec<Condition> {
        let classes = self.planner.equality_classes().filter(|class| !class.has_constant());
        let others = self.inputs.iter().flat_map(|rel| rel.join_clauses()).unique();
        let mut groups = BTreeMap::<Set, Vec<JoinClause>>::new();
        for clause in classes.flat_map(EqualityClass::clauses).chain(others) {
            if let Some(inputs) = self.set(clause.tables()).filter(|inputs| inputs.len() > 1) {
                groups.entry(inputs).or_default().push(clause);
            }
        }
        let condition = |(inputs, clauses): (Set, Vec<JoinClause>)| {
            pg::check_for_interrupts();
            let rels = inputs.iter().map(|input| self.inputs[input]).collect_vec();
            let whole = self.planner.join_selectivity(rels[0], &rels[1..], &clauses);
            // The graph counts a shared key by itself.
            let first: Set = inputs.iter().take(1).collect();
            let shared = keys.iter().filter(|key| clauses.iter().any(|it| it.class == Some(key.0)));
            let counted: f64 = shared.map(|key| key.1.selectivity(first, inputs - first)).product();
            Condition { inputs, selectivity: whole / counted }
        };
        groups.into_iter().map(condition).collect()
    }

    /// `None` unless it is done between inputs of this join.
    fn special(&self, join: SpecialJoin) -> Option<Special> {
        let kind = match join.kind() {
            SpecialKind::Left => Kind::Left,
            SpecialKind::Semi { can_deduplicate } => Kind::Semi { reversible: can_deduplicate },
            SpecialKind::Anti => Kind::Anti,
            SpecialKind::Full => return None,
        };
        let [left, right] = join.sides().map(|side| self.set(side));
        Some(Special { kind, left: left?, right: right? }).filter(|it| !it.left.meets(it.right))
    }
}
