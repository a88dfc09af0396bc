-- Arms of one shape, regrouped on their shard.
\i sql/helpers.psql
CREATE TABLE t (tenant int, k int, v int, s text, PRIMARY KEY (k, v)) PARTITION BY RANGE (k);
CREATE TABLE t_0 PARTITION OF t FOR VALUES FROM (0) TO (1000);
CREATE TABLE t_1 (s text, v int NOT NULL, k int NOT NULL, tenant int);
ALTER TABLE t ATTACH PARTITION t_1 FOR VALUES FROM (1000) TO (2000);
INSERT INTO t SELECT k % 2, k, v, 's' || v FROM generate_series(0, 1999) k, generate_series(1, 5) v;
ANALYZE t;

-- One column becomes a list, and more become a probe. Two arms stay as they are.
SELECT * FROM filters('SELECT * FROM t WHERE k=1 OR k=2 OR k=3 OR k=1001 OR k=1002');
\set batch '(k, v) IN ((3, 1), (1, 2), (3, 1), (2, 9), (1003, 1), (1002, 2), (1001, 3))'
\set q 'SELECT * FROM t WHERE ' :batch
SELECT * FROM scans(:'q');
:q;
SELECT * FROM scans('SELECT * FROM t WHERE (k=1 AND v=1) OR (2=v AND k=2) OR (k=3 AND v=3) OR (k=1001 AND v=1) OR (k=1002 AND v=2)');
-- An arm of another shape, or either switch, leaves the OR.
SELECT shard, scan FROM scans(:'q' || ' OR (k=4 AND v>4)');
SET orprune.enable_key_probe = off;
SELECT shard, scan FROM scans(:'q');
RESET orprune.enable_key_probe;
SET enable_indexscan = off;
SELECT shard, scan FROM scans(:'q');
RESET enable_indexscan;

-- The rest of the filter, system columns, whole rows, rescans and changes.
SELECT same_rows(format(query, :'batch')) FROM (VALUES
    ($$SELECT s || k FROM t WHERE %s AND s <> 's2'$$),
    ($$SELECT tableoid::regclass, ctid, t FROM t WHERE %s$$),
    ($$SELECT count(*) FROM t WHERE %s$$),
    ($$SELECT (SELECT sum(k) FROM t WHERE %s AND v + 0 = i) FROM generate_series(1, 4) i$$),
    ($$SELECT * FROM t WHERE %s AND v + 0 IN (SELECT v FROM t u WHERE u.k = t.k + 1 OFFSET 0)$$),
    ($$SELECT * FROM t JOIN (SELECT 3 AS j OFFSET 0) o ON j = k WHERE %s$$),
    ($$SELECT * FROM t WHERE %s ORDER BY k DESC LIMIT 2 FOR UPDATE$$),
    ($$UPDATE t SET k = (k + 1000) %% 2000, v = v + 10 WHERE %s RETURNING *$$),
    ($$DELETE FROM t WHERE %s RETURNING *$$)
) AS cases (query);

-- A cursor, in both directions.
BEGIN;
DECLARE c SCROLL CURSOR FOR SELECT k, v FROM t WHERE :batch;
FETCH 3 FROM c;
FETCH BACKWARD ALL FROM c;
FETCH LAST FROM c;
FETCH PRIOR FROM c;
UPDATE t SET s = 'current' WHERE CURRENT OF c RETURNING *;
ROLLBACK;

-- In a parallel worker.
BEGIN;
SET LOCAL parallel_setup_cost = 0;
SELECT count(set_config(name, 'on', true)) FROM pg_settings WHERE name IN ('force_parallel_mode', 'debug_parallel_query');
SELECT count(*) AS gathers FROM plan_nodes('SELECT count(*), sum(k) FROM t WHERE ' || :'batch') node WHERE node ->> 'Node Type' = 'Gather';
SELECT count(*), sum(k) FROM t WHERE :batch;
ROLLBACK;

-- Look-ups alone do not start workers, but an expensive select list does.
CREATE TABLE big (k int, v int, PRIMARY KEY (k, v)) PARTITION BY HASH (k);
CALL hash_partitions('big', 8);
INSERT INTO big SELECT i, i FROM generate_series(1, 100000) i;
ANALYZE big;
CREATE FUNCTION slow(int) RETURNS int LANGUAGE plpgsql IMMUTABLE PARALLEL SAFE COST 10000 AS 'BEGIN RETURN $1; END';
SELECT list, (SELECT count(*) FROM plan_nodes(format('SELECT %s FROM big WHERE %s', list, arms('(k=%s AND v=%1$s)', 1000))) node
              WHERE node ->> 'Node Type' = 'Gather') AS gathers
