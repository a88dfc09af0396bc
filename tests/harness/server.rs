//! Starting and stopping servers, by way of `scripts/server`.

use std::path::PathBuf;
use std::process::Command;
use std::sync::atomic::{AtomicUsize, Ordering};

use postgres::{Client, Config, NoTls};

use crate::Sql;

/// The setting that loads the library into every connection.
pub const PRELOAD: &str = "shared_preload_libraries=pg_orprune";

/// A server on a private socket. One that was started here is deleted when it is dropped.
pub struct Server {
    name: String,
    owned: bool,
}

impl Server {
    /// The server that `scripts/with-server` started. It preloads the library.
    pub fn shared() -> Self {
        Self { name: "main".into(), owned: false }
    }

    /// Starts another server, with only these `name=value` settings.
    pub fn start(settings: &[&str]) -> Self {
        Self::launch("start", settings)
    }

    /// Starts a hot standby of this server, with the same settings.
    pub fn start_standby(&self) -> Self {
        Self::launch("standby", &[&self.name])
    }

    fn launch(action: &str, arguments: &[&str]) -> Self {
        static STARTED: AtomicUsize = AtomicUsize::new(0);
        let number = STARTED.fetch_add(1, Ordering::Relaxed);
        let server = Self { name: format!("{}-{number}", std::process::id()), owned: true };
        assert!(server.control(action, arguments), "the server did not start");
        server
    }

    pub fn restart(&self) {
        assert!(self.control("restart", &[]), "the server did not restart");
    }

    /// Starts it after [`Self::stop`], on whatever data it has now.
    pub fn start_again(&self) {
        assert!(self.control("resume", &[]), "the server did not start");
    }

    /// The directory of its socket, log and `data/`.
    pub fn home(&self) -> PathBuf {
        let stage = std::env::var_os("ORPRUNE_STAGE").expect("run this under scripts/with-server");
        PathBuf::from(stage).join("servers").join(&self.name)
    }

    pub fn log(&self) -> String {
        std::fs::read_to_string(self.home().join("server.log")).expect("the log is readable")
    }

    /// A database that already exists.
    pub fn database(&self, name: &str) -> Database {
        Database { host: self.home(), name: name.into() }
    }

    /// A new, empty database, in place of any other of that name.
    pub fn create_database(&self, name: &str) -> Database {
        let mut admin = self.database("postgres").connect();
        admin.run(&format!(r#"DROP DATABASE IF EXISTS "{name}" WITH (FORCE)"#));
        admin.run(&format!(r#"CREATE DATABASE "{name}""#));
        self.database(name)
    }

    pub fn stop(&self) {
        assert!(self.control("stop", &[]), "the server did not stop");
    }

    /// Runs its arguments as a command of the user who owns the server's files.
    pub fn as_owner(&self) -> Command {
        self.script("run")
    }

    fn control(&self, action: &str, settings: &[&str]) -> bool {
        self.script(action).args(settings).status().is_ok_and(|status| status.success())
    }

    fn script(&self, action: &str) -> Command {
        let mut command = Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../scripts/server"));
        command.args([action, &self.name]);
        command
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        // After a failure the server stays, so that with-server can report a crash from its log.
        if self.owned && !std::thread::panicking() {
            self.control("remove", &[]);
        }
    }
}

/// The address of one database on a throwaway server.
#[derive(Clone)]
pub struct Database {
    host: PathBuf,
    name: String,
}

impl Database {
    pub fn config(&self) -> Config {
        let mut config = Config::new();
        config.host_path(&self.host).user("postgres").dbname(&self.name);
        config
    }

    pub fn connect(&self) -> Client {
        self.config().connect(NoTls).expect("the server accepts connections")
    }

    /// One of the server's client programs, such as pgbench, aimed at this database.
    pub fn program(&self, name: &str) -> Command {
        let mut command = Command::new(name);
        command.env("PGHOST", &self.host).env("PGDATABASE", &self.name);
        command
    }

    /// Statements that make this database known to another as a postgres_fdw server.
    pub fn as_foreign_server(&self, name: &str) -> String {
        format!(
            "CREATE EXTENSION IF NOT EXISTS postgres_fdw;
             CREATE SERVER {name} FOREIGN DATA WRAPPER postgres_fdw
                 OPTIONS (host '{}', port '5432', dbname '{}');
             CREATE USER MAPPING FOR postgres SERVER {name};",
            self.host.display(),
            self.name
        )
    }
}
