//! Gives each shard only the arms that can match there.

pgrx::pg_module_magic!(name, version);
