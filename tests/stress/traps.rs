//! Ways to break into the planner or the splitting of keys at a chosen point: the routing of one
//! key to a partition of the table `trapped`, whose hash function then springs a trap.

use fastrand::Rng;
use itertools::Itertools;
use orprune_harness::{Client, Database, Sql, describe, hash_partitions};

struct Trap {
    /// What the hash function runs.
    action: &'static str,
    /// The SQLSTATE with which the statement ends, if it does not succeed.
    code: Option<&'static str>,
}

/// The last three run a planner inside the planner. `nested` fails in the midst of its own routing.
const TRAPS: [Trap; 5] = [
    Trap { action: "PERFORM 1 / 0", code: Some("22012") },
    Trap {
        action: "PERFORM pg_cancel_backend(pg_backend_pid()), pg_sleep(60)",
        code: Some("57014"),
    },
    Trap { action: "EXECUTE nested", code: Some("ZZ000") },
    Trap { action: "BEGIN EXECUTE nested; EXCEPTION WHEN SQLSTATE 'ZZ000' THEN END", code: None },
    Trap { action: "EXECUTE 'SELECT FROM trapped WHERE k = 1 OR k = 2 OR k = 3'", code: None },
];

/// Trap i is sprung by the key `-1 - i`.
pub fn install(database: &Database) {
    let cases = TRAPS.iter().zip(1..).map(|(trap, i)| format!("WHEN -{i} THEN {};", trap.action));
    database.connect().run(&format!(
        "CREATE FUNCTION spring(k int) RETURNS void LANGUAGE plpgsql AS $$
         DECLARE
             nested text := 'SELECT FROM trapped WHERE (k, v) IN ((1, 1), (-99, 2), (3, 3))';
         BEGIN
             CASE k {} ELSE RAISE SQLSTATE 'ZZ000'; END CASE;
         END $$;
         CREATE FUNCTION trapped_hash(k int, seed bigint) RETURNS bigint IMMUTABLE LANGUAGE plpgsql AS $$
         BEGIN
             IF k < 0 THEN PERFORM spring(k); END IF;
             RETURN k;
         END $$;
         CREATE OPERATOR CLASS trapped FOR TYPE int USING hash AS
             OPERATOR 1 =, FUNCTION 2 trapped_hash(int, bigint);
         CREATE TABLE trapped (LIKE plain INCLUDING INDEXES) PARTITION BY HASH (k trapped);
         {}
         INSERT INTO trapped TABLE plain;
         ANALYZE trapped;",
        cases.format(" "),
        hash_partitions("trapped", 4)
    ));
}

/// Makes a connection ready for [`spring_one`].
pub fn prepare(client: &mut Client) {
    client.run("PREPARE trapped (int[]) AS SELECT * FROM trapped WHERE k = ANY($1)");
}

/// Runs a statement with a trap among its keys, and checks its error or its rows.
pub fn spring_one(client: &mut Client, random: &mut Rng) {
    let number = random.usize(..TRAPS.len());
    let mut keys = (0..12).map(|_| random.i32(0..1000)).collect_vec();
    *random.choice(&mut keys).unwrap() = -1 - number as i32;
    let list = keys.iter().join(",");
    let sql = match random.u32(..3) {
        0 => format!("EXECUTE trapped('{{{list}}}')"),
        1 => format!("SELECT * FROM trapped WHERE k IN ({list})"),
        _ => format!("SELECT * FROM trapped WHERE k = {}", keys.iter().format(" OR k = ")),
    };
    match (client.try_rows(&sql), TRAPS[number].code) {
        (Ok(rows), None) => {
            let right = client.rows(&format!("SELECT * FROM plain WHERE k IN ({list})"));
            assert!(rows.iter().sorted().eq(right.iter().sorted()), "{sql}: {rows:?}");
        }
        (Ok(_), Some(_)) => panic!("the trap was not sprung by {sql}"),
        (Err(error), code) => {
            assert_eq!(error.code().map(|code| code.code()), code, "{sql}: {}", describe(&error))
        }
    }
}
