-- orprune.shard_arms(): the arms that each scanned shard is left with.
\i sql/helpers.psql
CREATE FUNCTION shown(query text, params text[] DEFAULT NULL) RETURNS SETOF text LANGUAGE sql AS $$
    SELECT format('%s | %s | %s of %s | %s', shard, conjunct_no, arms_kept, arms_total, filter)
    FROM orprune.shard_arms(query, params)
$$;
CREATE TABLE r (k int, v int) PARTITION BY RANGE (k);
CREATE TABLE r_0 PARTITION OF r FOR VALUES FROM (0) TO (10);
CREATE TABLE r_1 PARTITION OF r FOR VALUES FROM (10) TO (20);
CREATE TABLE r_2 PARTITION OF r FOR VALUES FROM (20) TO (30);
CREATE TABLE plain (k int, v int);
SELECT * FROM orprune.shard_arms('SELECT * FROM r a WHERE v IN (1, 2) AND k IN (1, 2, 11, NULL) AND (k = 1 OR k > 10)');
\pset tuples_only on

-- Arms are counted as written, whatever the planner folds, factors or regroups.
SELECT shown('SELECT * FROM r WHERE (k = 1 AND v = 7) OR (k = 2 AND v = 7) OR false OR (k = 11 AND v = 7)');
SELECT shown('SELECT * FROM r WHERE (k, v) IN ((1, 1), (2, 2), (3, 3), (11, 1))');
SELECT shown('SELECT * FROM r WHERE k IN (1, 11) OR v = 5');
SELECT shown('SELECT * FROM r WHERE k IN (1, 11) OR NULL');
SELECT shown('SELECT * FROM r JOIN plain p ON (r.k = 1 AND p.v = 1) OR (r.k = 11 AND p.v = 2)');

-- Where a gate is closed, each shard keeps them all.
SELECT shown('SELECT * FROM r WHERE k IN (1, 11) AND random() < 0.5');
SET enable_or_clause_arm_pruning = off;
SELECT shown('SELECT * FROM r WHERE k IN (1, 11)');
RESET enable_or_clause_arm_pruning;
CREATE EXTENSION file_fdw;
CREATE SERVER files FOREIGN DATA WRAPPER file_fdw;
CREATE FOREIGN TABLE r_far PARTITION OF r FOR VALUES FROM (30) TO (40) SERVER files OPTIONS (filename '/dev/null');
SELECT shown('SELECT * FROM r WHERE k IN (1, 31)');
SET orprune.trust_foreign_bounds = on;
SELECT shown('SELECT * FROM r WHERE k IN (1, 31)');
DROP FOREIGN TABLE r_far;

-- Keys that are split at run time.
SELECT shown('SELECT * FROM r WHERE k = ANY($1)');
SET plan_cache_mode = force_generic_plan;
SELECT shown('SELECT * FROM r WHERE k = ANY($1)', ARRAY['{1,2,21}']);
RESET plan_cache_mode;

-- Several levels, columns in another order, and a key of two columns.
CREATE TABLE tree (k int, v int) PARTITION BY LIST (k);
CREATE TABLE tree_a PARTITION OF tree FOR VALUES IN (1);
CREATE TABLE tree_b (v int, k int) PARTITION BY RANGE (v);
CREATE TABLE tree_b0 PARTITION OF tree_b FOR VALUES FROM (0) TO (10);
CREATE TABLE tree_b1 PARTITION OF tree_b FOR VALUES FROM (10) TO (20);
ALTER TABLE tree ATTACH PARTITION tree_b FOR VALUES IN (2);
SELECT shown('SELECT * FROM tree WHERE (k, v) IN ((1, 1), (2, 1), (2, 2), (2, 11))');
SELECT shown('SELECT * FROM tree WHERE k = 1 OR (k = 2 AND v IN (1, 2, 11))');
CREATE TABLE pair (a int, b int) PARTITION BY HASH (a, b);
CALL hash_partitions('pair', 2);
SELECT shown('SELECT * FROM pair WHERE a = 1 AND (b = 1 OR b = 2 OR b = 3 OR b = 4)');

-- Each arm of a batch is on one shard. Untrimmed, they are too many to show.
CREATE TABLE h (k int, v int) PARTITION BY HASH (k);
CALL hash_partitions('h', 64);
SELECT count(*), sum(arms_kept), min(arms_total) FROM orprune.shard_arms('SELECT * FROM h WHERE ' || arms('(k = %s AND v = %1$s)', 1000));
SET enable_or_clause_arm_pruning = off;
SELECT count(*) FROM orprune.shard_arms(format('SELECT * FROM h WHERE k IN (%s)', arms('%s', 20000, ',')));
