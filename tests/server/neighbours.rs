//! Living with what ships with the server: other hooks, standbys, dumps and upgrades.

use std::process::Command;

use itertools::Itertools;
use orprune_harness::{Client, Database, PRELOAD, Server, Sql, hash_partitions};

const PROBE: &str = "SELECT sum(n) FROM t WHERE (k, v) IN \
                     ((1, 1), (2, 2), (3, 1), (4, 2), (5, 1), (6, 2), (7, 1), (8, 2), (9, 1))";
const SPLIT: &str = "SELECT sum(n) FROM t WHERE k = ANY(ARRAY(SELECT generate_series(1, 3)))";
const GENERIC: &str = "SET plan_cache_mode = force_generic_plan;
                       PREPARE by_keys (int[]) AS SELECT sum(n) FROM t WHERE k = ANY($1);
                       EXECUTE by_keys('{4, 5}');
                       DEALLOCATE by_keys";

fn database(server: &Server, name: &str) -> Database {
    let database = server.create_database(name);
    database.connect().run(&format!(
        "CREATE TABLE t (k int, v int, n int, PRIMARY KEY (k, v)) PARTITION BY HASH (k);
         {}
         INSERT INTO t SELECT k, v, k FROM generate_series(1, 5000) k, generate_series(1, 2) v;
         ANALYZE t;
         CREATE VIEW batch AS {PROBE};
         CREATE EXTENSION pg_orprune;",
        hash_partitions("t", 2)
    ));
    database
}

fn assert_right_rows(client: &mut Client) {
    assert_eq!([PROBE, SPLIT, GENERIC].map(|sql| client.value(sql)), ["45", "12", "18"]);
}

fn assert_prunes(client: &mut Client) {
    assert_right_rows(client);
    for (sql, scan) in [("TABLE batch", "KeyProbe"), (SPLIT, "KeySplit")] {
        let plan = client.plan(sql);
        assert!(plan.contains(scan), "{plan}");
    }
}

fn assert_succeeds(command: &mut Command) {
    let output = command.output().expect("the program starts");
    let said = [output.stdout, output.stderr].concat();
    assert!(output.status.success(), "{command:?}: {}", String::from_utf8_lossy(&said));
}

fn assert_has_extension(client: &mut Client) {
    let loaded_by = client.value("SELECT value FROM orprune.status() WHERE name = 'loaded_by'");
    assert_eq!(loaded_by, "shared_preload_libraries");
}

/// A query id depends on the OIDs of tables, so it is one server that is restarted.
#[test]
fn query_ids_and_counts_do_not_change_and_plans_are_logged() {
    let server = Server::start(&["auto_explain.log_min_duration=0", "auto_explain.log_analyze=on"]);
    let database = database(&server, "app");
    database.connect().run("CREATE EXTENSION pg_stat_statements");

    let statistics = |libraries: &str| {
        database.connect().run(&format!("ALTER SYSTEM SET shared_preload_libraries = {libraries}"));
        server.restart();
        let (mut client, seen) = (database.connect(), server.log().len());
        client.run("SET pg_stat_statements.track_planning = on; SELECT pg_stat_statements_reset()");
        assert_right_rows(&mut client);

        let log = server.log().split_off(seen);
        for scan in ["KeyProbe", "KeySplit"] {
            assert_eq!(log.contains(scan), libraries.contains("pg_orprune"), "{libraries}: {log}");
        }
        client.rows(
            "SELECT queryid, plans, calls, rows, query FROM pg_stat_statements
             WHERE query LIKE '%sum(n)%' ORDER BY queryid",
        )
    };
    let stock = statistics("pg_stat_statements, auto_explain");
    assert_eq!(stock.len(), 3, "{stock:#?}");
    assert_eq!(statistics("pg_orprune, pg_stat_statements, auto_explain"), stock);
    assert_eq!(statistics("pg_stat_statements, auto_explain, pg_orprune"), stock);
}

