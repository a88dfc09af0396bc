//! `orprune.check_bounds()`, which a DBA runs before setting `orprune.trust_foreign_bounds`.

pgrx::extension_sql_file!("foreign_bounds.sql", name = "check_bounds");
