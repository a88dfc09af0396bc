-- One batch lookup on a hash-partitioned table, with pruning off and on. Run it with `make demo`.
\set ON_ERROR_STOP on
\set QUIET on
\pset footer off
SET jit = off;
CREATE EXTENSION pg_orprune;

\echo Loading a million rows into 64 hash partitions...
CREATE TABLE t (k int, v int, payload text, PRIMARY KEY (k, v)) PARTITION BY HASH (k);
SELECT format('CREATE TABLE t_%s PARTITION OF t FOR VALUES WITH (MODULUS 64, REMAINDER %1$s)', i)
FROM generate_series(0, 63) i \gexec
INSERT INTO t SELECT k, v, md5(k || '/' || v) FROM generate_series(1, 100000) k, generate_series(1, 10) v;
VACUUM ANALYZE t;

\set lookup 'SELECT * FROM t WHERE (k = 1 AND v = 7) OR (k = 2 AND v = 7)'
\echo
\echo :lookup
\echo
\echo Pruning off: every partition that is scanned looks for every key.
SET enable_or_clause_arm_pruning = off;
EXPLAIN (COSTS OFF) :lookup;
\echo Pruning on: each partition looks for its own keys only.
SET enable_or_clause_arm_pruning = on;
EXPLAIN (COSTS OFF) :lookup;

-- Plans and runs a query three times. Gives the best time, and the rows in a fixed order.
CREATE FUNCTION measure(query text, pruning text, OUT ms numeric, OUT result text[])
LANGUAGE plpgsql AS $$
DECLARE
    started timestamptz;
BEGIN
    PERFORM set_config('enable_or_clause_arm_pruning', pruning, true);
    FOR run IN 1..3 LOOP
        started := clock_timestamp();
        EXECUTE format('SELECT array_agg(q::text ORDER BY q) FROM (%s) q', query) INTO result;
        ms := least(ms, 1000 * extract(epoch FROM clock_timestamp() - started));
    END LOOP;
END $$;

\echo The same lookup with 1,000 random keys:
SELECT 'SELECT * FROM t WHERE ' || string_agg(format('(k = %s AND v = %s)', k, v), ' OR ') AS batch
FROM (SELECT k, v FROM t ORDER BY random() LIMIT 1000) keys \gset
SELECT round(stock.ms, 1) AS "off (ms)",
       round(pruned.ms, 1) AS "on (ms)",
       round(stock.ms / pruned.ms, 1) AS "times faster",
       cardinality(pruned.result) AS "rows",
       stock.result = pruned.result AS "same rows"
FROM measure(:'batch', 'off') stock, measure(:'batch', 'on') pruned;

\set slow 'SELECT * FROM t WHERE k IN (1, 2, 3) AND v = 7 AND k + 0 < 100'
\echo Which condition prunes, and why the others do not:
\echo :slow
SELECT conjunct_no AS "no", conjunct, containers_pruned AS pruned, containers_kept AS kept, phase, reason
FROM orprune.conjunct_stats(:'slow');
