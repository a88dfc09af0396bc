//! What must be learnt from a statement before the planner takes it apart.

use std::ffi::c_void;
use std::sync::atomic::{AtomicBool, AtomicI32, Ordering::Relaxed};

use pgrx::pg_sys::{self, NodeTag, RTEKind};

use super::guard::pass_through;
use super::{Entry, Expr, List, Planner, Request, compat};

/// Of the statement that is being planned; 0 if that can be looked up later.
static LAST_PARAMETER: AtomicI32 = AtomicI32::new(0);
static IS_CURSOR: AtomicBool = AtomicBool::new(false);

/// Holds the facts about one statement, and puts back those of the one around it when dropped.
pub(super) struct Noted(i32, bool);

impl Noted {
    pub(super) fn new(request: Request) -> Noted {
        let fields = request.top.fields();
        let is_table = |entry: Entry| {
            matches!(entry.fields().rtekind, RTEKind::RTE_RELATION | RTEKind::RTE_JOIN)
        };
        // The planner leaves a statement of one level in one piece.
        let is_flat = !fields.hasSubLinks
            && fields.cteList.is_null()
            && List::new(fields.rtable).iter().all(is_table);
        let last = if is_flat { 0 } else { last_parameter_in(request.top.0) };
        let outer = Noted(LAST_PARAMETER.load(Relaxed), IS_CURSOR.load(Relaxed));
        LAST_PARAMETER.store(last, Relaxed);
        IS_CURSOR.store(request.is_cursor(), Relaxed);
        outer
    }
}

impl Drop for Noted {
    fn drop(&mut self) {
        LAST_PARAMETER.store(self.0, Relaxed);
        IS_CURSOR.store(self.1, Relaxed);
    }
}

fn last_parameter_in(query: *mut pg_sys::Query) -> i32 {
    unsafe extern "C-unwind" fn visit(node: *mut pg_sys::Node, last: *mut c_void) -> bool {
        // SAFETY: the walkers pass nodes or null, and check the stack. `last` is the integer below.
        // This frame owns nothing.
        unsafe {
            let id = match node.as_ref().map(|node| node.type_) {
                None | Some(NodeTag::T_Var | NodeTag::T_Const) => return false,
                Some(NodeTag::T_Query) => return compat::walk_query(node.cast(), visit, last, 0),
                Some(NodeTag::T_CurrentOfExpr) => {
                    (*node.cast::<pg_sys::CurrentOfExpr>()).cursor_param
                }
                Some(NodeTag::T_Param) => match &*node.cast::<pg_sys::Param>() {
                    parameter if parameter.paramkind == pg_sys::ParamKind::PARAM_EXTERN => {
                        parameter.paramid
                    }
                    _ => 0,
                },
                _ => return compat::walk_expression(node, visit, last),
            };
            *last.cast::<i32>() = id.max(*last.cast::<i32>());
            false
        }
    }
    let mut last = 0;
    let found = (&raw mut last).cast();
    // SAFETY: as above.
    unsafe { pass_through(|| visit(query.cast(), found)) };
    last
}

impl Planner {
    /// The highest `$n` that the statement uses, or that the planner has a value for.
    pub fn last_parameter(self) -> i32 {
        // SAFETY: the list is null or live.
        let bound = unsafe { self.run().fields().boundParams.as_ref() }
            .map_or(0, |values| values.numParams);
        let levels = self.and_enclosing().map(|level| last_parameter_in(level.fields().parse));
        levels.fold(bound.max(LAST_PARAMETER.load(Relaxed)), i32::max)
    }

    pub fn is_for_cursor(self) -> bool {
        IS_CURSOR.load(Relaxed)
    }

    /// Whether a stable function, such as `current_setting`, might give another answer during the
    /// statement than at its start: it calls a volatile one, or other statements run in between.
    pub fn may_see_changes(self) -> bool {
        self.is_for_cursor()
            || self.run().subqueries_have_effects()
            || self.and_enclosing().any(|level| Expr(level.fields().parse.cast()).is_volatile())
    }
}
