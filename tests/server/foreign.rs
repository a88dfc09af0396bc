//! Shards on other servers: what SQL those servers receive through postgres_fdw.

use orprune_harness::{Client, Server, Sql};

const ARMS: &str = "(k = 1 AND v = 71) OR (k = 2 AND v = 72) OR (k = 11 AND v = 73)";
const TRUST: &str = "SET orprune.trust_foreign_bounds = on";

/// A table `t` with keys 1 and 11 on one stock server, and 2 and 12 on another.
struct Cluster {
    local: Client,
    remotes: [Server; 2],
}

impl Cluster {
    fn start(name: &str) -> Self {
        let mut local = Server::shared().create_database(name).connect();
        local.run("CREATE EXTENSION pg_orprune");
        local.run("CREATE TABLE t (k int, v int, note text) PARTITION BY LIST (k)");
        let remotes = [1, 2].map(|i| {
            let server = Server::start(&["log_statement=all"]);
            let database = server.database("postgres");
            database.connect().run(&format!("CREATE TABLE t{i} (k int, v int, note text)"));
            local.run(&database.as_foreign_server(&format!("s{i}")));
            local.run(&format!(
                "CREATE FOREIGN TABLE t{i} PARTITION OF t FOR VALUES IN ({i}, 1{i}) SERVER s{i}"
            ));
            server
        });
        local.run(
            "INSERT INTO t SELECT * FROM unnest('{1,2,11,12}'::int[]) k, generate_series(71, 73) v",
        );
        Self { local, remotes }
    }

    /// The statement's rows, sorted, and what each remote server logged while it ran.
    fn watch(&mut self, sql: &str) -> (Vec<String>, [String; 2]) {
        let seen = self.remotes.each_ref().map(|remote| remote.log().len());
        let mut rows = self.local.rows(&format!("BEGIN; {sql}; ROLLBACK"));
        rows.sort();
        (rows, [0, 1].map(|i| self.remotes[i].log().split_off(seen[i])))
    }
}

/// Which arms of [`ARMS`] a log mentions, by their value of v.
fn arms_in(log: &str) -> Vec<u32> {
    (71..=73).filter(|v| log.contains(&format!("(v = {v})"))).collect()
}

#[test]
fn a_trusted_shard_receives_only_its_own_arms() {
    let mut cluster = Cluster::start("foreign_trusted");
    cluster.local.run(TRUST);
    let statements = [
        (format!("SELECT k, v FROM t WHERE {ARMS}"), "SELECT k, v FROM public.t"),
        (format!("UPDATE t SET note = 'x' WHERE {ARMS} RETURNING k, v"), "SET note = 'x'"),
        (format!("DELETE FROM t WHERE {ARMS} RETURNING k, v"), "DELETE FROM public.t"),
    ];
    for (sql, sent) in statements {
        let (rows, logs) = cluster.watch(&sql);
        assert_eq!(rows, ["11|73", "1|71", "2|72"], "{sql}");
        assert_eq!(logs.each_ref().map(|log| arms_in(log)), [vec![71, 73], vec![72]], "{logs:?}");
        // Without direct modify, rows are fetched and then changed one by one through their ctid.
        assert!(logs.iter().all(|log| log.contains(sent) && !log.contains("ctid")), "{logs:?}");
    }

    let (rows, logs) = cluster.watch("SELECT k FROM t WHERE v = 71 AND k IN (1, 2, 11, 12)");
    assert_eq!(rows, ["1", "11", "12", "2"]);
    assert!(logs[0].contains("'{1,11}'") && logs[1].contains("'{2,12}'"), "{logs:?}");
}

#[test]
fn push_down_and_asynchronous_append_keep_working() {
    let mut cluster = Cluster::start("foreign_push_down");
    cluster.local.run(&format!(
        "{TRUST}; ANALYZE t, t1, t2;
         SET enable_partitionwise_aggregate = on; SET enable_partitionwise_join = on;
         ALTER SERVER s1 OPTIONS (async_capable 'on', fdw_tuple_cost '10');
         ALTER SERVER s2 OPTIONS (async_capable 'on', fdw_tuple_cost '10');"
    ));
    let plan = cluster.local.plan(&format!("SELECT * FROM t WHERE {ARMS}"));
    assert_eq!(plan.matches("Async Foreign Scan").count(), 2, "{plan}");

    let (rows, logs) = cluster.watch(&format!("SELECT k, count(*) FROM t WHERE {ARMS} GROUP BY k"));
    assert_eq!(rows, ["11|1", "1|1", "2|1"]);
    assert!(logs[0].contains("count(*)"), "{logs:?}");
    assert_eq!(arms_in(&logs[0]), [71, 73]);

    let join = format!("SELECT k, v FROM (SELECT * FROM t WHERE {ARMS}) a JOIN t USING (k, v)");
    let (rows, logs) = cluster.watch(&join);
    assert_eq!(rows, ["11|73", "1|71", "2|72"]);
    assert!(logs[0].contains("INNER JOIN") && !logs[0].contains("v = 72"), "{logs:?}");
}

#[test]
fn stray_rows_are_found_by_default_and_counted_by_check_bounds() {
    let mut cluster = Cluster::start("foreign_stray");
    let check = "SELECT shard, stray_rows FROM orprune.check_bounds('t') ORDER BY shard::text";
    assert_eq!(cluster.local.rows(check), ["t1|0", "t2|0"]);

    let mut remote = cluster.remotes[0].database("postgres").connect();
    remote.run("INSERT INTO t1 VALUES (2, 72), (NULL, 1)");
    let (rows, logs) = cluster.watch(&format!("SELECT k, v FROM t WHERE {ARMS}"));
    assert_eq!(rows, ["11|73", "1|71", "2|72", "2|72"]);
    assert!(logs.iter().all(|log| arms_in(log) == [71, 72, 73]), "{logs:?}");

    assert_eq!(cluster.local.rows(check), ["t1|2", "t2|0"]);
    cluster.local.run(TRUST);
    assert_eq!(cluster.local.rows(check), ["t1|2", "t2|0"], "the check does not trust the bounds");
}
