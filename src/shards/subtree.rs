//! What lies at and below a child, found before the planner gets there.
//!
//! Foreign shards matter here. Nothing enforces their bounds or constraints, and a stock server
//! finds a stray row in one as long as any arm keeps that shard in the plan. Unless the user
//! vouches for them, they and every table above them must therefore keep all their arms.

use super::ShardId;
use crate::pg::{AttrNumber, Bounds, Family, Rel, Table};

#[derive(Clone, Copy, Default)]
pub struct Subtree {
    pub has_foreign: bool,
    /// The server's pruning may [wrongly rule out](super::misjudged) some partition in it.
    pub may_be_misjudged: bool,
}

impl Subtree {
    /// Whether its rows may be taken to obey its bounds.
    pub fn is_trusted(self) -> bool {
        !self.has_foreign || crate::settings::trust_foreign_bounds()
    }

    pub fn of(child: Rel) -> Subtree {
        let mut found = Subtree { has_foreign: child.is_foreign(), may_be_misjudged: false };
        match child.family() {
            Some(Family::Partitions) => {
                let all = |bounds: Bounds| 0..bounds.tables().len() as u32;
                visit(child, child.bounds().into_iter().flat_map(all), &mut |table, bounds| {
                    let mut leaves =
                        bounds.tables().iter().zip(bounds.leaves()).filter(|table| *table.1);
                    found.has_foreign |= leaves.any(|table| Table::is_foreign(*table.0));
                    found.may_be_misjudged |=
                        bounds.range_default().is_some() || table.may_hash_wrongly(bounds);
                });
            }
            Some(_) => {
                found.has_foreign |= Table::with_descendants(child.table(), child.lock())
                    .into_iter()
                    .any(Table::is_foreign);
            }
            None => {}
        }
        found
    }
}

/// Whether one of these columns is in the key of a partitioned table, or of a live one below it.
pub fn is_keyed_below(rel: Rel, columns: &[AttrNumber]) -> bool {
    let (top, mut found) = (Table::open_locked(rel.table()), false);
    visit(rel, rel.live_partitions(), &mut |table, _| {
        found |= columns
            .iter()
            .filter_map(|&column| Table::same_column(top.oid(), column, table.oid()))
            .any(|column| table.is_keyed_on(column));
    });
    found
}

/// Shows `visitor` a partitioned table, and all partitioned tables among and below `partitions`.
fn visit(
    rel: Rel,
    partitions: impl Iterator<Item = ShardId>,
    visitor: &mut impl FnMut(&Table, Bounds),
) {
    let top = Table::open_locked(rel.table());
    let Some(bounds) = top.bounds_in(rel.planner.run()) else { return };
    visitor(&top, bounds);
    let partitioned =
        |bounds: Bounds, at: usize| (!bounds.leaves()[at]).then(|| bounds.tables()[at]);
    let mut pending: Vec<_> =
        partitions.filter_map(|at| partitioned(bounds, at as usize)).collect();
    while let Some(oid) = pending.pop() {
        let Some(table) = Table::open(oid, rel.lock()) else { continue };
        let Some(bounds) = table.bounds_in(rel.planner.run()) else { continue };
        visitor(&table, bounds);
        pending.extend((0..bounds.tables().len()).filter_map(|at| partitioned(bounds, at)));
    }
}
