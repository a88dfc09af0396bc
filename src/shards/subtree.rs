//! What lies at and below a child, found before the planner gets there.
//!
//! Foreign shards matter here. Nothing enforces their bounds or constraints, and a stock server
//! finds a stray row in one as long as any arm keeps that shard in the plan. Unless the user
//! vouches for them, they and every table above them must therefore keep all their arms.

use crate::pg::{Bounds, Family, Rel, Table, check_stack_depth};

#[derive(Clone, Copy, Default)]
pub struct Subtree {
    pub has_foreign: bool,
    pub has_range_default: bool,
}

impl Subtree {
    pub fn of(child: Rel) -> Subtree {
        let mut found = Subtree { has_foreign: child.is_foreign(), has_range_default: false };
        match child.family() {
            Some(Family::Partitions) => {
                child.bounds().into_iter().for_each(|bounds| found.visit(child, bounds))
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

    fn visit(&mut self, top: Rel, bounds: Bounds) {
        check_stack_depth();
        self.has_range_default |= bounds.range_default().is_some();
        for (&table, &is_leaf) in bounds.tables().iter().zip(bounds.leaves()) {
            if is_leaf {
                self.has_foreign |= Table::is_foreign(table);
            } else if let Some(below) =
                Table::open(table, top.lock()).and_then(|table| table.bounds_in(top.planner.run()))
            {
                self.visit(top, below);
            }
        }
    }
}
