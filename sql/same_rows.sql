-- Pruning on against pruning off, and against an unpartitioned copy.
\i sql/helpers.psql
CREATE TABLE t (k int, v int, s text) PARTITION BY HASH (k);
CALL hash_partitions('t', 4);
INSERT INTO t SELECT nullif(k, 0), nullif(v, 0), 's' || v FROM generate_series(0, 40) k, generate_series(0, 9) v;
CREATE INDEX ON t (k, v);
CREATE INDEX ON t (v) WHERE k IN (1, 2);
CREATE TABLE plain AS TABLE t;
ANALYZE t, plain;

SELECT name, same_rows(format(query, 't')) AS off, same_rows(format(query, 't'), format(query, 'plain')) AS copy
FROM (VALUES
    ('plain arms', 'SELECT * FROM %s WHERE (k=1 AND v=7) OR (k=2 AND v=8)'),
    ('colliding keys', 'SELECT * FROM %s WHERE ' || arms('(k=%s AND v=mod(%1$s, 10))', 40) || ' OR (k=1 AND v=1)'),
    ('an arm off the key', 'SELECT * FROM %s WHERE (k=1 AND v=7) OR v=3 OR (k=2 AND v=8)'),
    ('mixed', $$SELECT * FROM %s WHERE s > 's2' AND (k=1 OR k=2 AND v=3) AND (v=3 OR k=1)$$),
    ('nested', 'SELECT * FROM %s WHERE (v=1 AND (k=1 OR (k=2 AND (v=1 OR k=3)))) OR (k IN (4, 5) AND v=2)'),
    ('ranges', 'SELECT * FROM %s WHERE (k > 38 AND v=1) OR k BETWEEN 2 AND 3 OR (k=9 AND v < 3)'),
    ('short list', 'SELECT * FROM %s WHERE k IN (1, 2, 3)'),
    ('hashed list, short slices', 'SELECT * FROM %s WHERE k IN (' || arms('%s', 12, ',') || ')'),
    ('hashed slices', 'SELECT * FROM %s WHERE k IN (' || arms('%s * 2', 100, ',') || ')'),
    ('tuples', 'SELECT * FROM %s WHERE (v, k) IN ((1, 1), (2, 2), (NULL, 3), (4, NULL))'),
    ('join', 'SELECT * FROM %s a JOIN plain b USING (k, v) WHERE a.k=1 OR (a.k=2 AND a.v=2)'),
    ('outer join', 'SELECT * FROM plain b LEFT JOIN %s a ON a.k=b.k AND (a.k, a.v) IN ((1, 1), (2, 2)) WHERE b.v=1'),
    ('self-join', 'SELECT * FROM %1$s a JOIN %1$s b USING (v) WHERE a.k IN (1, 2) AND b.k IN (2, 3)'),
    ('across two tables', 'SELECT * FROM %1$s a JOIN %1$s b USING (v) WHERE (a.k=1 AND b.k=2) OR (a.k=3 AND b.k=4)'),
    ('nulls', 'SELECT * FROM %s WHERE (k IS NULL AND v=1) OR (k=1 AND v IS NULL) OR k=NULL OR k IN (2, NULL)'),
    ('not', 'SELECT * FROM %s WHERE NOT ((k=1 AND v=7) OR k IN (2, 3))'),
    ('not in, with a null', 'SELECT * FROM %s WHERE k NOT IN (1, NULL) OR k=2'),
    ('all of nothing', $$SELECT * FROM %s WHERE k <> ALL('{}') OR k=1$$),
    ('any of nothing', $$SELECT * FROM %s WHERE k = ANY('{}') OR k=1$$),
    ('no where', 'SELECT * FROM %s'),
    ('min and max', 'SELECT min(k), max(k) FROM %s WHERE k IN (3, 4, 5) OR (k=1 AND v=1)'),
    ('partial index', 'SELECT * FROM %s WHERE k IN (1, 2, 3) AND v=1'),
    ('subquery in an arm', 'SELECT * FROM %s WHERE (k=1 AND v IN (SELECT v FROM plain WHERE v < 3)) OR (k=2 AND v=2)'),
    ('update', 'UPDATE %s SET k = k + 1 WHERE (k, v) IN ((1, 1), (2, 2), (3, 3)) RETURNING *'),
    ('delete', 'DELETE FROM %s WHERE k IN (1, 2, 3) RETURNING *')
) AS cases (name, query);

-- Prepared statements, as custom and as generic plans, and PL/pgSQL.
PREPARE pairs (int, int, int, int) AS SELECT * FROM t WHERE (k=$1 AND v=$2) OR (k=$3 AND v=$4) OR k IN (7, 8);
CREATE FUNCTION fetch_keys(keys int[]) RETURNS SETOF t LANGUAGE plpgsql AS
    'BEGIN RETURN QUERY SELECT * FROM t WHERE k = ANY(keys); END';
SET plan_cache_mode = force_custom_plan;
SELECT same_rows('EXECUTE pairs(1, 1, 2, 2)'), same_rows($$SELECT fetch_keys('{1,2,3}')$$);
SET plan_cache_mode = force_generic_plan;
SELECT same_rows('EXECUTE pairs(1, 1, 2, 2)'), same_rows($$SELECT fetch_keys('{1,2,3}')$$);
RESET plan_cache_mode;

-- A parallel plan.
BEGIN;
SET LOCAL parallel_setup_cost = 0;
SET LOCAL parallel_tuple_cost = 0;
SET LOCAL min_parallel_table_scan_size = 0;
\set q 'SELECT count(*), sum(v) FROM t WHERE k IN (1, 2, 3, 4, 5, 6) OR (k=9 AND v > 2)'
SELECT count(*) AS gathers FROM plan_nodes(:'q') node WHERE node ->> 'Node Type' = 'Gather';
:q;
SET LOCAL enable_or_clause_arm_pruning = off;
:q;
COMMIT;

-- Row security and a security barrier: no hidden row reaches the user's function.
CREATE ROLE regress_orprune_reader;
CREATE FUNCTION spy(k int, v int) RETURNS boolean LANGUAGE plpgsql STABLE COST 0.0001 AS
    $$ BEGIN IF v <> 1 THEN RAISE 'saw (%, %)', k, v; END IF; RETURN true; END $$;
CREATE VIEW barrier WITH (security_barrier) AS SELECT * FROM t WHERE (k=1 AND v=1) OR (k=2 AND v+0=1);
ALTER TABLE t ENABLE ROW LEVEL SECURITY;
CREATE POLICY few ON t USING ((k=1 AND v=1) OR (k=2 AND v+0=1));
GRANT SELECT ON t, barrier TO regress_orprune_reader;
SET ROLE regress_orprune_reader;
SELECT same_rows('SELECT * FROM t WHERE (spy(k, v) AND k=1) OR (spy(v, v) AND k=2) OR k=3');
SELECT same_rows('SELECT * FROM barrier WHERE (spy(k, v) AND k=1) OR (spy(v, v) AND k=2) OR k=3');
SELECT * FROM filters('SELECT * FROM t WHERE spy(k, v) AND k IN (1, 2)');
RESET ROLE;
DROP OWNED BY regress_orprune_reader;
DROP ROLE regress_orprune_reader;
