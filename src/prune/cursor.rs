//! Cursors, whose plan decides what can be done with them.
//!
//! `WHERE CURRENT OF` raises unless the cursor has a scan of every shard that it is tried on, in
//! plain sight. `FETCH PRIOR` on a cursor that does not say SCROLL raises unless every scan can run
//! backward. Pruning can take either away, and the cursor then gets the stock plan.

use super::job::JobScope;
use crate::pg::{Plan, Query, Request};

pub struct Cursor {
    /// A copy to plan again.
    query: Query,
    may_scroll: bool,
}

impl Cursor {
    #[inline]
    pub fn of(request: Request) -> Option<Cursor> {
        (request.is_cursor() && crate::settings::arm_pruning() && super::survey(request).1)
            .then(|| Cursor { query: request.top.copy(), may_scroll: request.may_scroll() })
    }

    /// The stock plan, if that may allow something which the plan that `jobs` made does not.
    pub fn fall_back(
        self,
        pruned: Plan,
        jobs: &JobScope,
        planner: impl FnOnce(Query) -> Plan,
    ) -> Option<Plan> {
        let effect = jobs.effect();
        let may_stiffen = effect.changed_a_scan && self.may_scroll && !pruned.scrolls_in_place();
        (effect.dropped_a_shard || may_stiffen).then_some(())?;
        let _jobs = JobScope::open(super::Mode::Stock);
        Some(planner(self.query)).filter(|stock| effect.dropped_a_shard || stock.scrolls_in_place())
    }
}
