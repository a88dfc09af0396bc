//! The pieces into which the collapse limits cut a join.

use itertools::Itertools;

use super::search::Written;
use crate::pg::{Planner, Rel, SpecialKind, Tables};

/// The members of one call of the join search.
pub struct Chunk(pub Vec<Member>);

pub enum Member {
    /// A table, subquery or function, or a FULL JOIN.
    Input(Rel),
    Chunk(Chunk),
}

impl Chunk {
    /// In written order.
    pub fn inputs(&self) -> Vec<Rel> {
        let inputs_of = |member: &Member| match member {
            Member::Input(rel) => vec![*rel],
            Member::Chunk(chunk) => chunk.inputs(),
        };
        self.0.iter().flat_map(inputs_of).collect()
    }

    pub fn is_undivided(&self) -> bool {
        self.0.iter().all(|member| matches!(member, Member::Input(_)))
    }

    /// Whether nothing outside can be reordered with it: it is the whole query level, a FULL JOIN,
    /// or one side of a FULL JOIN.
    pub fn is_complete(&self, planner: Planner) -> bool {
        let base = planner.base_tables().iter().collect_vec();
        let base_of = |sets: &[Tables]| {
            let tables = sets.iter().flat_map(|set| set.iter());
            tables.filter(|table| base.binary_search(table).is_ok()).sorted().collect_vec()
        };
        let own = base_of(&self.inputs().into_iter().map(Rel::tables).collect_vec());
        let mut full_joins =
            planner.special_joins().filter(|join| matches!(join.kind(), SpecialKind::Full));
        own == base
            || full_joins.any(|join| {
                let sides = join.sides();
                [&sides[..1], &sides[1..], &sides].into_iter().any(|part| base_of(part) == own)
            })
    }

    /// The same shape, with inputs numbered from `next` on.
    pub fn numbered(&self, next: &mut usize) -> Written {
        let number = |member: &Member| match member {
            Member::Input(_) => Written::Input(std::mem::replace(next, *next + 1)),
            Member::Chunk(chunk) => chunk.numbered(next),
        };
        Written::Chunk(self.0.iter().map(number).collect())
    }

    /// Makes the calls of the stock search that the server would have made, in the same order.
    pub fn plan_as_stock(&self, planner: Planner) -> Rel {
        let plan = |member: &Member| match member {
            Member::Input(rel) => *rel,
            Member::Chunk(chunk) => chunk.plan_as_stock(planner),
        };
        planner.stock_join(&self.0.iter().map(plan).collect_vec())
    }
}
