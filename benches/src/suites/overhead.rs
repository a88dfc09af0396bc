//! What the library costs a statement with nothing to prune, in instructions under callgrind.

use std::process::Stdio;

use orprune_harness::{Server, Sql, hash_partitions};

use crate::bench::Bench;
use crate::report::Target::AtMost;
use crate::report::{Report, judged};

const STATEMENTS: [&str; 5] = [
    "SELECT 1",
    "SELECT * FROM plain WHERE k = 7 AND v = 3",
    "SELECT * FROM hashed WHERE k = 7 AND v = 3",
    "SELECT * FROM hashed WHERE k = 7 AND v IN (3, 4)",
    "SELECT * FROM hashed a JOIN plain b USING (k, v) WHERE k = 7 AND a.ctid <> b.ctid",
];

/// Subtracting a short run from a long one leaves out start-up and the filling of caches.
const REPEATS: [usize; 2] = [10, 210];

pub fn run(bench: &mut Bench) {
    let statements = if bench.quick { &STATEMENTS[2..3] } else { &STATEMENTS };
    let columns = "Statement | Without the library | With it | Ratio | Target";
    let mut report = Report::new("Instructions for a statement with nothing to prune", columns);
    let mut stopped = None;
    for sql in statements.iter().filter(|sql| bench.begin(&format!("instructions for {sql}"))) {
        let server = stopped.get_or_insert_with(stopped_server);
        let [without, with] = ["", "pg_orprune"].map(|library| {
            // The first start after a statement is new does extra work, such as setting hint bits.
            instructions(server, library, sql, 1);
            let [short, long] = REPEATS.map(|repeats| instructions(server, library, sql, repeats));
            (long - short) / (REPEATS[1] - REPEATS[0]) as f64
        });
        report.row(format!(
            "`{sql}` | {without:.0} | {with:.0} | {}",
            judged(with / without, AtMost(1.02))
        ));
    }
}

fn stopped_server() -> Server {
    let server = Server::start(&["shared_buffers=16MB"]);
    server.database("postgres").connect().run(&format!(
        "CREATE TABLE plain (k int, v int, PRIMARY KEY (k, v));
         CREATE TABLE hashed (LIKE plain INCLUDING ALL) PARTITION BY HASH (k);
         {}
         INSERT INTO plain SELECT * FROM generate_series(1, 5000) k, generate_series(1, 10) v;
         INSERT INTO hashed SELECT * FROM plain;
         ANALYZE;",
        hash_partitions("hashed", 64)
    ));
    server.stop();
    server
}

/// Counts a whole single-user server, from start to exit.
fn instructions(server: &Server, library: &str, sql: &str, repeats: usize) -> f64 {
    let (input, counts) = (server.home().join("input.sql"), server.home().join("callgrind.out"));
    std::fs::write(&input, format!("{sql}\n").repeat(repeats)).expect("the stage is writable");
    let mut command = server.as_owner();
    command
        .args(["valgrind", "--quiet", "--tool=callgrind"])
        .arg(format!("--callgrind-out-file={}", counts.display()))
        .args(["postgres", "--single", "-c", "exit_on_error=on", "-c"])
        .arg(format!("shared_preload_libraries={library}"))
        .arg("-D")
        .arg(server.home().join("data"))
        .stdin(std::fs::File::open(input).expect("it was just written"))
        .stdout(Stdio::null());
    let output = command.arg("postgres").output().expect("valgrind runs");
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));

    let counts = std::fs::read_to_string(counts).expect("callgrind wrote its counts");
    let total = counts.lines().find_map(|line| line.strip_prefix("summary: "));
    total.expect("callgrind gives a total").trim().parse().expect("a number")
}
