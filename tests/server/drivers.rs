//! Statements prepared by real drivers, over the extended protocol.

use orprune_harness::{Client, Database, Server, Sql, hash_partitions};
use postgres::Statement;

const LOOKUP: &str = "SELECT k FROM t WHERE v = 3 AND k = ANY($1) ORDER BY k";

/// Keys 1 to 500, each with v from 1 to 4, in 16 partitions.
fn database(name: &str) -> Database {
    let database = Server::shared().create_database(name);
    database.connect().run(&format!(
        "CREATE TABLE t (k int, v int, hits int DEFAULT 0, PRIMARY KEY (k, v)) PARTITION BY HASH (k);
         {}
         INSERT INTO t SELECT * FROM generate_series(1, 500) k, generate_series(1, 4) v;
         ANALYZE t;
         ALTER DATABASE {name} SET plan_cache_mode = force_generic_plan;",
        hash_partitions("t", 16)
    ));
    database
}

fn look_up(client: &mut Client, statement: &Statement, keys: Option<&[Option<i32>]>) -> Vec<i32> {
    client.query(statement, &[&keys]).unwrap().iter().map(|row| row.get(0)).collect()
}

#[test]
fn an_array_parameter_gives_the_right_rows_in_every_plan_cache_mode() {
    let mut client = database("driver_arrays").connect();
    for mode in ["auto", "force_custom_plan", "force_generic_plan"] {
        client.run(&format!("SET plan_cache_mode = {mode}"));
        let statement = client.prepare(LOOKUP).unwrap();
        for run in 1..=12 {
            let present: Vec<i32> = (run..=500).step_by(run as usize * 3).collect();
            let noise = [None, Some(run), Some(-run), Some(501)];
            let keys: Vec<_> = present.iter().copied().map(Some).rev().chain(noise).collect();
            assert_eq!(look_up(&mut client, &statement, Some(&keys)), present, "{mode}, run {run}");
        }
        for keys in [None, Some(&[][..]), Some(&[None][..])] {
            assert_eq!(look_up(&mut client, &statement, keys), [0; 0], "{mode}, {keys:?}");
        }
    }
}

#[test]
fn a_generic_plan_scans_only_the_partitions_that_have_keys() {
    let mut client = database("driver_scans").connect();
    let statement = client.prepare(LOOKUP).unwrap();
    let scans = "SELECT sum(seq_scan + idx_scan) FROM pg_stat_xact_user_tables \
                 WHERE relname LIKE 't\\_%'";
    client.run("BEGIN");
    let mut count_scans = |pruning| {
        client.set_pruning(pruning);
        let before: u32 = client.value(scans).parse().unwrap();
        assert_eq!(look_up(&mut client, &statement, Some(&[Some(7)])), [7]);
        client.value(scans).parse::<u32>().unwrap() - before
    };
    assert_eq!((count_scans(true), count_scans(false)), (1, 16));
}

#[test]
fn an_open_portal_stays_right_when_pruning_is_turned_off() {
    let mut client = database("driver_portal").connect();
    let mut transaction = client.transaction().unwrap();
    let keys: Vec<i32> = (1..=200).collect();
    let portal = transaction.bind(LOOKUP, &[&keys]).unwrap();
    let mut rows = transaction.query_portal(&portal, 10).unwrap();
    transaction.batch_execute("SET enable_or_clause_arm_pruning = off").unwrap();
    rows.extend(transaction.query_portal(&portal, 0).unwrap());
    assert_eq!(rows.iter().map(|row| row.get(0)).collect::<Vec<i32>>(), keys);
}

#[test]
fn pgbench_prepared_statements_change_exactly_their_rows() {
    let database = database("driver_pgbench");
    let script = Server::shared().home().join("batch.pgbench");
    let statements = "\\set a random(1, 250)\n\\set b random(251, 500)
        UPDATE t SET hits = hits + 1 WHERE (k = :a AND v = 1) OR (k = :b AND v = 1);
        UPDATE t SET hits = hits + 1 WHERE v = 2 AND k IN (:a, :b);
        UPDATE t SET hits = hits + 1 WHERE v = 3 AND k = ANY(format('{%s,%s}', :a::int, :b::int)::int[]);
        UPDATE t SET hits = hits + 1 WHERE v = 4 AND k = ANY(ARRAY(VALUES (:a::int), (:b::int)));\n";
    std::fs::write(&script, statements).unwrap();

    let mut pgbench = database.program("pgbench");
    let output =
        pgbench.args(["-n", "-M", "prepared", "-t", "50", "-f"]).arg(&script).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));

    let mut client = database.connect();
    let hits = client.rows("SELECT v, sum(hits) FROM t GROUP BY v ORDER BY v");
    assert_eq!(hits, ["1|100", "2|100", "3|100", "4|100"]);
    let uneven = client.rows("SELECT k FROM t GROUP BY k HAVING min(hits) <> max(hits)");
    assert_eq!(uneven, [""; 0], "all four statements hit the same keys");
}
