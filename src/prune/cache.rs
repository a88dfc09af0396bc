//! The job-wide reachability cache: each distinct arm is resolved once for a table, however many
//! aliases or subqueries meet it.
//!
//! An arm is written out as an *image*, a string of bytes that names the table and each term but no
//! alias. Entries are found by the image's hash and confirmed by comparing images, so a collision
//! is never a wrong hit. The element `7` of `k IN (...)` has the image of the arm `k = 7`.

use std::hash::{BuildHasher, Hasher};
use std::ops::Range;

use hashbrown::{DefaultHashBuilder, HashMap, HashTable};
use serde::Serialize;

use crate::pg::{Expr, Rel};
use crate::shards::{Reach, Shards, Term};

/// Counted in arms.
#[derive(Clone, Copy, Default, Serialize)]
pub struct Usage {
    pub hits: u64,
    pub misses: u64,
}

impl std::ops::AddAssign for Usage {
    fn add_assign(&mut self, other: Usage) {
        self.hits += other.hits;
        self.misses += other.misses;
    }
}

#[derive(Clone, Copy)]
pub struct TableId(u32);

#[derive(PartialEq, Eq, Hash)]
enum TableKey {
    Shared(Vec<u32>),
    Own(Rel),
}

#[derive(Default)]
pub struct Cache {
    hasher: DefaultHashBuilder,
    tables: HashMap<TableKey, TableId>,
    /// Expressions that an image names by number.
    expressions: HashTable<(u64, Expr, u32)>,
    /// The images of all entries, end to end.
    images: Vec<u8>,
    entries: HashTable<(Range<usize>, Reach)>,
    pub usage: Usage,
}

impl Cache {
    pub fn table_id(&mut self, shards: &Shards) -> TableId {
        let key = shards
            .identity()
            .map_or(TableKey::Own(shards.rel()), |identity| TableKey::Shared(identity.to_vec()));
        let next = TableId(self.tables.len() as u32);
        *self.tables.entry(key).or_insert(next)
    }

    /// Makes room for this many more arms at once.
    pub fn expect(&mut self, shards: &Shards, arms: usize) {
        let arms = if shards.are_quick() { 0 } else { arms };
        self.entries.reserve(arms, |entry| self.hasher.hash_one(&self.images[entry.0.clone()]));
    }

    /// Where the AND of `terms` can be TRUE.
    pub fn reach(&mut self, table: TableId, shards: &mut Shards, terms: &[Term]) -> Reach {
        if shards.are_quick() {
            self.usage.misses += 1;
            return shards.reach(terms);
        }
        let start = self.images.len();
        self.images.extend(table.0.to_ne_bytes());
        terms.iter().for_each(|term| self.write_term(term, shards.rel()));

        let (images, hasher) = (&self.images, &self.hasher);
        let image = &images[start..];
        let hash = hasher.hash_one(image);
        if let Some((_, reach)) = self.entries.find(hash, |entry| images[entry.0.clone()] == *image)
        {
            self.usage.hits += 1;
            self.images.truncate(start);
            return reach.clone();
        }
        self.usage.misses += 1;
        let reach = shards.reach(terms);
        let entry = (start..images.len(), reach.clone());
        self.entries.insert_unique(hash, entry, |entry| hasher.hash_one(&images[entry.0.clone()]));
        reach
    }

    fn write_term(&mut self, term: &Term, rel: Rel) {
        let subject = term.subject();
        let (kind, number) = match subject.column_of(rel.index()) {
            Some(number) => (0, number as u32),
            None => (1, self.number(subject.without_alias(rel.index()))),
        };
        self.images.extend([kind, term.comparison().is_some().into()]);
        self.images.extend(number.to_ne_bytes());
        if let Some(comparison) = term.comparison() {
            for oid in [comparison.operator, comparison.collation, comparison.value.data_type()] {
                self.images.extend(oid.to_u32().to_ne_bytes());
            }
            comparison.value.write_image(&mut self.images);
        }
    }

    /// The same number for equal expressions, and for no others.
    fn number(&mut self, expr: Expr) -> u32 {
        let mut hasher = self.hasher.build_hasher();
        expr.hash_structure(&mut hasher);
        let (hash, next) = (hasher.finish(), self.expressions.len() as u32);
        let entry = self.expressions.entry(hash, |known| known.1.equals(expr), |known| known.0);
        entry.or_insert((hash, expr, next)).get().2
    }
}
