//! Running out of memory is an error for one statement or connection, never a crash of the server.

use itertools::Itertools;
use orprune_harness::{PRELOAD, Server, Sql, describe, hash_partitions};
use postgres::error::SqlState;

#[test]
fn the_server_survives_running_out_of_memory_anywhere_in_planning() {
    let server = Server::start(&[PRELOAD]);
    let database = server.database("postgres");
    let mut bystander = database.connect();
    bystander.run(&format!(
        "CREATE TABLE t (k int, v int, PRIMARY KEY (k, v)) PARTITION BY HASH (k); {}
         INSERT INTO t VALUES (1, 1)",
        hash_partitions("t", 8)
    ));
    let arms = (1..=10_000).map(|i| format!("(k = {i} AND v = {i})")).join(" OR ");

    let (mut failures, mut successes) = (0, 0);
    for (pruning, megabytes) in (4..60).step_by(2).map(|megabytes| (megabytes % 10 != 0, megabytes))
    {
        let mut client = database.connect();
        client.set_pruning(pruning);
        client.run("SET plan_cache_mode = force_custom_plan");
        client.run(&format!("PREPARE batch (int) AS SELECT v FROM t WHERE {arms} LIMIT $1"));
        client.limit_memory(megabytes);
        match client.try_rows("EXECUTE batch (5)") {
            Ok(rows) => {
                assert_eq!(rows, ["1"]);
                successes += 1;
            }
            Err(error) => {
                assert_eq!(error.code(), Some(&SqlState::OUT_OF_MEMORY), "{}", describe(&error));
                failures += 1;
            }
        }
        assert_eq!(bystander.value("SELECT count(*) FROM t"), "1");
    }
    assert!(failures > 0 && successes > 0, "{failures} failures, {successes} successes");
}
