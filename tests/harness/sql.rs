//! Running SQL and reading its results as text.

use postgres::{Client, Error, SimpleQueryMessage, SimpleQueryRow};

/// Shorthands on a connection. They all use the simple protocol and take several statements.
pub trait Sql {
    /// The rows in the order they came, each as its columns joined by `|`.
    fn try_rows(&mut self, sql: &str) -> Result<Vec<String>, Error>;

    #[track_caller]
    fn rows(&mut self, sql: &str) -> Vec<String> {
        match self.try_rows(sql) {
            Ok(rows) => rows,
            Err(error) => panic!("{}\nin: {sql:.2000}", describe(&error)),
        }
    }

    #[track_caller]
    fn run(&mut self, sql: &str) {
        self.rows(sql);
    }

    /// The only row.
    #[track_caller]
    fn value(&mut self, sql: &str) -> String {
        let mut rows = self.rows(sql);
        assert_eq!(rows.len(), 1, "rows returned by {sql}");
        rows.remove(0)
    }

    #[track_caller]
    fn plan(&mut self, sql: &str) -> String {
        self.rows(&format!("EXPLAIN (COSTS OFF) {sql}")).join("\n")
    }

    /// A figure in kilobytes from the kernel's status of this connection's backend.
    #[track_caller]
    fn backend_kilobytes(&mut self, field: &str) -> u64 {
        let pattern = format!("'{field}:\\s*(\\d+)'");
        let figure = format!("SELECT substring(pg_read_file('/proc/self/status') FROM {pattern})");
        self.value(&figure).parse().expect("Linux reports it")
    }

    /// Lets this connection's backend grow by so much and no more.
    #[track_caller]
    fn limit_memory(&mut self, megabytes: u64) {
        let bytes = (self.backend_kilobytes("VmSize") + megabytes * 1024) * 1024;
        let backend = self.value("SELECT pg_backend_pid()");
        // The server runs the command, since only its own user may limit it.
        self.run(&format!(
            "COPY (SELECT) TO PROGRAM 'prlimit --pid {backend} --as={bytes} && cat >/dev/null'"
        ));
    }

    #[track_caller]
    fn set_pruning(&mut self, on: bool) {
        self.run(&format!("SET enable_or_clause_arm_pruning = {on}"));
    }
}

impl Sql for Client {
    fn try_rows(&mut self, sql: &str) -> Result<Vec<String>, Error> {
        let messages = self.simple_query(sql)?;
        let rows = messages.iter().filter_map(|message| match message {
            SimpleQueryMessage::Row(row) => Some(join_columns(row)),
            _ => None,
        });
        Ok(rows.collect())
    }
}

fn join_columns(row: &SimpleQueryRow) -> String {
    let columns: Vec<_> = (0..row.len()).map(|i| row.get(i).unwrap_or("NULL")).collect();
    columns.join("|")
}

/// An error with the server's own words, which its `Display` leaves out.
pub fn describe(error: &Error) -> String {
    error.as_db_error().map_or_else(|| error.to_string(), ToString::to_string)
}

/// Statements that give a hash-partitioned table the partitions `table_0`, `table_1` and so on.
pub fn hash_partitions(table: &str, count: usize) -> String {
    let partition = |i| {
        format!(
            "CREATE TABLE {table}_{i} PARTITION OF {table} \
             FOR VALUES WITH (MODULUS {count}, REMAINDER {i});\n"
        )
    };
    (0..count).map(partition).collect()
}
