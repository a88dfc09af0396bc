//! Each way to load the library, and each place to store its settings.

use std::sync::mpsc;

use orprune_harness::{Client, Database, PRELOAD, Server, Sql, describe};
use postgres::NoTls;
use postgres::error::DbError;

const CREATE_EXTENSION: &str = "CREATE EXTENSION pg_orprune";
const SHORT_NAME: &str = "enable_or_clause_arm_pruning";
const DOTTED_NAME: &str = "orprune.enable_or_clause_arm_pruning";

fn database_with_table(server: &Server, name: &str) -> Database {
    let database = server.create_database(name);
    database.connect().run(
        "CREATE TABLE t (k int, v int) PARTITION BY LIST (k);
         CREATE TABLE t1 PARTITION OF t FOR VALUES IN (1);
         CREATE TABLE t2 PARTITION OF t FOR VALUES IN (2);",
    );
    database
}

/// Whether each arm shows on one partition only. It calls nothing that would load the library.
fn prunes(client: &mut Client) -> bool {
    let plan = client.plan("SELECT * FROM t WHERE (k = 1 AND v = 71) OR (k = 2 AND v = 72)");
    match (plan.matches("v = 71").count(), plan.matches("v = 72").count()) {
        (1, 1) => true,
        (2, 2) => false,
        _ => panic!("neither the stock plan nor the pruned one:\n{plan}"),
    }
}

fn status(client: &mut Client, name: &str) -> String {
    client.value(&format!("SELECT value FROM orprune.status() WHERE name = '{name}'"))
}

/// Creates the extension in a new connection, and returns that with the warnings it received.
fn create_extension(database: &Database) -> (Client, Vec<DbError>) {
    let (sender, notices) = mpsc::channel();
    let mut config = database.config();
    config.notice_callback(move |notice| drop(sender.send(notice)));
    let mut client = config.connect(NoTls).unwrap();
    client.run(CREATE_EXTENSION);
    let warnings = notices.try_iter().filter(|notice| notice.severity() == "WARNING");
    (client, warnings.collect())
}

/// Follows the install steps on a server that does not preload, and reconnects.
fn install_by_the_hint(database: &Database) -> Client {
    let (mut client, warnings) = create_extension(database);
    assert!(prunes(&mut client), "it works at once");
    assert_eq!(status(&mut client, "loaded_by"), "LOAD");
    assert!(!prunes(&mut database.connect()), "but only in that connection");

    let [warning] = &warnings[..] else { panic!("expected one warning: {warnings:?}") };
    let statement = warning.hint().expect("the warning has a hint");
    // The extended protocol takes exactly one statement.
    client.execute(statement, &[]).unwrap_or_else(|e| panic!("{statement}: {}", describe(&e)));

    let mut client = database.connect();
    assert!(prunes(&mut client), "after {statement}");
    assert_eq!(status(&mut client, "loaded_by"), "session_preload_libraries");
    client
}

#[test]
fn preloading_prunes_without_the_extension_and_gives_no_warning() {
    for setting in ["shared_preload_libraries", "session_preload_libraries"] {
        let server = Server::start(&[&format!("{setting}=pg_orprune")]);
        let database = database_with_table(&server, "app");
        assert!(prunes(&mut database.connect()), "{setting}");

        let (mut client, warnings) = create_extension(&database);
        assert_eq!(warnings, [], "{setting}");
        assert_eq!(status(&mut client, "loaded_by"), setting);
    }
}

#[test]
fn load_prunes_in_its_own_connection() {
    let server = Server::start(&[]);
    let database = database_with_table(&server, "app");
    let mut client = database.connect();
    assert!(!prunes(&mut client));
    client.run("LOAD 'pg_orprune'");
    assert!(prunes(&mut client));
    assert!(!prunes(&mut database.connect()));
}

#[test]
fn the_hint_of_create_extension_makes_it_permanent() {
    let server = Server::start(&[]);
    install_by_the_hint(&database_with_table(&server, "Needs 'quoting'"));
}

#[test]
fn the_hint_keeps_libraries_already_listed() {
    let server = Server::start(&["session_preload_libraries=auto_explain, $libdir/plpgsql"]);
    let mut client = install_by_the_hint(&database_with_table(&server, "app"));
    let libraries = client.value("SHOW session_preload_libraries").replace('"', "");
    assert_eq!(libraries, "auto_explain, $libdir/plpgsql, pg_orprune");
}

#[test]
fn status_shows_the_version_and_the_value_in_force() {
    let (mut client, _) = create_extension(&Server::shared().create_database("status"));
    let version = client.value("SELECT extversion FROM pg_extension WHERE extname = 'pg_orprune'");
    assert_eq!(status(&mut client, "version"), version);

    let in_force = format!("SELECT value FROM orprune.status() WHERE name LIKE '%{SHORT_NAME}'");
    assert!(client.rows(&in_force).contains(&"on".into()));
    client.set_pruning(false);
    assert!(client.rows(&in_force).contains(&"off".into()));
}

#[test]
fn the_dotted_name_survives_a_restart_and_yields_to_the_short_one() {
    let server = Server::start(&[PRELOAD]);
    let database = database_with_table(&server, "app");
    database.connect().run(&format!("ALTER SYSTEM SET {DOTTED_NAME} = off"));
    server.restart();

    let mut client = database.connect();
    assert_eq!(client.value(&format!("SHOW {SHORT_NAME}")), "off");
    assert!(!prunes(&mut client));
    client.set_pruning(true);
    assert!(prunes(&mut client));
    client.run(&format!("RESET {SHORT_NAME}"));
    assert!(!prunes(&mut client));

    client.run(&format!("ALTER DATABASE app SET {DOTTED_NAME} = on"));
    assert!(prunes(&mut database.connect()));
    client.run(&format!("ALTER ROLE postgres SET {DOTTED_NAME} = off"));
    assert!(!prunes(&mut database.connect()));
}

#[test]
fn the_short_name_cannot_be_stored() {
    let server = Server::start(&[PRELOAD]);
    let database = database_with_table(&server, "app");
    let mut client = database.connect();
    for place in ["SYSTEM", "DATABASE app", "ROLE postgres"] {
        let stored = client.try_rows(&format!("ALTER {place} SET {SHORT_NAME} = off"));
        let error = describe(&stored.expect_err(place));
        let (_, hint) = error.split_once("HINT").unwrap_or_else(|| panic!("no hint: {error}"));
        assert!(hint.contains(DOTTED_NAME), "{place}: {error}");
    }
    server.restart();
    assert!(prunes(&mut database.connect()));
}
