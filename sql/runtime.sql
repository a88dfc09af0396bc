-- Keys that are known only when the plan is run.
\i sql/helpers.psql
CREATE TABLE t (k int, v int, PRIMARY KEY (k, v)) PARTITION BY RANGE (k);
CREATE TABLE t_0 PARTITION OF t FOR VALUES FROM (0) TO (1000);
CREATE TABLE t_1 PARTITION OF t FOR VALUES FROM (1000) TO (2000);
CREATE TABLE t_2 PARTITION OF t FOR VALUES FROM (2000) TO (3000);
INSERT INTO t SELECT k, v FROM generate_series(0, 2999) k, generate_series(1, 3) v;
ANALYZE t;
-- The shards that were started, with the rows that each returned.
CREATE FUNCTION started(query text) RETURNS text LANGUAGE sql AS $$
    SELECT string_agg(format('%s: %s', node ->> 'Relation Name', (node ->> 'Actual Rows')::numeric::int), ', '
                      ORDER BY node ->> 'Relation Name')
    FROM plan_nodes(query, 'ANALYZE') AS node WHERE node ->> 'Node Type' LIKE '%Scan' AND node ? 'Relation Name'
$$;
CREATE FUNCTION splits(query text) RETURNS bigint LANGUAGE sql AS $$
    SELECT count(*) FROM plan_nodes(query) AS node WHERE node ->> 'Custom Plan Provider' = 'KeySplit'
$$;
SET plan_cache_mode = force_generic_plan;

-- Each shard has a slice of its own, and those with an empty one are not started.
PREPARE list (int[]) AS SELECT * FROM t WHERE v=3 AND k = ANY($1);
SELECT shard, condition FROM scans($$EXECUTE list('{1,2001,2}')$$);
SELECT node ->> 'Subplans Removed' AS removed FROM plan_nodes($$EXECUTE list('{1,2001,2}')$$) node WHERE node ? 'Subplans Removed';
EXECUTE list('{1,2001,2}');
SELECT keys, started(format('EXECUTE list(%L)', keys)), same_rows(format('EXECUTE list(%L)', keys))
FROM unnest(ARRAY[NULL, '{}', '{NULL}', '{5,5,NULL,5}', '{{1,1001},{2,9999}}', '[3:4]={2001,-1}']) AS keys;

-- The plan follows ATTACH and DETACH.
CREATE TABLE t_3 (LIKE t);
INSERT INTO t_3 VALUES (3001, 3);
ALTER TABLE t ATTACH PARTITION t_3 FOR VALUES FROM (3000) TO (4000);
EXECUTE list('{1,3001}');
ALTER TABLE t DETACH PARTITION t_3;
EXECUTE list('{1,3001}');

-- A plan in use goes on when the switch is turned off.
CREATE FUNCTION open_keys(keys int[]) RETURNS refcursor LANGUAGE plpgsql AS $$
DECLARE
    c refcursor := 'c';
    unrelated int := 3;
BEGIN
    OPEN c FOR SELECT * FROM t WHERE k = ANY(keys) AND v = unrelated;
    RETURN c;
END $$;
BEGIN;
SELECT open_keys('{1,1001,2001}');
FETCH 1 FROM c;
SET LOCAL enable_or_clause_arm_pruning = off;
FETCH ALL FROM c;
COMMIT;

-- PL/pgSQL's other variables are fetched when needed: one is a NULL row, and one cannot be fetched.
CREATE FUNCTION with_rows(keys int[], assign boolean) RETURNS bigint LANGUAGE plpgsql AS $$
DECLARE
    typed t;
    untyped record;
BEGIN
    IF assign THEN
        SELECT * INTO untyped FROM t WHERE k = 1 AND v = 1;
    END IF;
    RETURN (SELECT count(CASE WHEN assign THEN untyped.v ELSE v END) FROM t WHERE k = ANY(keys) AND v <> coalesce(typed.v, 2));
END $$;
SELECT with_rows('{1,1001}', true), with_rows('{1,1001}', false);

