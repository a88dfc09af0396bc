//! Giving one child a filter of its own.
//!
//! The server derives a child's filter in `apply_child_basequals`, by copying and simplifying
//! every clause of the parent's. That is the step that costs arms × shards, so the arms have to be
//! gone before it. `get_relation_info_hook` fires just ahead of it, and there we put the child's
//! clauses in the place of the parent's.
//!
//! The parent needs its own list back before it is sized, and no hook fires between the last child
//! and that moment. So the stand-in list undoes itself. Its first clause is a boolean parameter,
//! and the run's parameter list is one whose fetch function puts both pointers back and answers
//! with the constant TRUE. The server's loop has already taken hold of the stand-in list: it drops
//! the TRUE, and carries on with the child's clauses.

use pgrx::pg_sys;

use super::memory::palloc;
use super::{Expr, List, Rel, Restriction, Run};

#[derive(Clone, Copy)]
struct Undo {
    parent: Rel,
    filter: List<Restriction>,
    parameters: pg_sys::ParamListInfo,
}

/// Makes the child of `parent` that is being added derive its filter from `clauses`.
pub fn hand_over(parent: Rel, clauses: impl IntoIterator<Item = Restriction>) {
    let run = parent.planner.run();
    let undo =
        palloc(Undo { parent, filter: parent.filter(), parameters: run.fields().boundParams });
    // SAFETY: fills in the list just made.
    let parameters = unsafe {
        let list = pg_sys::makeParamList(1);
        (*list).paramFetch = Some(restore);
        (*list).paramFetchArg = undo.cast();
        list
    };
    let trigger = Restriction::bare(Expr::parameter(1, pg_sys::BOOLOID));

    parent.set_filter(std::iter::once(trigger).chain(clauses).collect());
    run.edit(|fields| fields.boundParams = parameters);
}

unsafe extern "C-unwind" fn restore(
    parameters: pg_sys::ParamListInfo,
    _id: i32,
    _speculative: bool,
    answer: *mut pg_sys::ParamExternData,
) -> *mut pg_sys::ParamExternData {
    // SAFETY: `hand_over` made this list, in the planner's context. `answer` is the server's
    // workspace for the result.
    unsafe {
        let undo = *(*parameters).paramFetchArg.cast::<Undo>();
        undo.parent.set_filter(undo.filter);
        undo.parent.planner.run().edit(|fields| fields.boundParams = undo.parameters);
        answer.write(pg_sys::ParamExternData {
            value: true.into(),
            isnull: false,
            pflags: pg_sys::PARAM_FLAG_CONST as u16,
            ptype: pg_sys::BOOLOID,
        });
    }
    answer
}

/// Raises if a parent still has a child's filter: planning on would lose rows.
pub(super) fn assert_undone(run: Run) {
    // SAFETY: the list is null or live.
    let fetch = unsafe { run.fields().boundParams.as_ref() }.and_then(|list| list.paramFetch);
    assert!(
        fetch.is_none_or(|fetch| fetch as usize != restore as *const () as usize),
        "the planner did not derive a child's filter where pg_orprune expects it to"
    );
}
