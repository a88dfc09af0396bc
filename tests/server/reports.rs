//! What the reports do that depends on the server: its version, log, encoding and preloading.

use std::sync::{Arc, Mutex};

use orprune_harness::{Client, PRELOAD, Server, Sql, hash_partitions};
use postgres::NoTls;

const QUERY: &str = "SELECT * FROM t WHERE k IN (1, 2, 3, 4, 5, 6, 7, 8)";

fn with_table(mut client: Client) -> Client {
    client.run("CREATE EXTENSION pg_orprune; CREATE TABLE t (k int) PARTITION BY HASH (k)");
    client.run(&hash_partitions("t", 2));
    client
}

#[test]
fn explain_shows_the_document_in_every_format() {
    let mut client = with_table(Server::shared().create_database("explain_option").connect());
    if client.value("SELECT current_setting('server_version_num')::int < 180000") == "t" {
        return assert!(client.try_rows("EXPLAIN (ORPRUNE) SELECT 1").is_err());
    }
    let mut explain =
        |options: &str| client.rows(&format!("EXPLAIN ({options}) {QUERY}")).join("\n");
    let text =
        "arm_pruning: relation=public.t outcome=APPLIED shards=2 arms_before=16 arms_after=8";
    assert!(explain("ORPRUNE").contains(text));
    assert!(explain("ORPRUNE, ANALYZE").contains(text));
    assert!(explain("ORPRUNE, FORMAT YAML").contains("arms_after: 8"));
    assert!(explain("ORPRUNE, FORMAT XML").contains("<arms_after>8</arms_after>"));
    assert!(!explain("ORPRUNE false").contains("Orprune"));

    let json = explain("ORPRUNE, FORMAT JSON");
    let timeless = "#- '{arm_pruning, 0, time_ms}'";
    let same = format!(
        "SELECT ($${json}$$::jsonb #> '{{0, Orprune}}') {timeless} = orprune.explain('{QUERY}') {timeless}"
    );
    assert_eq!(client.value(&same), "t");

    client.run(&format!("PREPARE q AS {QUERY}"));
    assert!(client.rows("EXPLAIN (ORPRUNE) EXECUTE q").join("\n").contains(text));
    assert!(client.rows("EXPLAIN (ORPRUNE) EXECUTE q").join("\n").contains("plan: cached=true"));
}

#[test]
fn feedback_can_go_to_the_log() {
    let server = Server::start(&[PRELOAD]);
    let mut client = with_table(server.create_database("feedback").connect());
    client.run(QUERY);
    assert!(!server.log().contains("arm_pruning"));
    client.run("SET orprune.feedback = log");
    client.query(QUERY, &[]).expect("the query is valid");
    let entry = r#"LOG:  orprune: {"arm_pruning":[{"relation":"public.t","outcome":"APPLIED""#;
    assert!(server.log().contains(entry), "{}", server.log());
}

#[test]
fn each_report_warns_unless_the_library_is_preloaded() {
    let server = Server::start(&[]);
    let database = server.create_database("not_preloaded");
    with_table(database.connect());
    for function in ["explain", "conjunct_stats", "shard_arms"] {
        let notices = Arc::new(Mutex::new(Vec::new()));
        let (mut config, heard) = (database.config(), notices.clone());
        config
            .notice_callback(move |notice| heard.lock().unwrap().push(notice.message().to_owned()));
        let mut client = config.connect(NoTls).expect("the server is up");
        assert!(!client.rows(&format!("SELECT * FROM orprune.{function}('{QUERY}')")).is_empty());
        assert_eq!(*notices.lock().unwrap(), ["pg_orprune is not preloaded"]);
    }
}

#[test]
fn text_survives_in_another_encoding() {
    let server = Server::shared();
    let create = "CREATE DATABASE reports_latin ENCODING LATIN1 LOCALE 'C' TEMPLATE template0";
    server.database("postgres").connect().run(create);
    let mut client = server.database("reports_latin").connect();
    client.run(
        "CREATE EXTENSION pg_orprune;
         CREATE TABLE année (clé text) PARTITION BY LIST (clé);
         CREATE TABLE été PARTITION OF année FOR VALUES IN ('é');",
    );
    let query = "$$SELECT * FROM année WHERE clé IN ('é', 'è')$$";
    assert_eq!(
        client.value(&format!("SELECT alias, filter FROM orprune.shard_arms({query})")),
        "année|\"clé\" = 'é'::text"
    );
    let relation = format!("SELECT orprune.explain({query}) #>> '{{arm_pruning, 0, relation}}'");
    assert_eq!(client.value(&relation), "public.\"année\"");
}
