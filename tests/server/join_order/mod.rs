//! Join reordering against a server that does not load the library.

mod gates;
mod generator;

use orprune_harness::{Client, Server, Sql, describe, option};

fn connect(server: &Server, database: &str) -> Client {
    let mut client = server.create_database(database).connect();
    client.run(&generator::schema());
    client.run("SET jit = off");
    client
}

fn sorted_rows(client: &mut Client, query: &str) -> Result<Vec<String>, String> {
    let mut rows = client.try_rows(query).map_err(|error| describe(&error))?;
    rows.sort();
    Ok(rows)
}

/// With costs and every expression, so that any difference shows.
fn full_plan(client: &mut Client, query: &str) -> String {
    client.rows(&format!("EXPLAIN (VERBOSE) {query}")).join("\n")
}

/// `CASES` and `SEED` choose other statements.
#[test]
fn random_joins_keep_their_rows_and_declining_keeps_the_plan() {
    let stock_server = Server::start(&[]);
    let mut stock = connect(&stock_server, "random_joins");
    let mut ours = connect(&Server::shared(), "random_joins");
    ours.run("SET orprune.enable_key_probe = off");
    let (cases, first) = (option("CASES").unwrap_or(250), option::<u64>("SEED").unwrap_or(0) << 32);
    let (mut reordered, mut with_rows) = (0, 0);

    for seed in first..first + cases {
        let generator::Case { settings, query } = generator::case(seed);
        let context = format!("case {seed}:\n{settings}\n{query}");
        stock.run(&settings);
        ours.run(&settings);
        let Ok(rows) = sorted_rows(&mut stock, &query) else { continue };
        let stock_plan = full_plan(&mut stock, &query);

        ours.set_pruning(false);
        ours.run("SET orprune.enable_join_reorder = off");
        assert_eq!(full_plan(&mut ours, &query), stock_plan, "off, {context}");
        ours.run("SET orprune.enable_join_reorder = on; SET orprune.join_reorder_budget = 1");
        assert_eq!(full_plan(&mut ours, &query), stock_plan, "out of budget, {context}");

        ours.run("RESET orprune.join_reorder_budget");
        ours.set_pruning(true);
        assert_eq!(sorted_rows(&mut ours, &query).as_ref(), Ok(&rows), "{context}");
        ours.set_pruning(false);
        let plan = full_plan(&mut ours, &query);
        assert_eq!(full_plan(&mut ours, &query), plan, "again, {context}");
        reordered += u64::from(plan != stock_plan);
        with_rows += u64::from(!rows.is_empty());
    }
    println!("{cases} cases: {reordered} reordered, {with_rows} with rows");
    assert!(reordered > cases / 2 && with_rows > cases / 2, "the cases have lost their edge");
}
