//! Cursors, whose plan decides what can be done with them.
//!
//! `WHERE CURRENT OF` raises unless the cursor has started a scan of every shard that it is tried
//! on, with no sort or store above it. `FETCH PRIOR` on a cursor that does not say SCROLL raises
//! unless the plan can run backward. Pruning can take either away, and the cursor then gets the
//! stock plan.

use super::job::{JobScope, Mode};
use crate::pg::{Plan, Query, Request};

pub struct Cursor {
    /// A copy to plan again.
    query: Query,
    may_scroll: bool,
    /// Then `WHERE CURRENT OF` finds the row by its lock, whatever the plan.
    locks_rows: bool,
}

impl Cursor {
    #[inline]
    pub fn of(request: Request) -> Option<Cursor> {
        (request.is_cursor() && crate::settings::arm_pruning() && super::survey(request).1).then(
            || Cursor {
                query: request.top.copy(),
                may_scroll: request.may_scroll() && !request.locks_rows(),
                locks_rows: request.locks_rows(),
            },
        )
    }

    /// The stock plan, if that may allow something which the plan that `jobs` made does not.
    pub fn fall_back(
        self,
        pruned: Plan,
        jobs: &JobScope,
        planner: impl FnOnce(Query) -> Plan,
    ) -> Option<Plan> {
        let effect = Some(jobs.effect()).filter(|effect| effect.changed_a_scan)?;
        let may_lack_shard = effect.dropped_a_shard || pruned.prunes_at_startup();
        let is_stiff = self.may_scroll && !pruned.runs_backward();
        let is_hidden = !self.locks_rows && pruned.holds_rows_of_one_table();
        (may_lack_shard || is_stiff || is_hidden).then_some(())?;

        let _jobs = JobScope::open(Mode::Stock);
        Some(planner(self.query)).filter(|stock| {
            may_lack_shard
                || (is_stiff && stock.runs_backward())
                || (is_hidden && !stock.holds_rows_of_one_table())
        })
    }
}
