//! A distributed table on a Citus coordinator and one worker. `make bench-citus` runs it.

use orprune_harness::Sql;
use orprune_harness::citus::{Cluster, WITH_LIBRARY};

use crate::bench::Bench;
use crate::query::{AUTO, Shape, Verb, Work};
use crate::report::NO_LOSS;
use crate::report::Target::AtLeast;
use crate::table::Layout::Distributed;

pub fn run(bench: &mut Bench) {
    let cluster = Cluster::start(&[WITH_LIBRARY], &["shared_buffers=1GB", "autovacuum=off"]);
    let coordinator = cluster.create_database("bench");
    let enclosing = (
        std::mem::replace(&mut bench.admin, coordinator.connect()),
        std::mem::replace(&mut bench.database, coordinator),
    );

    let work = |shape, keys| Work::new(bench.table(Distributed(64)), shape, keys);
    let delete = |shape| Work { verb: Verb::Delete, ..work(shape, 1000) };
    let cells = [
        (work(Shape::Or, 1000), AtLeast(4.0)),
        (work(Shape::TupleIn, 1000), AtLeast(4.0)),
        (work(Shape::Any, 1000), AtLeast(2.5)),
        (work(Shape::In, 1000), AtLeast(2.5)),
        (work(Shape::Any, 1000).sent_as(AUTO), AtLeast(2.5)),
        (delete(Shape::Or), AtLeast(4.0)),
        (delete(Shape::Any), AtLeast(2.5)),
        (delete(Shape::In), AtLeast(2.5)),
        (work(Shape::JoinOr, 200), NO_LOSS),
        (work(Shape::Or, 100), NO_LOSS),
        (work(Shape::Or, 10), NO_LOSS),
        (work(Shape::Or, 2), NO_LOSS),
        (work(Shape::Any, 10), NO_LOSS),
        (work(Shape::Any, 2), NO_LOSS),
        (work(Shape::OffKey, 10), NO_LOSS),
    ];
    let title = format!("Citus {}", bench.admin.value("SHOW citus.version"));
    // Two servers share the processors, so a steady median takes more runs than usual.
    bench.patience = 4;
    super::off_against_on(bench, &title, cells);
    bench.patience = 1;
    (bench.admin, bench.database) = enclosing;
}