-- Changes; the form for a nullable column; two lists; a parameter used only in a subquery.
PREPARE change (int[]) AS UPDATE t SET v = v + 10 WHERE k = ANY($1) RETURNING *;
PREPARE remove (int[]) AS DELETE FROM t WHERE k = ANY($1) RETURNING *;
PREPARE nullable (int[]) AS SELECT * FROM t WHERE k = ANY($1) OR (k IS NULL AND array_position($1, NULL) IS NOT NULL);
PREPARE two (int[], int[]) AS SELECT * FROM t WHERE k = ANY($1) AND k = ANY($2);
PREPARE elsewhere (int[], int, int) AS
    SELECT k, (SELECT $3 + v) FROM t WHERE k = ANY($1) UNION ALL SELECT $2, 0 FROM t WHERE k = ANY($1);
SELECT statement, started('EXECUTE ' || statement), same_rows('EXECUTE ' || statement) FROM (VALUES
    ($$nullable('{1,1001,NULL}')$$), ($$two('{1,2,1001}', '{2,2001}')$$), ($$elsewhere('{1,2}', 7, 8)$$)
) AS cases (statement);
SELECT same_rows($$EXECUTE change('{1,1001}')$$), same_rows($$EXECUTE remove('{1,1001}')$$);

-- Parameter lists, and ORs of parameters.
SELECT 'PREPARE listed AS SELECT * FROM t WHERE v=1 AND k IN (' || arms('$%s::int', 8, ',') || ')' \gexec
SELECT 'PREPARE ored AS SELECT * FROM t WHERE ' || arms('(k=$%s AND v=1)', 8) \gexec
SELECT 'PREPARE pairs AS SELECT * FROM t WHERE ' || arms('(k=$%s AND v=$9)', 7) || ' OR (k=$8 AND v=$10)' \gexec
SELECT shard, condition FROM scans('EXECUTE listed(1, 2, 3, 3, NULL, 1001, 1002, 9999)');
SELECT shard, condition FROM scans('EXECUTE ored(1, 2, 3, 3, NULL, 1001, 1002, 9999)');
SELECT * FROM scans('EXECUTE pairs(1, 2, 3, 3, NULL, 1001, 9999, 1002, 1, 2)');
SELECT same_rows('EXECUTE listed(1, 2, 3, 3, NULL, 1001, 1002, 9999)'), same_rows('EXECUTE ored(1, 2, 3, 3, NULL, 1001, 1002, 9999)');
EXECUTE pairs(1, 2, 3, 3, NULL, 1001, 9999, 1002, 1, 2);

-- A stable expression is split at startup.
SET app.keys = '1,2001';
\set q 'SELECT * FROM t WHERE k = ANY(string_to_array(current_setting(''app.keys''), '','')::int[])'
SELECT started(:'q'), splits(:'q');
-- So is a cast that cannot raise.
PREPARE widened (smallint[]) AS SELECT * FROM t WHERE k = ANY($1::int[]);
SELECT started($$EXECUTE widened('{1,2001}')$$);
-- One that does raise is put off until a scan needs it, also in a parallel plan.
PREPARE guarded (text) AS SELECT * FROM t WHERE $1 ~ '^[0-9,]+$' AND k = ANY(string_to_array($1, ',')::int[]) AND v=1;
EXECUTE guarded('oops');
SELECT started($$EXECUTE guarded('1,2001')$$);
EXECUTE guarded('1,99999999999');
BEGIN;
SET LOCAL parallel_setup_cost = 0;
SET LOCAL parallel_tuple_cost = 0;
SET LOCAL min_parallel_table_scan_size = 0;
PREPARE all_or_some (text) AS SELECT count(*) FROM t WHERE $1 = '*' OR k = ANY(string_to_array($1, ',')::int[]);
EXECUTE all_or_some('*');
EXECUTE all_or_some('1,2');
COMMIT;
CREATE TABLE empty (k int) PARTITION BY HASH (k);
CALL hash_partitions('empty', 2);
PREPARE from_setting AS SELECT * FROM empty WHERE k = ANY(string_to_array(current_setting('app.keys'), ',')::int[]);
EXECUTE from_setting;
SET app.keys = 'oops';
EXECUTE from_setting;
-- A setting that changes while the statement runs is followed.
SET app.keys = '1';
BEGIN;
DECLARE late CURSOR FOR :q AND v=1;
SET app.keys = '2001';
FETCH ALL FROM late;
COMMIT;
SELECT same_rows($$SELECT set_config('app.keys', i::text, true),
    (SELECT sum(k) FROM t WHERE k = ANY(string_to_array(current_setting('app.keys'), ',')::int[]) AND v < i)
    FROM generate_series(2, 4) i$$);