#[test]
fn a_hot_standby_prunes_and_follows_a_new_partition() {
    let primary = Server::start(&[PRELOAD, "synchronous_commit=remote_apply"]);
    let mut writer = database(&primary, "app").connect();
    let standby = primary.start_standby();
    writer.run("ALTER SYSTEM SET synchronous_standby_names = '*'");
    primary.restart();

    let mut reader = standby.database("app").connect();
    assert_eq!(reader.value("SELECT pg_is_in_recovery()"), "t");
    assert_prunes(&mut reader);
    assert_has_extension(&mut reader);

    reader.run("PREPARE held (int[]) AS SELECT count(*) FROM t WHERE k = ANY($1)");
    let held = format!("EXECUTE held('{{{}}}')", (1..=20).format(","));
    assert_eq!(reader.value(&held), "40");
    primary.database("app").connect().run(
        "ALTER TABLE t DETACH PARTITION t_1;
         CREATE TABLE t_a PARTITION OF t FOR VALUES WITH (MODULUS 4, REMAINDER 1);
         CREATE TABLE t_b PARTITION OF t FOR VALUES WITH (MODULUS 4, REMAINDER 3);
         INSERT INTO t TABLE t_1;
         INSERT INTO t SELECT k, 3 FROM generate_series(1, 20) k;",
    );
    assert_eq!(reader.value(&held), "60");
}

#[test]
fn a_dump_restores_with_the_extension_and_its_settings() {
    let (source, target) = (Server::start(&[PRELOAD]), Server::start(&[PRELOAD]));
    let database = database(&source, "app");
    database.connect().run("ALTER DATABASE app SET orprune.enable_join_reorder = on");

    let dump = source.home().join("app.dump");
    assert_succeeds(database.program("pg_dump").args(["--format=custom", "--file"]).arg(&dump));
    let mut restore = target.database("postgres").program("pg_restore");
    assert_succeeds(restore.args(["--create", "--exit-on-error", "--dbname=postgres"]).arg(&dump));

    let mut client = target.database("app").connect();
    client.run("ANALYZE t");
    assert_prunes(&mut client);
    assert_has_extension(&mut client);
    assert_eq!(client.value("SHOW orprune.enable_join_reorder"), "on");
}

/// Within one major, pg_upgrade takes the same steps as between two.
#[test]
fn pg_upgrade_carries_the_extension_over() {
    let (old, new) = (Server::start(&[PRELOAD]), Server::start(&[PRELOAD]));
    database(&old, "app");
    old.stop();
    new.stop();

    let bin = new.home().join("../../bin");
    let mut upgrade = new.as_owner();
    upgrade.args(["env", "--chdir"]).arg(new.home()).args(["pg_upgrade", "--no-sync"]);
    upgrade.arg("--old-bindir").arg(&bin).arg("--old-datadir").arg(old.home().join("data"));
    upgrade.arg("--new-bindir").arg(&bin).arg("--new-datadir").arg(new.home().join("data"));
    assert_succeeds(upgrade.env_remove("PGHOST").env_remove("PGPORT"));

    new.start_again();
    let mut client = new.database("app").connect();
    client.run("ANALYZE t");
    assert_prunes(&mut client);
    assert_has_extension(&mut client);
}

#[test]
fn pruning_outlives_the_extension() {
    let database = database(&Server::shared(), "dropped");
    let mut client = database.connect();
    assert_prunes(&mut client);
    client.run("DROP EXTENSION pg_orprune; DROP SCHEMA orprune");
    assert_prunes(&mut client);
    assert_prunes(&mut database.connect());
    client.run("CREATE EXTENSION pg_orprune");
    assert_has_extension(&mut client);
}

#[test]
fn nothing_stored_needs_the_library_once_it_is_removed() {
    let server = Server::start(&[PRELOAD, "orprune.enable_join_reorder=on"]);
    let database = database(&server, "app");
    let mut client = database.connect();
    client.run("DROP EXTENSION pg_orprune; DROP SCHEMA orprune");
    client.run("ALTER SYSTEM SET shared_preload_libraries = plpgsql");
    server.restart();

    let mut client = database.connect();
    assert_right_rows(&mut client);
    assert_eq!(client.value("TABLE batch"), "45");
    assert!(!client.plan("TABLE batch").contains("KeyProbe"));
}
