//! The reports agree with the real plan, on the same random statements.

use std::cell::{Cell, RefCell};

use orprune_harness::{Server, Sql, option};
use proptest::test_runner::{TestCaseError, TestRunner};

use crate::oracle::Oracle;
use crate::{cases, layouts};

/// Raises if a report fails or contradicts the plan. Says whether the plan scans some shards and
/// not others; NULL if it cannot be compared, for EXPLAIN fails or the table is there twice.
const AGREEMENT: &str = r#"
CREATE EXTENSION pg_orprune;
CREATE FUNCTION agreement(query text) RETURNS boolean LANGUAGE plpgsql AS $$
DECLARE
    plan jsonb;
    stats jsonb;
    whole jsonb;
    scanned text[];
    with_arms text[];
BEGIN
    BEGIN
        EXECUTE 'EXPLAIN (FORMAT JSON) ' || query INTO plan;
    EXCEPTION WHEN OTHERS THEN
        RETURN NULL;
    END;
    PERFORM orprune.explain(query);
    stats := (SELECT jsonb_agg(s) FROM orprune.conjunct_stats(query) s);
    with_arms := ARRAY(SELECT relname FROM orprune.shard_arms(query) JOIN pg_class ON oid = shard::regclass);
    whole := jsonb_path_query_array(stats, '$[*] ? (@.conjunct_no == null)');
    IF jsonb_array_length(whole) IS DISTINCT FROM 1 THEN
        RETURN NULL;
    END IF;

    -- A foreign scan that also aggregates has no name of its own.
    scanned := ARRAY(
        SELECT DISTINCT coalesce(node ->> 'Relation Name', substring(node ->> 'Relations' FROM '\((\w+)'))
        FROM jsonb_path_query(plan, 'strict $.** ? (exists(@."Node Type"))', silent => true) node
        WHERE node ->> 'Node Type' <> 'ModifyTable' AND node ?| '{Relation Name, Relations}'
          AND node ->> 'Relation Name' IS DISTINCT FROM 'other');
    ASSERT (whole #>> '{0, containers_kept}')::int = cardinality(scanned), format('%s against %s', whole, scanned);
    ASSERT with_arms <@ scanned, format('arms on %s, scans on %s', with_arms, scanned);
    ASSERT NOT jsonb_path_exists(stats, '$[*] ? (@.containers_kept < $n)', jsonb_build_object('n', cardinality(scanned))),
        format('a conjunct prunes a scanned shard: %s', stats);
    RETURN scanned <> '{}' AND (whole #>> '{0, containers_pruned}')::int > 0;
END $$;
"#;

#[test]
fn the_whole_filter_row_agrees_with_the_plan() {
    let cases = option("CASES").unwrap_or(1000);
    let server = Server::start(&crate::SETTINGS);
    let oracle = RefCell::new(Oracle::new(&server));
    oracle.borrow_mut().client().run(AGREEMENT);

    let partly_pruned = Cell::new(0);
    let mut runner = TestRunner::new(crate::config(option("SEED").unwrap_or(1), cases));
    let result = runner.run(&cases::case(layouts::all()), |case| {
        let query = case.script().executions.remove(0);
        for pruning in [true, false].into_iter().filter(|_| !query.starts_with("EXECUTE")) {
            let sql = format!("SELECT agreement($query${query}$query$)");
            let answer =
                oracle.borrow_mut().ask(&case, pruning, sql).map_err(TestCaseError::fail)?;
            partly_pruned.set(partly_pruned.get() + u32::from(answer == ["t"]));
        }
        Ok(())
    });
    crate::fail_on(result, option("SEED").unwrap_or(1));
    println!("{} plans that scan only some shards were compared", partly_pruned.get());
    assert!(cases < 500 || partly_pruned.get() > cases / 20, "too few plans were pruned");
}
