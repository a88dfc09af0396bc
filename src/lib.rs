//! Gives each shard of a table only the OR arms and list elements that can match there.
//!
//! **The guarantee.** A statement returns the same rows, changes the same rows and has the same
//! side effects with pruning on as with it off, and pruning adds no error to it. An arm leaves a
//! shard only on proof that it is TRUE for no row there. What is not understood is left alone,
//! with a reason.
//!
//! * A *shard* holds part of a table's rows: a partition, an inheritance child, a UNION ALL member.
//! * A *conjunct* is one top-level AND term of a filter.
//! * An *arm* is one branch of an OR, or one element of an IN list or `= ANY` array.
//! * The *reach* of a clause is the set of shards on which it can be TRUE.
//! * A *job* is one run of the planner for one statement, subqueries included.
//!
//! Read [`shards`] for how reach is found, then [`prune`] for what is done with it. All contact
//! with the server's memory is in [`pg`].

mod citus;
mod join_order;
#[allow(unsafe_code)]
mod pg;
mod probe;
mod prune;
mod report;
mod runtime;
mod settings;
mod shards;

use prune::{JobScope, Mode};

pgrx::pg_module_magic!(name, version);

/// What the library does at each point where the server calls it.
struct Extension;

impl pg::Hooks for Extension {
    fn load() {
        settings::define();
    }

    fn plan(request: pg::Request, planner: impl Fn(pg::Query) -> pg::Plan) -> pg::Plan {
        let pg::Request { source, top: query, .. } = request;
        let is_reported = report::is_wanted();
        let _citus = citus::Scope::open(request, is_reported);
        prune::fold_long_ors(request);
        let cursor = prune::Cursor::of(request);
        let jobs = JobScope::open(if is_reported { Mode::Observed } else { Mode::Normal });
        let planner = |query| {
            let plan = planner(query);
            jobs.assert_complete();
            plan
        };
        let unobserved = |query| {
            let _jobs = JobScope::open(Mode::Normal);
            planner(query)
        };
        let unreported = |query| join_order::plan(query, planner);
        let (plan, joins) = match is_reported {
            true => {
                let (plan, joins) = join_order::plan_and_report(query, planner, unobserved);
                (plan, Some(joins))
            }
            false => (unreported(query), None),
        };
        let stock = cursor.and_then(|cursor| cursor.fall_back(plan, &jobs, unreported));
        if let Some(joins) = joins {
            let mut account = jobs.account();
            if stock.is_some() {
                account.scans.iter_mut().for_each(|scan| scan.undo(shards::Reason::Cursor));
            }
            report::publish(source, account, joins);
        }
        stock.unwrap_or(plan)
    }

    fn join(planner: pg::Planner, members: impl Iterator<Item = pg::Rel>) -> Option<pg::Rel> {
        join_order::join(planner, members)
    }

    fn table_added(table: pg::Rel) {
        prune::table_added(table);
    }

    fn child_added(child: pg::Rel) {
        prune::child_added(child);
    }

    fn paths_added(rel: pg::Rel) {
        prune::paths_added(rel);
        join_order::paths_added(rel);
    }

    fn partitions_joined(join: pg::PartitionJoin) {
        prune::partitions_joined(join);
    }
}