-- A slice does not take the number of a parameter that the planner has already moved out of sight.
PREPARE sets (int[], int) AS (SELECT 0 UNION ALL SELECT $2 LIMIT 10) UNION SELECT k FROM t WHERE k = ANY($1) ORDER BY 1;
EXECUTE sets('{1,2}', 55);

-- A subquery's array is split when it is known, and again when it changes.
\set q 'SELECT * FROM t WHERE k = ANY(ARRAY(SELECT i * 700 FROM generate_series(0, 2) i))'
SELECT started(:'q'), splits(:'q'), same_rows(:'q');
\set q 'SELECT n, (SELECT sum(k) FROM t WHERE v=1 AND k = ANY(ARRAY(SELECT i * 700 FROM generate_series(1, n) i))) FROM generate_series(0, 3) n'
:q;
SELECT splits(:'q');
\set q 'SELECT (SELECT sum(k) FROM t WHERE v=1 AND k = ANY(keys)) FROM (VALUES (''{1,1001}''::int[]), (NULL), (''{2002}'')) o (keys)'
:q;
SELECT splits(:'q');
SELECT min(k), max(k) FROM t WHERE k = ANY(ARRAY(SELECT i * 700 FROM generate_series(1, 3) i));

-- Parallel plans.
BEGIN;
SET LOCAL parallel_setup_cost = 0;
SET LOCAL parallel_tuple_cost = 0;
SET LOCAL min_parallel_table_scan_size = 0;
SET LOCAL parallel_leader_participation = off;
SET LOCAL enable_indexscan = off;
SET LOCAL enable_bitmapscan = off;
PREPARE parallel (int[]) AS SELECT count(*), sum(k) FROM t WHERE k = ANY($1) OR k = ANY(ARRAY(SELECT 2001));
SELECT count(*) AS gathers FROM plan_nodes($$EXECUTE parallel('{1,1001}')$$) node WHERE node ->> 'Node Type' = 'Gather';
EXECUTE parallel('{1,1001}');
COMMIT;

-- Keys in unnest or VALUES: shards without keys are not started, and none is read whole.
DO $$ BEGIN
    FOR i IN 1..30 LOOP
        EXECUTE format('CREATE TABLE t_more_%s PARTITION OF t FOR VALUES FROM (%s) TO (%s)', i, 10000 + i, 10001 + i);
    END LOOP;
END $$;
ANALYZE t;
PREPARE semi (int[]) AS SELECT * FROM t WHERE k IN (SELECT unnest($1));
PREPARE zipped (int[], int[]) AS SELECT * FROM t JOIN unnest($1, $2) AS u (k, v) USING (k, v);
PREPARE outer_keys (int[]) AS SELECT * FROM unnest($1) AS u (k) LEFT JOIN t USING (k);
PREPARE outer_rows (int[]) AS SELECT * FROM t LEFT JOIN unnest($1) AS u (k) USING (k);
PREPARE anti (int[]) AS SELECT * FROM t WHERE NOT EXISTS (SELECT FROM unnest($1) AS u (k) WHERE u.k = t.k);
PREPARE listed_rows (int) AS SELECT * FROM t JOIN (VALUES (1, 1), ($1, 2), (1, 1), (NULL, 1)) AS u (k, v) USING (k, v);
PREPARE update_from (int[], int[]) AS UPDATE t SET v = u.v FROM unnest($1, $2) AS u (k, v) WHERE t.k = u.k AND t.v = 1 RETURNING t.*;
SET plan_cache_mode = force_custom_plan;
CREATE VIEW joined AS SELECT statement, regexp_replace(started('EXECUTE ' || statement), ', t_more.*', ' and more') AS started,
    same_rows('EXECUTE ' || statement) FROM (VALUES
    ($$semi('{1,1,2001}')$$), ($$zipped('{1,1,1001,2001}', '{1,1,2}')$$), ($$outer_keys('{1,NULL,9999}')$$),
    ($$outer_rows('{1}')$$), ($$anti('{1}')$$), ($$listed_rows(2001)$$)
) AS cases (statement);
TABLE joined;
SELECT same_rows($$EXECUTE update_from('{1,1001}', '{7,8}')$$);
SET plan_cache_mode = force_generic_plan;
TABLE joined;
SELECT same_rows($$EXECUTE update_from('{1,1001}', '{7,8}')$$);

