//! A Citus coordinator and its workers, which reach each other by their private sockets.

use std::sync::Mutex;

use crate::{Database, Server, Sql};

/// The libraries of a node that prunes.
pub const WITH_LIBRARY: &str = "shared_preload_libraries=citus,pg_orprune";

const SETTINGS: [&str; 6] = [
    "citus.enable_statistics_collection=off",
    // Citus would otherwise set up certificates.
    "citus.node_conninfo=sslmode=disable",
    // Moves and splits replicate logically, and each database has a Citus daemon.
    "wal_level=logical",
    "max_worker_processes=64",
    "max_connections=300",
    "jit=off",
];

pub struct Cluster {
    pub coordinator: Server,
    pub workers: Vec<Server>,
}

impl Cluster {
    /// Each worker is given by its `shared_preload_libraries`. All nodes get `settings`.
    pub fn start(workers: &[&str], settings: &[&str]) -> Self {
        let start = |libraries: &str| {
            let server = Server::start(&[&[libraries], &SETTINGS[..], settings].concat());
            let mut admin = server.database("postgres").connect();
            // This is how a node connects to itself.
            let home = server.home();
            admin.run(&format!("ALTER SYSTEM SET citus.local_hostname = '{}'", home.display()));
            // Newer servers must be told that a split may decode through Citus.
            let plugins = "SELECT setting FROM pg_settings WHERE name = 'output_plugin_libraries'";
            if !admin.rows(plugins).is_empty() {
                admin.run("ALTER SYSTEM SET output_plugin_libraries = pgoutput, citus");
            }
            server.restart();
            server
        };
        Self {
            coordinator: start(WITH_LIBRARY),
            workers: workers.iter().copied().map(start).collect(),
        }
    }

    /// A new database on every node, joined into a cluster. Gives the coordinator's.
    pub fn create_database(&self, name: &str) -> Database {
        // Adding a node rewrites its roles, which all databases share.
        static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
        let _turn = ONE_AT_A_TIME.lock();
        for server in self.workers.iter().chain([&self.coordinator]) {
            server.create_database(name).connect().run("CREATE EXTENSION citus");
        }
        let database = self.coordinator.database(name);
        let mut client = database.connect();
        client.run(&format!("SELECT citus_set_coordinator_host({})", address(&self.coordinator)));
        for worker in &self.workers {
            client.run(&format!("SELECT citus_add_node({})", address(worker)));
        }
        database
    }
}

/// A node as Citus's functions take it: `'host', port`.
pub fn address(server: &Server) -> String {
    format!("'{}', 5432", server.home().display())
}
