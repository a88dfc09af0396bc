-- Each shard's filter, for every shape of arm.
\i sql/helpers.psql
CREATE TABLE t (k int, v int, s text) PARTITION BY LIST (k);
CREATE TABLE t_a PARTITION OF t FOR VALUES IN (1, 11, 21);
CREATE TABLE t_b PARTITION OF t FOR VALUES IN (2, 12);
CREATE TABLE t_null PARTITION OF t FOR VALUES IN (NULL);
CREATE TABLE t_rest PARTITION OF t DEFAULT;
INSERT INTO t SELECT k, v, 's' || v FROM unnest('{1,11,21,2,12,3,NULL}'::int[]) k, generate_series(1, 1000) v;
CREATE INDEX ON t (k, v);
ANALYZE t;

-- Before and after; keys 1 and 11 share a shard.
\set q 'SELECT * FROM t WHERE (k=1 AND v=7) OR (k=2 AND v=8) OR (k=11 AND v=9)'
SET enable_or_clause_arm_pruning = off;
SELECT * FROM filters(:'q');
RESET enable_or_clause_arm_pruning;
SELECT * FROM filters(:'q');

-- A lone arm is a plain index scan.
SELECT * FROM scans('SELECT * FROM t WHERE (k=1 AND v=7) OR (k=2 AND v=7)');
SELECT * FROM scans('SELECT * FROM t WHERE (k=1 AND v=7) OR (k=2 AND v=8)');

-- An arm off the key stays everywhere, in its place.
SELECT * FROM filters('SELECT * FROM t WHERE (k=1 AND v=7) OR v=99 OR (k=2 AND v=8)');
-- Under AND, nested, with ranges, with the constant first, with NULL.
SELECT * FROM filters($$SELECT * FROM t WHERE s <> 'x' AND (k=1 OR 2=k)$$);
SELECT * FROM filters('SELECT * FROM t WHERE (v=1 AND (k=1 OR (k=2 AND s IS NULL))) OR (k=12 AND v=2)');
SELECT * FROM filters('SELECT * FROM t WHERE (k > 12 AND v=1) OR (k=2 AND v=2) OR (k IS NULL AND v=3)');
-- Lists, also inside an arm. NULL elements match nothing.
SELECT * FROM filters('SELECT * FROM t WHERE k IN (1, 2, NULL, 11, 5)');
SELECT * FROM filters($$SELECT * FROM t WHERE k = ANY('{{1,2},{12,11}}'::bigint[])$$);
SELECT * FROM filters('SELECT * FROM t WHERE (k IN (1, 2, 11) AND v=1) OR (k=12 AND v=2)');
SELECT * FROM filters($$SELECT * FROM t WHERE k <= ANY('{1,11}')$$);
-- Not arms: FALSE and NULL differ under NOT and in a function.
SELECT * FROM filters('SELECT * FROM t WHERE k NOT IN (1, 2)');
SELECT * FROM filters('SELECT * FROM t WHERE (k=1 OR k=2) IS NULL');

-- What clients send.
SELECT * FROM filters('SELECT * FROM t WHERE (k, v) IN ((1, 7), (2, 8))');
SELECT * FROM filters('SELECT * FROM t WHERE (v, k) IN ((7, 1), (8, 2), (NULL, NULL), (8, 2))');
SELECT * FROM filters('SELECT * FROM t WHERE k IN (1, 2) AND v IN (7, 8)');
SET plan_cache_mode = force_custom_plan;
PREPARE list (int[]) AS SELECT * FROM t WHERE k = ANY($1);
SELECT * FROM filters($$EXECUTE list('{1,2,11}')$$);
PREPARE nullable (int[]) AS SELECT * FROM t WHERE k = ANY($1) OR (k IS NULL AND array_position($1, NULL) IS NOT NULL);
SELECT * FROM filters($$EXECUTE nullable('{1,2,NULL}')$$);
PREPARE pairs (int, int, int, int) AS SELECT * FROM t WHERE (k=$1 AND v=$2) OR (k=$3 AND v=$4);
SELECT * FROM filters('EXECUTE pairs(1, 7, 2, 8)');
RESET plan_cache_mode;

-- Every kind of statement.
\set f '((t.k=1 AND t.v=7) OR (t.k=2 AND t.v=8))'
CREATE VIEW wrapped AS SELECT * FROM t;
SELECT * FROM filters('SELECT * FROM wrapped t WHERE ' || :'f' || ' FOR UPDATE');
SELECT * FROM filters('WITH c AS MATERIALIZED (SELECT * FROM t WHERE ' || :'f' || ') TABLE c');
SELECT * FROM filters('SELECT (SELECT count(*) FROM t WHERE ' || :'f' || ')');
SELECT * FROM filters('SELECT * FROM t, t u WHERE ' || :'f' || ' AND u.k IN (11, 12)');
SELECT * FROM filters('UPDATE t SET v = 0 WHERE ' || :'f');
SELECT * FROM filters('DELETE FROM t WHERE ' || :'f');
SELECT * FROM filters('INSERT INTO t SELECT * FROM t WHERE ' || :'f');
SELECT * FROM filters('MERGE INTO t USING (SELECT 1 AS one OFFSET 0) src ON ' || :'f' || ' WHEN MATCHED THEN DELETE');
