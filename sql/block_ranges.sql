-- orprune.conjunct_stats() with BRIN block ranges as containers.
\i sql/helpers.psql
CREATE FUNCTION ranges(query text) RETURNS SETOF text LANGUAGE sql AS $$
    SELECT concat_ws(' | ', container, coalesce(conjunct, 'whole'),
                     format('%s/%s/%s', containers_pruned, containers_kept, pruned_only_here), phase, reason)
    FROM orprune.conjunct_stats(query, block_ranges => true)
$$;
\pset tuples_only on
-- Ten pages of one row each. The values of b span the same interval in every pair of pages.
CREATE TABLE log (a int, b int, c int, pad char(700)) WITH (fillfactor = 10, autovacuum_enabled = off);
INSERT INTO log SELECT i, CASE i % 2 WHEN 0 THEN i ELSE 1000 - i END, nullif(i, 3), '' FROM generate_series(0, 9) i;
CREATE INDEX ON log USING brin (a, b int4_bloom_ops, c) WITH (pages_per_range = 2);
SELECT pg_relation_size('log') / current_setting('block_size')::int AS pages;
SELECT ranges('SELECT * FROM log WHERE a >= 4 AND b = 4 AND a + b = 3 AND a < 100 AND b > 1');
SELECT ranges('SELECT * FROM log WHERE (a = 0 OR (9 = a AND pad = '''')) AND a IN (0, 2, NULL) AND c IS NULL');
SELECT ranges('SELECT * FROM log WHERE a = $1 AND a < length(current_user) * 0 + 2 AND a < random()');
SELECT count(*) FROM orprune.conjunct_stats('SELECT * FROM log WHERE a = 1');

-- A range without a summary is kept.
INSERT INTO log SELECT i, i, i, '' FROM generate_series(10, 11) i;
SELECT ranges('SELECT * FROM log WHERE a = 0');

-- Partitions: ranges in a pruned shard are pruned with it.
CREATE TABLE parts (LIKE log) PARTITION BY LIST (c);
CREATE TABLE parts_0 PARTITION OF parts FOR VALUES IN (0) WITH (fillfactor = 10);
CREATE TABLE parts_1 (pad char(700), c int, b int, a int) WITH (fillfactor = 10);
ALTER TABLE parts ATTACH PARTITION parts_1 FOR VALUES IN (1);
INSERT INTO parts SELECT i, i, i % 2, '' FROM generate_series(0, 7) i;
CREATE INDEX ON parts USING brin (a, (b * 2)) WITH (pages_per_range = 1);
SELECT ranges('SELECT * FROM parts WHERE c = 1 AND a < 4 AND b * 2 > 2');

-- Summaries tell of rows that row security, or a view, hides.
CREATE ROLE regress_ranges_reader;
CREATE VIEW some_rows AS SELECT * FROM parts WHERE c = 0;
GRANT SELECT ON log, some_rows TO regress_ranges_reader;
SET ROLE regress_ranges_reader;
SELECT ranges('SELECT * FROM log WHERE a = 0');
SELECT ranges('SELECT * FROM some_rows WHERE a = 1');
RESET ROLE;
ALTER TABLE log ENABLE ROW LEVEL SECURITY;
CREATE POLICY few ON log USING (b < 5);
SET ROLE regress_ranges_reader;
SELECT ranges('SELECT * FROM log WHERE a = 0');
RESET ROLE;
DROP OWNED BY regress_ranges_reader;
DROP ROLE regress_ranges_reader;
