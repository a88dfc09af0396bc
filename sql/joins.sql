-- ORs that span a join.
\i sql/helpers.psql
CREATE TABLE a (k int, x int) PARTITION BY LIST (k);
CREATE TABLE b (y int, k int) PARTITION BY LIST (k);
CREATE TABLE a_1 PARTITION OF a FOR VALUES IN (1, 11);
CREATE TABLE a_2 PARTITION OF a FOR VALUES IN (2);
CREATE TABLE a_3 PARTITION OF a FOR VALUES IN (3, NULL);
CREATE TABLE b_1 PARTITION OF b FOR VALUES IN (1, 11);
CREATE TABLE b_2 PARTITION OF b FOR VALUES IN (2);
CREATE TABLE b_3 PARTITION OF b FOR VALUES IN (3, NULL);
INSERT INTO a SELECT k, x FROM unnest('{1,11,2,3,NULL}'::int[]) k, generate_series(1, 3) x;
INSERT INTO b SELECT y, k FROM unnest('{1,2,3,NULL}'::int[]) k, generate_series(1, 3000) y;
CREATE INDEX ON a (k);
CREATE INDEX ON b (k, y);
CREATE TABLE plain AS TABLE b;
ANALYZE a, b, plain;
CREATE FUNCTION join_filters(query text) RETURNS SETOF text LANGUAGE sql SET enable_nestloop = off AS $$
    SELECT regexp_replace(node ->> 'Join Filter', '_\d+\.', '.', 'g') COLLATE "C" FROM plan_nodes(query) AS node
    WHERE node ? 'Join Filter' ORDER BY 1
$$;

-- Each scan gets its arms; b through a.k = b.k.
\set q 'SELECT * FROM a JOIN b USING (k) WHERE (a.k=1 AND b.y=7) OR (a.k=2 AND b.y=8)'
SELECT * FROM filters(:'q');
SELECT * FROM filters('SELECT * FROM a JOIN plain b USING (k) WHERE (a.k=1 AND b.y=7) OR (a.k=2 AND b.y=8)');
SELECT * FROM filters('SELECT * FROM a LEFT JOIN b ON a.k=b.k AND ((a.k=1 AND b.y=7) OR (a.k=2 AND b.y=8))');

-- Each pair of partitions gets its arms. One that is TRUE for filled-in NULLs stays.
SET enable_partitionwise_join = on;
SELECT * FROM join_filters(:'q');
SELECT * FROM join_filters('SELECT * FROM a LEFT JOIN b ON a.k=b.k AND ((a.k=1 AND b.y=7) OR (a.k > 1 AND b.y=8))');
SELECT same_rows('SELECT * FROM a LEFT JOIN b ON a.k=b.k WHERE (b.k IS NULL AND a.x=1) OR (b.k=2 AND b.y=a.x)');
RESET enable_partitionwise_join;

-- Rows, with every join method, and with scans that take values from the other table.
CREATE TABLE cases (query) AS SELECT format('SELECT * FROM a %s', rest) FROM (VALUES
    ('JOIN b USING (k) WHERE (a.k=1 AND b.y=7) OR (a.k=2 AND b.y=8) OR (a.k=11 AND b.y=9)'),
    ('JOIN b USING (k) WHERE (a.k=1 AND b.y=a.x) OR (b.k IN (2, 3) AND b.y=a.x+1 AND a.x=1)'),
    ('JOIN b ON a.x=b.y WHERE (a.k=1 AND b.k=2) OR (a.k=2 AND (b.k=1 OR b.k=3 AND a.x=1))'),
    ('JOIN b USING (k) WHERE ' || arms('(a.x=1 AND b.y=%s)', 40) || ' OR (a.x=2 AND b.y=1)'),
    ('JOIN plain b USING (k) WHERE (a.k=1 AND b.y=7) OR (a.k=2 AND b.y=8)'),
    ('LEFT JOIN b ON a.k=b.k AND ((a.k=1 AND b.y=7) OR (a.k=2 AND b.y=8))'),
    ('LEFT JOIN b ON a.k=b.k WHERE (a.k=11 AND b.y IS NULL) OR (a.k=2 AND b.y=8)'),
    ('FULL JOIN b ON a.k=b.k WHERE (a.k IS NULL AND b.y=7) OR (a.k=2 AND b.y=8)'),
    ('WHERE EXISTS (SELECT FROM b WHERE a.k=b.k AND ((a.k=1 AND b.y=7) OR (a.k=2 AND b.y=9999)))'),
    ('WHERE NOT EXISTS (SELECT FROM b WHERE a.k=b.k AND ((a.k=1 AND b.y=7) OR (a.k=2 AND b.y=9999)))')
) AS shapes (rest);
CREATE VIEW results AS SELECT string_agg(same_rows(query), ', ' ORDER BY ctid) FROM cases;
TABLE results;
SET enable_hashjoin = off;
SET enable_mergejoin = off;
SET enable_material = off;
TABLE results;
SET enable_partitionwise_join = on;
TABLE results;
RESET ALL;
SET enable_partitionwise_join = on;
TABLE results;
RESET enable_partitionwise_join;

-- An OR that compares columns of both tables can still drive an index scan.
SELECT shard, scan FROM scans('SELECT * FROM (SELECT 1 AS x OFFSET 0) o JOIN b ON (b.k=1 AND b.y=o.x) OR (b.k=2 AND b.y=o.x+1)');

-- A parent that was never analysed, with so many arms that the server drops its own derived filter.
CREATE TABLE fresh (k int, x int) PARTITION BY HASH (k);
CALL hash_partitions('fresh', 4);
SELECT shard, filter LIKE '(k = ANY%' AS has_own_list, length(filter) < 1500 AS is_short
FROM filters('SELECT * FROM fresh a JOIN plain b ON a.x=b.k WHERE ' || arms('(a.k=%s AND b.y=%1$s)', 1000)) WHERE shard <> 'plain';