-- A filter that can raise is not run on keys that the join would not have asked for.
SELECT same_rows($$SELECT * FROM t JOIN unnest('{1,2,50}'::int[], '{t,t,f}'::bool[]) AS u (a, b) ON k = a WHERE b AND 1 / (k - 50) < 9$$);

-- Sub-partitions, keyed below a table that is not.
CREATE TABLE m (day int, k int) PARTITION BY LIST (day);
CREATE TABLE m_1 PARTITION OF m FOR VALUES IN (1) PARTITION BY HASH (k);
CREATE TABLE m_2 (k int, day int) PARTITION BY HASH (k);
ALTER TABLE m ATTACH PARTITION m_2 FOR VALUES IN (2);
CREATE TABLE m_3 PARTITION OF m FOR VALUES IN (3);
CALL hash_partitions('m_1', 2);
CALL hash_partitions('m_2', 4);
INSERT INTO m SELECT day, k FROM generate_series(1, 3) day, generate_series(1, 9) k;
PREPARE below (int[]) AS SELECT * FROM m WHERE k = ANY($1);
SELECT started($$EXECUTE below('{1,2}')$$), same_rows($$EXECUTE below('{1,2}')$$);

-- One key stands for its whole partition, so it must not meet another condition on the key: 2 fails
-- the test that 22 passes.
CREATE TABLE l (k int) PARTITION BY LIST (k);
CREATE TABLE l_1 PARTITION OF l FOR VALUES IN (11);
CREATE TABLE l_2 PARTITION OF l FOR VALUES IN (2, 22);
INSERT INTO l VALUES (11), (2), (22);
PREPARE beside (int[]) AS SELECT * FROM l WHERE k = ANY($1) AND k > 10;
PREPARE inside (int[]) AS SELECT * FROM l WHERE (k = ANY($1) AND k > 10) OR k = 11;
PREPARE alone (int[]) AS SELECT * FROM l WHERE k = ANY($1);
EXECUTE beside('{2,22}');
EXECUTE inside('{2,22}');
SELECT started($$EXECUTE alone('{2,22}')$$);
-- The same for a column that the batch tests twice.
SELECT 'PREPARE twice AS SELECT * FROM t WHERE ' || arms('(k=$%1$s AND v=$9 AND k=$1%1$s)', 7) || ' OR (k=$8 AND v=$10 AND k=$18)' \gexec
EXECUTE twice(1, 2, 0, 0, 0, 0, 0, 0, 1, 1, 2001, 2, 5, 5, 5, 5, 5, 5);

-- With the default plan cache, a statement that a stock server stops planning goes generic here too.
RESET plan_cache_mode;
PREPARE few AS SELECT * FROM t WHERE k < 3000 AND ((k=$1 AND v=$2) OR (k=$3 AND v=$4));
PREPARE many (int[]) AS SELECT * FROM t WHERE k < 3000 AND v=1 AND k = ANY($1);
DO $$ BEGIN
    FOR i IN 1..10 LOOP
        EXECUTE 'EXECUTE few(1, 1, 1001, 2)';
        EXECUTE format('EXECUTE many(%L)', ARRAY(SELECT generate_series(1, 3000, 200)));
    END LOOP;
END $$;
SELECT name, custom_plans, generic_plans FROM pg_prepared_statements WHERE name IN ('few', 'many') ORDER BY name;

-- The server hands a plan only the values that its scans use, and prunes by the others unchecked.
-- So the scans must go on testing a list that it prunes by: in a worker, and on a rescan.
RESET ALL;
CREATE TABLE spread (k int) PARTITION BY HASH (k);
CALL hash_partitions('spread', 32);
INSERT INTO spread SELECT generate_series(1, 1000);
ANALYZE spread;
SELECT same_rows('SELECT (SELECT count(*) FROM spread WHERE k = ANY(ARRAY[x, x, x, x, x, x, x, x])) FROM generate_series(1, 20) x');
SET parallel_setup_cost = 0;
SET parallel_tuple_cost = 0;
SET min_parallel_table_scan_size = 0;
SET parallel_leader_participation = off;
SELECT format('SELECT count(*) FROM spread WHERE k = ANY(ARRAY[%s])', arms('(SELECT %s)', 8, ', ')) \gexec
CREATE INDEX ON spread (k);
SELECT count(*) AS gathers FROM plan_nodes('SELECT count(*) FROM spread WHERE k IN (1, 2, 3) AND (k <> 0 OR k = (SELECT 0))') node
WHERE node ->> 'Node Type' = 'Gather';
