//! The server's join search: its hook, its own search, and building joins in an order of ours.

use std::ffi::c_int;
use std::ptr::null_mut;

use once_cell::sync::OnceCell;
use pgrx::pg_sys;

use super::guard::{guard, pass_through};
use super::rel::RelInfo;
use super::{Hooks, List, Planner, Rel, compat, memory};
use crate::Extension;

type Search = unsafe extern "C-unwind" fn(
    *mut pg_sys::PlannerInfo,
    c_int,
    *mut pg_sys::List,
) -> *mut pg_sys::RelOptInfo;

unsafe extern "C-unwind" {
    fn geqo(
        root: *mut pg_sys::PlannerInfo,
        count: c_int,
        members: *mut pg_sys::List,
    ) -> *mut pg_sys::RelOptInfo;

    fn standard_join_search(
        root: *mut pg_sys::PlannerInfo,
        count: c_int,
        members: *mut pg_sys::List,
    ) -> *mut pg_sys::RelOptInfo;
}

static PREVIOUS: OnceCell<Option<Search>> = OnceCell::new();

pub(super) fn install() {
    // SAFETY: runs once, when the library is loaded.
    PREVIOUS.get_or_init(|| unsafe { (&raw mut pg_sys::join_search_hook).replace(Some(hook)) });
}

unsafe extern "C-unwind" fn hook(
    root: *mut pg_sys::PlannerInfo,
    count: c_int,
    members: *mut pg_sys::List,
) -> *mut pg_sys::RelOptInfo {
    let ours = guard(|| {
        let members = List::<RelInfo>::new(members).iter().map(|info| Rel::new(root, info.0));
        Extension::join(Planner(root), members)
    });
    // SAFETY: passes the server's arguments on, from a frame that owns nothing.
    ours.map_or_else(|| unsafe { stock(count as usize)(root, count, members) }, |rel| rel.info.0)
}

/// What would search so many members if we were not loaded.
fn stock(count: usize) -> Search {
    PREVIOUS.wait().unwrap_or(if is_for_geqo(count) { geqo } else { standard_join_search })
}

pub fn is_for_geqo(members: usize) -> bool {
    // SAFETY: reads settings.
    unsafe { pg_sys::enable_geqo && members >= pg_sys::geqo_threshold as usize }
}

pub fn collapse_limit() -> usize {
    // SAFETY: reads a setting.
    unsafe { pg_sys::join_collapse_limit as usize }
}

/// Whether what our hook returns goes straight to the server, unseen by another extension.
pub fn is_outermost() -> bool {
    // SAFETY: reads the hook.
    unsafe { pg_sys::join_search_hook }
        .is_some_and(|first| std::ptr::fn_addr_eq(first, hook as Search))
}

/// How many scopes of settings are open, if pg_hint_plan was loaded before us.
pub fn hint_plan_scopes() -> Option<i32> {
    PREVIOUS.wait().as_ref()?;
    // SAFETY: looks up a setting that may be missing, then opens a scope and closes it unused.
    unsafe {
        pg_sys::GetConfigOption(c"pg_hint_plan.enable_hint".as_ptr(), true, false).as_ref()?;
        let scope = pg_sys::NewGUCNestLevel();
        pg_sys::AtEOXact_GUC(true, scope);
        Some(scope)
    }
}

impl Planner {
    /// Joins the members as the server, or an extension loaded before us, would have.
    pub fn stock_join(self, members: &[Rel]) -> Rel {
        self.begin_search(members);
        let list = self.fields().initial_rels;
        let search = stock(members.len());
        // SAFETY: the call that the server makes for these members.
        Rel::new(self.0, unsafe { pass_through(|| search(self.0, members.len() as c_int, list)) })
    }

    /// Tells the server's legality tests which relations are being joined.
    pub fn begin_search(self, members: &[Rel]) {
        let list = members.iter().map(|member| member.info).collect::<List<_>>().0;
        self.edit(|fields| fields.initial_rels = list);
    }

    /// A relation with nothing in it, which can only be compared with others.
    pub fn stand_in(self) -> Rel {
        Rel::new(self.0, memory::palloc(pg_sys::RelOptInfo::default()))
    }

    /// Makes the server build joins between these inputs afresh. It frees the paths that a new one
    /// beats, so a join must not gain paths once others have been built on it.
    pub fn forget_joins_between(self, inputs: &[Rel]) {
        let is_between = |join: &RelInfo| {
            let fields = join.fields();
            let whole = fields.top_parent_relids;
            let relids = if whole.is_null() { fields.relids } else { whole };
            // SAFETY: both sets are live.
            let is_in =
                |input: &&Rel| unsafe { pg_sys::bms_overlap(input.fields().relids, relids) };
            inputs.iter().filter(is_in).nth(1).is_some()
        };
        let joins = List::<RelInfo>::new(self.fields().join_rel_list).iter();
        let kept: List<_> = joins.filter(|join| !is_between(join)).collect();
        self.edit(|fields| (fields.join_rel_list, fields.join_rel_hash) = (kept.0, null_mut()));
    }
}

impl Rel {
    /// Adds the ways to join two finished relations to their join. `None` if that is not legal.
    pub fn join(self, other: Rel) -> Option<Rel> {
        // SAFETY: both are finished relations of this query level, with no table in common.
        let join = unsafe { pg_sys::make_join_rel(self.planner.0, self.info.0, other.info.0) };
        (!join.is_null()).then(|| Rel::new(self.planner.0, join))
    }

    /// Readies a join for use once it has all its paths. `None` if it has no usable one.
    pub fn finish_join(self) -> Option<Rel> {
        let (root, join) = (self.planner.0, self.info.0);
        // SAFETY: the steps that the server's own searches take for each join. The topmost join
        // gets its Gather later, when its target list is known.
        unsafe {
            pg_sys::generate_partitionwise_join_paths(root, join);
            if !pg_sys::bms_equal((*join).relids, compat::all_query_rels(&*root)) {
                pg_sys::generate_useful_gather_paths(root, join, false);
            }
            (*join).pathlist.as_ref()?;
            pg_sys::set_cheapest(join);
            let needed = (*(*join).cheapest_total_path).param_info.as_ref();
            needed
                .is_none_or(|it| pg_sys::bms_is_subset(it.ppi_req_outer, (*join).lateral_relids))
                .then_some(self)
        }
    }
}
