//! A statement given as text: parsing it, planning it, and starting it as EXPLAIN does.

use std::ffi::{CStr, c_char, c_void};
use std::ptr::null_mut;

use pgrx::pg_sys::panic::ErrorReport;
use pgrx::pg_sys::{self, NodeTag, Oid};
use pgrx::{PgLogLevel, PgSqlErrorCode};

use super::list::slice;
use super::plan::Node;
use super::{Expr, List, Plan, Scanned, compat};

view!(
    /// One level of a statement, after views are expanded and before it is planned.
    Query,
    pg_sys::Query
);

impl Query {
    /// The planner changes a query as it goes, so each run needs its own.
    pub fn copy(self) -> Query {
        // SAFETY: copies a node into the current memory context.
        Query(unsafe { pg_sys::copyObjectImpl(self.0.cast()) }.cast())
    }
}

/// Tells statements apart by the address of their text, which is read only while planning.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub struct Source(pub(super) *const c_char);

/// All of it is in the memory context in which it was parsed.
pub struct Statement {
    text: *const c_char,
    queries: List<Query>,
    /// Null if there are placeholders, and no values for them.
    pub(super) values: pg_sys::ParamListInfo,
}

/// Raises an error about a caller's request.
pub fn refuse(code: PgSqlErrorCode, message: &str, detail: &str, hint: &str) -> ! {
    let report = ErrorReport::new(code, message.to_owned(), "orprune").set_hint(hint.to_owned());
    if detail.is_empty() { report } else { report.set_detail(detail.to_owned()) }
        .report(PgLogLevel::ERROR);
    unreachable!("an error does not return")
}

impl Statement {
    /// `text` must be in the current memory context. A value is null for NULL.
    pub(super) unsafe fn parse(text: *const c_char, values: Option<&[*mut c_char]>) -> Statement {
        let (mut types, mut count) = (null_mut(), 0);
        // SAFETY: the caller passes C strings. The server allocates the array of types.
        unsafe {
            let queries = pointing_into(text, || {
                let raw = the_only(List::new(pg_sys::pg_parse_query(text)));
                pg_sys::pg_analyze_and_rewrite_varparams(
                    raw,
                    text,
                    &mut types,
                    &mut count,
                    null_mut(),
                )
            });
            let values = match values {
                None if count > 0 => null_mut(),
                _ => read_values(slice(types, count), values.unwrap_or_default()),
            };
            Statement { text, queries: List::new(queries), values }
        }
    }

    pub fn source(&self) -> Source {
        Source(self.text)
    }

    /// There is one, unless rules have made more or fewer.
    pub fn queries(&self) -> impl Iterator<Item = Query> {
        self.queries.iter().filter(|query| query.fields().utilityStmt.is_null())
    }

    /// The values that the planner may treat as constants.
    pub(super) fn planning_values(&self) -> pg_sys::ParamListInfo {
        // SAFETY: reads a setting.
        let is_generic = unsafe { pg_sys::plan_cache_mode }
            == pg_sys::PlanCacheMode::PLAN_CACHE_MODE_FORCE_GENERIC_PLAN as i32;
        if is_generic { null_mut() } else { self.values }
    }

    /// Plans one of its queries, which is of no use afterwards.
    pub fn plan(&self, query: Query) -> Plan {
        let options = pg_sys::CURSOR_OPT_PARALLEL_OK as i32;
        // SAFETY: the query came from this text, and its tables are locked.
        unsafe {
            Plan(pointing_into(self.text, || {
                pg_sys::pg_plan_query(query.0, self.text, options, self.planning_values())
            }))
        }
    }

    /// Checks privileges and prunes as EXPLAIN does, and runs nothing. Returns the tables whose
    /// scans were started, or `None` if that depends on values.
    pub fn start(&self, plan: Plan) -> Option<Vec<Scanned>> {
        if self.values.is_null() {
            compat::check_permissions(plan.fields());
            return None;
        }
        // SAFETY: a function has an active snapshot. After an error the executor's memory and
        // tables are released with the transaction.
        let started = unsafe {
            let (snapshot, nowhere) = (pg_sys::GetActiveSnapshot(), pg_sys::None_Receiver);
            let (none, values) = (null_mut(), self.values);
            let execution = pg_sys::CreateQueryDesc(
                plan.0,
                self.text,
                snapshot,
                none,
                nowhere,
                values,
                null_mut(),
                0,
            );
            pg_sys::ExecutorStart(execution, pg_sys::EXEC_FLAG_EXPLAIN_ONLY as i32);
            let started = started_nodes(&*execution);
            pg_sys::ExecutorEnd(execution);
            pg_sys::FreeQueryDesc(execution);
            started
        };
        Some(plan.tables_of(started))
    }
}

