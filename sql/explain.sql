-- orprune.explain() and orprune.feedback.
\i sql/helpers.psql
CREATE FUNCTION outcomes(query text, params text[] DEFAULT NULL) RETURNS SETOF jsonb LANGUAGE sql AS $$
    SELECT jsonb_array_elements(orprune.explain(query, params) -> 'arm_pruning') - 'time_ms'
$$;
CREATE TABLE t (k int, v int, s text) PARTITION BY HASH (k);
CALL hash_partitions('t', 4);
CREATE TABLE plain (k int, v int);

-- Applied: each arm ends up on one shard, and a second alias finds them all in the cache.
SELECT outcomes('SELECT * FROM t WHERE ' || arms('(k = %s AND v = %1$s)', 100));
SELECT jsonb_typeof(orprune.explain('SELECT * FROM t WHERE k IN (1, 2, 3)') #> '{arm_pruning, 0, time_ms}') AS time_ms;
SELECT orprune.explain(format('SELECT * FROM t a, t b WHERE a.k IN (%s) AND b.k IN (%1$s)', arms('%s', 50, ','))) -> 'reachability_cache' AS cache;
SELECT outcomes('SELECT * FROM t a, t b WHERE a.k IN (1, 2, 3) AND b.v = 1');
SELECT orprune.explain('SELECT * FROM plain WHERE k IN (1, 2)');
SELECT outcomes('SELECT min(k), max(k) FROM t WHERE k IN (1, 2, 3)');

-- Only lists inside the arms shrink.
SELECT outcomes(format('SELECT * FROM t WHERE (v = 1 AND k IN (%s)) OR (v = 2 AND k IN (0, %1$s))', arms('%s', 20, ',')));

-- A tree is one entry, counted at its leaves.
CREATE TABLE tree (k int, v int) PARTITION BY LIST (k);
CREATE TABLE tree_a PARTITION OF tree FOR VALUES IN (1) PARTITION BY HASH (v);
CREATE TABLE tree_b PARTITION OF tree FOR VALUES IN (2) PARTITION BY HASH (v);
CALL hash_partitions('tree_a', 2);
CALL hash_partitions('tree_b', 2);
SELECT outcomes('SELECT * FROM tree WHERE ' || arms('(k = 1 AND v = %s) OR (k = 2 AND v = %1$s)', 10));
SELECT outcomes('SELECT * FROM tree WHERE (k = 1 AND v IN (1, 2, 3, 4, 5)) OR (k = 2 AND v IN (1, 2, 3, 4))');

-- Every kind of statement is planned, and none is run.
INSERT INTO t VALUES (1, 1, 'x');
SELECT outcomes(query) FROM (VALUES
    ('UPDATE t SET v = 0 WHERE k IN (1, 2, 3)'),
    ('/* first */ delete FROM T where K in (1, 2, 3); -- last'),
    ('INSERT INTO plain SELECT k, v FROM t WHERE k IN (1, 2, 3)'),
    ('MERGE INTO t USING (SELECT 1) s ON k IN (1, 2, 3) WHEN MATCHED THEN DELETE')) AS queries (query);
SELECT *, (SELECT count(*) FROM plain) FROM t;

-- Splits at run time show their phase.
CREATE TABLE wide (k int PRIMARY KEY) PARTITION BY HASH (k);
CALL hash_partitions('wide', 32);
SELECT outcomes('SELECT * FROM t WHERE k = ANY($1)');
SELECT outcomes('SELECT * FROM t WHERE k = ANY($1)', ARRAY['{1,2,3}']);
SELECT outcomes('SELECT * FROM t WHERE k = ANY(ARRAY(SELECT k FROM plain))');
SELECT outcomes('SELECT * FROM wide JOIN unnest($1::int[]) AS keys (k) USING (k)');
SELECT outcomes('SELECT * FROM t JOIN unnest($1::int[]) AS keys (k) USING (k)');
SELECT outcomes('SELECT * FROM t WHERE k IN (1, 2, 3) AND k = ANY($1)');

-- Each gate, by its reason.
CREATE TABLE pair (a int, b int) PARTITION BY HASH (a, b);
CALL hash_partitions('pair', 2);
CREATE TABLE kin (k int);
CREATE TABLE kin_1 () INHERITS (kin);
CREATE TABLE span (k int) PARTITION BY RANGE (k);
CREATE TABLE span_0 PARTITION OF span FOR VALUES FROM (0) TO (10);
CREATE TABLE span_1 PARTITION OF span FOR VALUES FROM (10) TO (20);
CREATE EXTENSION file_fdw;
CREATE SERVER files FOREIGN DATA WRAPPER file_fdw;
CREATE TABLE far (k int) PARTITION BY LIST (k);
CREATE FOREIGN TABLE far_1 PARTITION OF far FOR VALUES IN (1) SERVER files OPTIONS (filename '/dev/null');
CREATE FOREIGN TABLE far_2 PARTITION OF far FOR VALUES IN (2) SERVER files OPTIONS (filename '/dev/null');
SELECT filter, outcomes('SELECT * FROM ' || filter) ->> 'reason' AS reason FROM (VALUES
    ('span WHERE k IN (50, 60)'),
    ('t WHERE k > 1'),
    ('kin WHERE k IN (1, 2)'),
    ('t WHERE v IN (1, 2)'),
    ('t JOIN plain ON t.v = 1 OR plain.v = 2'),
    ('t WHERE abs(k) IN (1, 2)'),
    ('t WHERE k IN (1.5, 2.5)'),
    ('span WHERE k % 2 = 0 OR k % 3 = 0'),
    ('t WHERE k < 1 OR k > 5'),
    ('pair WHERE a IN (1, 2)'),
    ('t WHERE k = $1 OR k = $2'),
    ('span WHERE k > 1 OR k < 15'),
    ('far WHERE k IN (1, 2)'),
    ('t WHERE (k = 1 AND v = 1 / $1) OR (k = 3 AND v = 2)'),
    ('t WHERE k IN (1, 2, 3) AND random() < 0.5')) AS filters (filter);
SELECT outcomes('SELECT * FROM t WHERE k = v OR k = v + 1') ->> 'reason' AS reason;
SELECT outcomes($$SELECT * FROM t WHERE k <> 1 OR k IS DISTINCT FROM 2$$) ->> 'reason' AS reason;
SELECT outcomes('SELECT * FROM t WHERE ' || arms('k = %s OR v = %1$s AND (', 120, '') || 'k = 0' || repeat(')', 120)) ->> 'reason' AS reason;
SET orprune.trust_foreign_bounds = on;
SELECT outcomes('SELECT * FROM far WHERE k IN (1, 2)');
SET enable_or_clause_arm_pruning = off;
SELECT outcomes('SELECT * FROM t, span WHERE t.k IN (1, 2, 3) AND span.k = 50');
RESET enable_or_clause_arm_pruning;

-- Bad input.
SELECT orprune.explain('SELECT * FROM t WHERE k = = 1');
SELECT orprune.explain('SELECT nothing FROM t');
SELECT orprune.explain(' -- nothing');
SELECT orprune.explain(NULL);
SELECT orprune.explain('SELECT 1; SELECT 2');
SELECT orprune.explain('DROP TABLE t');
SELECT orprune.explain('SELECT * INTO copy FROM t');
SELECT orprune.explain('SELECT * FROM t WHERE k = $1', '{1, 2}');
SELECT orprune.explain('SELECT * FROM t WHERE k = $1', '{one}');

-- The privileges of EXPLAIN, with values and without.
CREATE ROLE regress_explain_reader;
GRANT SELECT (k) ON t TO regress_explain_reader;
SET ROLE regress_explain_reader;
SELECT outcomes('SELECT k FROM t WHERE k = 1');
SELECT orprune.explain('SELECT k FROM t WHERE v = 1');
SELECT orprune.explain('DELETE FROM t WHERE k = $1');
SELECT orprune.explain('SELECT pg_read_file(k::text) FROM t');
RESET ROLE;
DROP OWNED BY regress_explain_reader;
DROP ROLE regress_explain_reader;

-- Feedback is sent for a statement that has a sharded table.
SET orprune.feedback = notice;
SELECT count(*) FROM plain;
SELECT count(*) FROM t WHERE v IN (-1, -2);
SET orprune.feedback = log;
SELECT count(*) FROM t WHERE v IN (-1, -2);
SET orprune.feedback = loud;
