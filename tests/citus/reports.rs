//! The reports, on the coordinator and on the workers.

use itertools::Itertools;
use orprune_harness::citus::address;
use orprune_harness::{Client, Sql};

use crate::fixture::{CLUSTER, Fixture, KeysByShard, LONG, SHORT, keys_in, list, or, pairs};

fn fixture(name: &'static str) -> Fixture {
    let mut db = Fixture::new(name);
    db.client.run("CREATE EXTENSION pg_orprune");
    db
}

/// One field of each table's entry in `orprune.explain()`.
fn explained(client: &mut Client, field: &str, sql: &str) -> Vec<String> {
    let entries = format!("jsonb_array_elements(orprune.explain($q${sql}$q$) -> 'arm_pruning')");
    client.rows(&format!("SELECT entry ->> '{field}' FROM {entries} entry"))
}

#[test]
fn shard_arms_shows_what_the_workers_plan() {
    let mut db = fixture("shard_arms");
    let partitions = "PARTITION BY LIST (v); CREATE TABLE p1 PARTITION OF p DEFAULT";
    db.table("p", partitions, "create_distributed_table('p', 'k')");
    let filters =
        [(SHORT, pairs(SHORT)), (LONG, pairs(LONG)), (LONG, format!("k IN ({})", list(LONG)))];
    let verbs = [("SELECT * FROM", "t"), ("DELETE FROM", "t"), ("SELECT * FROM", "p")];
    for ((count, filter), (verb, table)) in filters.iter().cartesian_product(verbs) {
        let rows = db.client.rows(&format!(
            "SELECT shard, arms_total, arms_kept, filter
             FROM orprune.shard_arms('{verb} {table} WHERE {filter}')"
        ));
        let shown = rows.iter().map(|row| {
            let (shard, total, kept, filter) = row.split('|').collect_tuple().unwrap();
            let keys = keys_in(filter);
            assert_eq!((total.parse(), kept.parse()), (Ok(*count), Ok(keys.len())));
            (shard.rsplit_once(&format!("{table}_")).unwrap().1.parse().unwrap(), keys)
        });
        assert_eq!(shown.collect::<KeysByShard>(), db.homes(table, *count));
    }
}

#[test]
fn conjunct_stats_counts_the_shards_that_get_a_task() {
    let mut db = fixture("conjunct_stats");
    db.table("r", "", "create_reference_table('r')");
    let mut stats = |sql: &str| {
        db.client.rows(&format!(
            "SELECT alias, conjunct_no, containers_pruned, containers_kept, phase, reason
             FROM orprune.conjunct_stats('{sql}')"
        ))
    };
    assert_eq!(
        stats("SELECT * FROM t x WHERE k = 5001 AND v = 1"),
        [
            "x|1|3|1|planning|NULL",
            "x|2|0|4|never|no condition on the key",
            "x|NULL|3|1|planning|NULL"
        ]
    );
    assert_eq!(
        stats(&format!("SELECT * FROM t WHERE k > 5 AND ({})", pairs(LONG)))[..2],
        [
            "t|1|0|4|never|a range on a hash key; only equality prunes",
            "t|2|0|4|planning|its arms together reach every shard; each gets only its own"
        ]
    );
    assert_eq!(
        stats("SELECT * FROM r WHERE k IN (1, 2)")[0],
        "r|1|0|1|never|a reference table has all its rows on every node"
    );
    for row in stats("SELECT * FROM t WHERE k = ANY($1)") {
        assert!(row.contains("|NULL|NULL|startup|"), "{row}");
    }
    db.client.run("SET plan_cache_mode = force_generic_plan");
    let with_value = "SELECT containers_kept, phase FROM orprune.conjunct_stats('SELECT * FROM t WHERE k = $1', '{1}')";
    assert_eq!(db.client.rows(with_value), ["1|startup", "1|startup"]);
    for count in [2, 3, 5] {
        let sql = format!("SELECT * FROM t JOIN u USING (k) WHERE k IN ({})", list(count));
        let whole = "WHERE conjunct_no IS NULL AND alias = 't'";
        let kept = format!("SELECT containers_kept FROM orprune.conjunct_stats('{sql}') {whole}");
        let kept = db.client.value(&kept);
        assert!(db.client.plan(&sql).contains(&format!("Task Count: {kept}\n")));
    }
}

#[test]
fn explain_tells_the_outcome_and_each_reason() {
    let mut db = fixture("reasons");
    db.table("r", "", "create_reference_table('r')");
    db.table("one", "", "create_distributed_table('one', NULL)");
    db.client.run("CREATE TYPE label AS ENUM ('a', 'b'); CREATE TABLE e (k label)");
    db.client.run("SELECT create_distributed_table('e', 'k')");
    let client = &mut db.client;
    let batch = format!("SELECT * FROM t WHERE {}", pairs(LONG));
    let fields = ["outcome", "alias", "shards", "arms_before", "arms_after"];
    let entry = fields.map(|field| explained(client, field, &batch).concat());
    assert_eq!(entry, ["APPLIED", "NULL", "4", "160", "40"]);

    for (sql, reason) in [
        ("SELECT * FROM r WHERE k IN (1, 2)".to_owned(), "REFERENCE_TABLE"),
        ("SELECT * FROM one WHERE k IN (1, 2)".to_owned(), "SINGLE_SHARD"),
        ("SELECT * FROM e WHERE k IN ('a', 'b')".to_owned(), "HASH_NOT_PORTABLE"),
        (
            format!("SELECT * FROM t WHERE {}", or("k > {K} AND v = {V}", SHORT)),
            "RANGE_ON_HASH_KEY",
        ),
        (format!("SELECT * FROM t WHERE random() < 2 AND ({})", pairs(LONG)), "VOLATILE"),
    ] {
        // Citus's fast path does not call the server's planner, so there is nothing to tell.
        client.run("SET citus.enable_fast_path_router_planner = off");
        assert_eq!(explained(client, "reason", &sql), [reason], "{sql}");
    }
    client.set_pruning(false);
    assert_eq!(explained(client, "reason", &batch), ["DISABLED"]);
}

#[test]
fn workers_log_what_they_did_with_real_tasks() {
    let mut db = fixture("feedback");
    db.table("logged", "", "create_distributed_table('logged', 'k')");
    db.client.run("ALTER DATABASE feedback SET orprune.feedback = log");
    let logged = |sql: &str| {
        let seen = CLUSTER.workers[0].log().len();
        db.database.connect().run(sql);
        CLUSTER.workers[0].log().split_off(seen)
    };
    let batch = format!("SELECT * FROM logged WHERE {}", pairs(LONG));
    assert!(logged(&batch).contains("APPLIED"));
    let off = logged(&format!("SET enable_or_clause_arm_pruning = off; {batch}"));
    assert!(off.contains("DISABLED") && !off.contains("APPLIED"), "{off}");

    let repartitioned = logged(&format!(
        "SET citus.enable_repartition_joins = on; SELECT * FROM logged a JOIN u USING (v) WHERE {}",
        or("a.k = {K} AND a.v = {V}", LONG)
    ));
    assert!(repartitioned.contains("APPLIED") && repartitioned.contains("INTERMEDIATE_RESULT"));

    db.client.run(&format!("SELECT stop_metadata_sync_to_node({})", address(&CLUSTER.workers[0])));
    assert!(logged(&batch).contains("NO_SHARD_METADATA"));
}