/// The nodes of a plan that the executor has started.
unsafe fn started_nodes(execution: &pg_sys::QueryDesc) -> Vec<Node> {
    unsafe extern "C-unwind" fn collect(node: *mut pg_sys::PlanState, found: *mut c_void) -> bool {
        // SAFETY: the argument is the vector below.
        unsafe { (*found.cast::<Vec<*mut pg_sys::PlanState>>()).push(node) };
        false
    }
    // SAFETY: the plan is started, and `collect` cannot raise.
    unsafe {
        // A scan of a CTE does not lead to the CTE's plan, and a node may share a subplan.
        let subplans = List::<Expr>::new((*execution.estate).es_subplanstates).iter();
        let mut pending: Vec<*mut pg_sys::PlanState> = subplans.map(|plan| plan.0.cast()).collect();
        pending.push(execution.planstate);
        let (mut seen, mut found) = (hashbrown::HashSet::new(), Vec::new());
        while let Some(node) = pending.pop() {
            if node.is_null() || !seen.insert(node) {
                continue;
            }
            found.push(Node((*node).plan));
            pg_sys::planstate_tree_walker(node, Some(collect), (&raw mut pending).cast());
        }
        found
    }
}

/// Has errors in `work` show their position in `text`, and not in the statement that called us.
unsafe fn pointing_into<R>(text: *const c_char, work: impl FnOnce() -> R) -> R {
    unsafe extern "C-unwind" fn move_position(text: *mut c_void) {
        use super::unbound::{errposition, geterrposition, internalerrposition, internalerrquery};
        // SAFETY: a message is being built, and the argument is the text.
        unsafe {
            let position = geterrposition();
            if position > 0 {
                errposition(0);
                internalerrposition(position);
                internalerrquery(text.cast());
            }
        }
    }
    struct Unlink(*mut pg_sys::ErrorContextCallback);
    impl Drop for Unlink {
        fn drop(&mut self) {
            // SAFETY: puts back the stack as it was.
            unsafe { pg_sys::error_context_stack = self.0 }
        }
    }
    // SAFETY: the callback lives in this frame, and is unlinked however that ends.
    unsafe {
        let mut callback = pg_sys::ErrorContextCallback {
            previous: pg_sys::error_context_stack,
            callback: Some(move_position),
            arg: text.cast_mut().cast(),
        };
        let _unlink = Unlink(callback.previous);
        pg_sys::error_context_stack = &raw mut callback;
        work()
    }
}

/// The one statement of a text, if it is of a kind that has a plan.
fn the_only(parsed: List<Expr>) -> *mut pg_sys::RawStmt {
    const HINT: &str = "Pass one SELECT, INSERT, UPDATE, DELETE or MERGE statement.";
    let invalid = PgSqlErrorCode::ERRCODE_INVALID_PARAMETER_VALUE;
    let raw = match parsed.len() {
        0 => refuse(invalid, "query is empty", "", HINT),
        1 => parsed.get(0).0.cast::<pg_sys::RawStmt>(),
        count => {
            refuse(invalid, "query has more than one statement", &format!("It has {count}."), HINT)
        }
    };
    // SAFETY: the parser returns a list of RawStmt, and the cast follows the tag.
    unsafe {
        let statement = (*raw).stmt;
        let kind = match (*statement).type_ {
            NodeTag::T_SelectStmt => {
                let first = |select: &*mut pg_sys::SelectStmt| {
                    Some((**select).larg).filter(|it| !it.is_null())
                };
                let mut selects = std::iter::successors(Some(statement.cast()), first);
                if selects.all(|select| (*select).intoClause.is_null()) {
                    return raw;
                }
                "SELECT INTO".into()
            }
            NodeTag::T_InsertStmt
            | NodeTag::T_UpdateStmt
            | NodeTag::T_DeleteStmt
            | NodeTag::T_MergeStmt => return raw,
            _ => CStr::from_ptr(pg_sys::GetCommandTagName(pg_sys::CreateCommandTag(statement)))
                .to_string_lossy(),
        };
        refuse(
            PgSqlErrorCode::ERRCODE_FEATURE_NOT_SUPPORTED,
            "cannot report on a utility statement",
            &format!("The statement is {kind}."),
            HINT,
        )
    }
}

/// Reads each value as the type that its placeholder was found to have.
unsafe fn read_values(types: &[Oid], texts: &[*mut c_char]) -> pg_sys::ParamListInfo {
    if types.len() != texts.len() {
        refuse(
            PgSqlErrorCode::ERRCODE_INVALID_PARAMETER_VALUE,
            "wrong number of values in params",
            &format!("Placeholders: {}. Values: {}.", types.len(), texts.len()),
            "Pass a value for each placeholder, or leave params out for a generic plan.",
        );
    }
    // SAFETY: the list has room for each value, and an input function takes a C string or null.
    unsafe {
        let list = pg_sys::makeParamList(types.len() as i32);
        for (at, (&ptype, &text)) in types.iter().zip(texts).enumerate() {
            let (mut input, mut argument) = (pg_sys::InvalidOid, pg_sys::InvalidOid);
            pg_sys::getTypeInputInfo(ptype, &mut input, &mut argument);
            (*list).params.as_mut_ptr().add(at).write(pg_sys::ParamExternData {
                value: pg_sys::OidInputFunctionCall(input, text, argument, -1),
                isnull: text.is_null(),
                pflags: pg_sys::PARAM_FLAG_CONST as u16,
                ptype,
            });
        }
        list
    }
}