FROM (VALUES ('k'), ('slow(k)'), ('sum(slow(k))')) AS lists (list);

-- A list of scattered keys of a unique index is probed too, unless the index alone can answer or an
-- order is wanted.
\set list 'k IN (1, 2, 3, 3, NULL, 1001, 1002, 1003) AND v = 1'
SELECT * FROM scans('SELECT * FROM t WHERE ' || :'list');
SELECT same_rows('SELECT * FROM t WHERE ' || :'list');
SELECT bool_or(scan = 'KeyProbe') AS is_probed FROM scans('SELECT k FROM t WHERE ' || :'list');
SELECT bool_or(scan = 'KeyProbe') AS is_probed FROM scans('SELECT * FROM t WHERE ' || :'list' || ' ORDER BY k');

-- So is a slice of a parameter, on eight partitions or more.
ALTER TABLE big ADD note text;
SET plan_cache_mode = force_generic_plan;
PREPARE sliced (int[]) AS SELECT * FROM big WHERE k = ANY($1) AND v = 7;
SELECT * FROM scans($$EXECUTE sliced('{7,7,NULL}')$$);
SELECT same_rows($$EXECUTE sliced('{7,7,NULL,8,9}')$$), same_rows('EXECUTE sliced(NULL)');
RESET plan_cache_mode;

-- An index that lacks one column of the key: rows that two keys find come back once.
ALTER TABLE t DROP CONSTRAINT t_pkey;
CREATE INDEX by_k ON t (k);
\set q 'SELECT * FROM t WHERE (k, s) IN ((1, ''s1''), (1, ''s2''), (1, ''s1''), (2, ''none''), (1001, ''s3''))'
SELECT * FROM scans(:'q') WHERE shard = 't_0';
:q;
BEGIN;
DECLARE c SCROLL CURSOR FOR :q;
FETCH ALL FROM c;
FETCH BACKWARD ALL FROM c;
ROLLBACK;
-- An index whose first column another conjunct fixes.
DROP INDEX by_k;
CREATE INDEX by_tenant ON t (tenant, k DESC, v);
\set q 'SELECT * FROM t WHERE tenant = 1 AND ' :batch
SELECT * FROM scans(:'q');
:q;
-- No suitable index.
DROP INDEX by_tenant;
CREATE INDEX ON t USING hash (tenant);
SELECT shard, scan FROM scans('SELECT * FROM t WHERE (k, s) IN ((1, ''a''), (2, ''b''), (3, ''c''), (1001, ''d''))');

-- Arms that can each use a partial index stay arms.
CREATE INDEX ON t (v) WHERE k = 1;
SELECT * FROM filters('SELECT * FROM t WHERE k=1 OR k=2 OR k=3 OR k=1001');

-- Keys with very many rows each are left to the server's own plans.
CREATE TABLE wide (k int, v int, pad text) PARTITION BY RANGE (k);
CREATE TABLE wide_0 PARTITION OF wide FOR VALUES FROM (0) TO (3);
CREATE TABLE wide_1 PARTITION OF wide FOR VALUES FROM (3) TO (9);
INSERT INTO wide SELECT i % 6, i % 6, 'x' FROM generate_series(1, 12000) i;
CREATE INDEX ON wide (k, v);
ANALYZE wide;
\set q 'SELECT count(pad) FROM wide WHERE (k, v) IN ((0, 0), (1, 1), (2, 2), (3, 3), (4, 4), (5, 5))'
SELECT shard, scan <> 'KeyProbe' AS is_stock_scan FROM scans(:'q');
:q;

-- Other types: equal values with different bytes are one key.
CREATE TABLE types (n numeric, s varchar, id uuid, PRIMARY KEY (n, s, id)) PARTITION BY HASH (n);
CALL hash_partitions('types', 2);
INSERT INTO types SELECT i, 's', md5('x')::uuid FROM generate_series(1, 5000) i;
ANALYZE types;
SELECT 'SELECT n FROM types WHERE ' || arms($$(n=%s.0 AND s='s') OR (n=%1$s.00 AND s='s') OR (n=%1$s.5 AND s='t')$$, 6) AS q \gset
SELECT shard, scan FROM scans(:'q');
SELECT same_rows(:'q');
