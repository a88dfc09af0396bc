//! The server's errors reach the client exactly as they do without the library.

use orprune_harness::{Client, Server, Sql};
use postgres::error::DbError;

const SCHEMA: &str = "
    CREATE TABLE t (k int, v int NOT NULL CHECK (v < 100), PRIMARY KEY (k, v))
        PARTITION BY LIST (k);
    CREATE TABLE t1 PARTITION OF t FOR VALUES IN (1, 11);
    CREATE TABLE t2 PARTITION OF t FOR VALUES IN (2);
    INSERT INTO t VALUES (1, 1), (1, 2), (2, 2);

    CREATE FUNCTION fail(int) RETURNS int IMMUTABLE LANGUAGE plpgsql AS $$ BEGIN
        RAISE 'failed on %', $1 USING ERRCODE = 'ZZ123', DETAIL = 'a detail', HINT = 'a hint',
            SCHEMA = 'a schema', TABLE = 'a table', COLUMN = 'a column',
            DATATYPE = 'a type', CONSTRAINT = 'a constraint';
    END $$;
    CREATE FUNCTION fail_later(int) RETURNS int STABLE LANGUAGE plpgsql AS $$ BEGIN
        RETURN fail($1);
    END $$;
    CREATE FUNCTION plan_nested() RETURNS int IMMUTABLE LANGUAGE plpgsql AS $$ BEGIN
        RETURN (SELECT v FROM t WHERE (k = 1 AND v = fail(1)) OR (k = 2 AND v = 2));
    END $$;

    -- Its hash function fails on 13, which happens while that value is routed to a partition.
    CREATE FUNCTION fussy_hash(int, bigint) RETURNS bigint IMMUTABLE LANGUAGE plpgsql AS $$ BEGIN
        RETURN CASE WHEN $1 = 13 THEN fail($1) ELSE $1 END;
    END $$;
    CREATE OPERATOR CLASS fussy FOR TYPE int USING hash AS
        OPERATOR 1 =, FUNCTION 2 fussy_hash(int, bigint);
    CREATE TABLE h (k int, v int) PARTITION BY HASH (k fussy);
    CREATE TABLE h0 PARTITION OF h FOR VALUES WITH (MODULUS 2, REMAINDER 0);
    CREATE TABLE h1 PARTITION OF h FOR VALUES WITH (MODULUS 2, REMAINDER 1);

    SET plan_cache_mode = force_generic_plan;
    PREPARE by_keys(int[]) AS UPDATE t SET v = 100 WHERE k = ANY($1);";

const ARMS: &str = "(k = 1 AND v = 1) OR (k = 2 AND v = 2)";

fn connect(server: &Server) -> Client {
    let mut client = server.create_database("errors").connect();
    client.run(SCHEMA);
    client
}

fn error_of(client: &mut Client, sql: &str) -> DbError {
    let error = client.try_rows(sql).expect_err(sql);
    error.as_db_error().unwrap_or_else(|| panic!("{sql}: {error}")).clone()
}

/// Checks each statement's SQLSTATE, and every other field against a server without the library.
#[test]
fn errors_keep_every_field() {
    let cases = [
        // While planning.
        ("ZZ123", format!("EXPLAIN SELECT * FROM t WHERE {ARMS} OR v = fail(1)")),
        ("ZZ123", format!("EXPLAIN SELECT * FROM t WHERE {ARMS} OR v = fail_later(1)")),
        ("ZZ123", format!("EXPLAIN SELECT * FROM t WHERE {ARMS} OR v = plan_nested()")),
        ("ZZ123", "EXPLAIN SELECT * FROM h WHERE (k = 1 AND v = 1) OR (k = 13 AND v = 2)".into()),
        ("ZZ123", "EXPLAIN SELECT * FROM h WHERE k IN (1, 2, 13)".into()),
        // While executing.
        ("ZZ123", format!("SELECT fail(v) FROM t WHERE {ARMS}")),
        ("ZZ123", "SELECT * FROM t WHERE (k = 1 AND fail(v) = 1) OR (k = 2 AND v = 2)".into()),
        ("ZZ123", "SELECT * FROM t WHERE k = ANY(ARRAY(SELECT fail(v) FROM t1))".into()),
        ("ZZ123", format!("EXPLAIN ANALYZE SELECT fail(v) FROM t WHERE {ARMS}")),
        ("23505", format!("UPDATE t SET v = 2 WHERE {ARMS}")),
        ("23502", format!("UPDATE t SET v = NULL WHERE {ARMS}")),
        ("23514", "EXECUTE by_keys('{1, 2}')".into()),
        // In a utility statement, and with a position in the text.
        ("23514", "ALTER TABLE t ADD CONSTRAINT small CHECK (v < 2)".into()),
        ("42703", format!("SELECT missing FROM t WHERE {ARMS}")),
    ];

    let stock_server = Server::start(&[]);
    let mut stock = connect(&stock_server);
    let mut ours = connect(&Server::shared());
    let lookup = format!("SELECT * FROM t WHERE {ARMS} ORDER BY k");
    let plan = ours.plan(&lookup);
    assert_ne!(plan, stock.plan(&lookup), "pruning is at work");

    for (code, sql) in cases {
        let error = error_of(&mut ours, &sql);
        assert_eq!(error, error_of(&mut stock, &sql), "{sql}");
        assert_eq!(error.code().code(), code, "{sql}");
        assert_eq!(ours.plan(&lookup), plan, "after {sql}");
        assert_eq!(ours.rows(&lookup), ["1|1", "2|2"], "after {sql}");
    }
}
