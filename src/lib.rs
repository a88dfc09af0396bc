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
        let jobs = prune::JobScope::open(is_reported);
        let planner = |query| {
            let plan = planner(query);
            jobs.assert_complete();
            plan
        };
        if !is_reported {
            return join_order::plan(query, planner);
        }
        let unobserved = |query| {
            let _jobs = prune::JobScope::open(false);
            planner(query)
        };
        let (plan, joins) = join_order::plan_and_report(query, planner, unobserved);
        report::publish(source, jobs.account(), joins);
        plan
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
