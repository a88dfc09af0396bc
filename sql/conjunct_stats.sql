-- orprune.conjunct_stats(): what each conjunct prunes, when, and why not.
\i sql/helpers.psql
CREATE FUNCTION stats(query text, params text[] DEFAULT NULL) RETURNS SETOF text LANGUAGE sql AS $$
    SELECT concat_ws(' | ', alias, coalesce(conjunct_no || '. ' || conjunct, 'whole'),
                     format('%s/%s/%s', containers_pruned, containers_kept, pruned_only_here), phase, reason)
    FROM orprune.conjunct_stats(query, params)
$$;
\pset tuples_only on
CREATE TABLE r (k int, v int, s text) PARTITION BY RANGE (k);
CREATE TABLE r_0 PARTITION OF r FOR VALUES FROM (0) TO (10);
CREATE TABLE r_1 PARTITION OF r FOR VALUES FROM (10) TO (20);
CREATE TABLE r_2 PARTITION OF r FOR VALUES FROM (20) TO (30);
CREATE TABLE h (k int, v int) PARTITION BY HASH (k);
CALL hash_partitions('h', 4);
CREATE TABLE plain (k int, v int);

-- Three conjuncts that each prune one shard of three: by bounds, and by CHECK constraints.
CREATE TABLE three (a int, b int) PARTITION BY RANGE (a);
CREATE TABLE three_0 PARTITION OF three FOR VALUES FROM (0) TO (5);
CREATE TABLE three_1 PARTITION OF three (CHECK (b >= 10)) FOR VALUES FROM (5) TO (100);
CREATE TABLE three_2 PARTITION OF three FOR VALUES FROM (100) TO (200);
\pset tuples_only off
SELECT * FROM orprune.conjunct_stats('SELECT * FROM three WHERE a > 5 AND b < 10 AND a < 100');
\pset tuples_only on

-- Conjuncts are as written, and none hides another.
SELECT stats('SELECT * FROM r WHERE k BETWEEN 10 AND 15 AND (v = 1 AND NOT (k < 10 OR k >= 20))');
SELECT stats('SELECT * FROM r WHERE (k = 1 AND v = 1) OR (k = 1 AND v = 2)');
SELECT stats('SELECT * FROM r WHERE false AND k = 50 AND k = 1 AND k = NULL');
SELECT stats('SELECT * FROM r WHERE k = 1 AND 11 = k');
SELECT stats('/* typed */ select * from R where K = 1; -- by hand');
SELECT stats('SELECT * FROM r');
SELECT stats('SELECT * FROM plain, ONLY r WHERE r.k = 1');
SELECT stats('SELECT * FROM h WHERE ' || arms('(k = %s AND v = 1)', 1000));
SELECT stats(format('SELECT * FROM h WHERE k IN (%s)', arms('%s', 1000, ',')));
SELECT stats(format('SELECT * FROM r WHERE (k, v) IN (%s)', arms('(%s, 1)', 15, ',')));

-- Reasons.
CREATE TABLE names (s text COLLATE "C") PARTITION BY LIST (s);
CREATE TABLE names_a PARTITION OF names FOR VALUES IN ('a', 'aa');
CREATE TABLE names_b PARTITION OF names FOR VALUES IN ('b');
CREATE TABLE pair (a int, b int) PARTITION BY HASH (a, b);
CALL hash_partitions('pair', 4);
SELECT stats('SELECT * FROM r WHERE v = 1 AND k + v = 3 AND k::text = ''1'' AND k = v AND k >= 0 AND k = random()::int');
SELECT stats('SELECT * FROM r WHERE (k = 1 OR v = 2 OR k = 3) AND (k = 1 OR abs(k) = 2)');
SELECT stats('SELECT * FROM h WHERE k > 1 AND k <> 1');
SELECT stats($$SELECT * FROM names WHERE s = 'a' COLLATE "POSIX" AND s LIKE 'a%' AND s <> 'a' AND starts_with(s, 'a')$$);
SELECT stats('SELECT * FROM pair WHERE a = 1 AND b = 2');
SELECT stats('SELECT * FROM r WHERE k IN (1, 11, 21) AND random() < 0.5');
SELECT stats('SELECT * FROM r WHERE (k = 1 AND v = 1 / $1) OR k = 11 OR k = 21');
CREATE EXTENSION file_fdw;
CREATE SERVER files FOREIGN DATA WRAPPER file_fdw;
CREATE TABLE far (k int) PARTITION BY LIST (k);
CREATE FOREIGN TABLE far_1 PARTITION OF far FOR VALUES IN (1) SERVER files OPTIONS (filename '/dev/null');
CREATE FOREIGN TABLE far_2 PARTITION OF far FOR VALUES IN (2) SERVER files OPTIONS (filename '/dev/null');
SELECT stats('SELECT * FROM far WHERE k IN (1, 2) AND k = 1');
SET enable_or_clause_arm_pruning = off;
SELECT stats('SELECT * FROM r WHERE k IN (1, 11, 21) AND k = ANY($1) AND k < 20');
RESET enable_or_clause_arm_pruning;
SET enable_partition_pruning = off;
SELECT stats('SELECT * FROM r WHERE k = 1');
RESET enable_partition_pruning;

-- Joins, views and subqueries.
CREATE VIEW low AS SELECT v, k AS key FROM r WHERE k < 20;
SELECT stats('SELECT * FROM low WHERE key >= 10');
SELECT stats('SELECT * FROM r a JOIN r b ON a.k = b.k WHERE b.k = 1');
SELECT stats('SELECT * FROM r a JOIN plain USING (k) WHERE k < 10 AND plain.v = 1');
SELECT stats('SELECT * FROM r a LEFT JOIN r b ON a.k < 10 AND b.k < 10 WHERE b.k IS NULL');
SELECT stats('SELECT * FROM plain LEFT JOIN r ON plain.v = r.v WHERE r.k = 1');
SELECT stats('SELECT * FROM r JOIN plain p ON (r.k = 1 AND p.v = 1) OR (r.k = 11 AND p.v = 2)');
SELECT stats('SELECT * FROM (SELECT * FROM r LIMIT 5) few WHERE k = 1');
SELECT stats('SELECT * FROM (SELECT k, count(*) AS n FROM r GROUP BY k) g WHERE k = 1 AND n > 1');
SELECT stats('WITH w AS (SELECT * FROM r WHERE k < 20) SELECT * FROM w WHERE k >= 10');
SELECT stats('WITH w AS (DELETE FROM r WHERE k < 20 RETURNING k) SELECT * FROM w WHERE k >= 10');
SELECT stats('SELECT * FROM (SELECT k FROM r UNION ALL SELECT k FROM h) u WHERE k = 1');
SELECT stats('SELECT (SELECT max(k) FROM r WHERE r.k = plain.k) FROM plain');
SELECT stats('UPDATE r SET v = 1 WHERE k < 10');
SELECT stats('INSERT INTO r SELECT * FROM h WHERE k = 1');
SELECT stats('MERGE INTO r USING plain ON r.v = plain.v AND r.k = 1 WHEN MATCHED THEN DELETE');

-- Phases.
CREATE TABLE wide (k int PRIMARY KEY) PARTITION BY HASH (k);
CALL hash_partitions('wide', 32);
CREATE FUNCTION stable(int) RETURNS int STABLE LANGUAGE plpgsql AS 'BEGIN RETURN $1; END';
SELECT stats('SELECT * FROM r WHERE k < stable(10) AND k < 20');
SELECT stats('SELECT * FROM r WHERE k = $1 AND k < 20');
SELECT stats('SELECT * FROM r WHERE k = $1', '{1}');
SELECT stats('SELECT * FROM r WHERE k < stable(10) AND v = $1');
SELECT stats('SELECT * FROM pair WHERE a = $1 AND b = $2');
SELECT stats('SELECT * FROM r WHERE k = ANY($1)');
SELECT stats('SELECT * FROM wide JOIN unnest($1::int[]) AS keys (k) USING (k)');
SELECT stats('SELECT * FROM wide JOIN (VALUES (1), (11)) AS keys (k) USING (k)');
SET plan_cache_mode = force_generic_plan;
SELECT stats('SELECT * FROM r WHERE k = ANY($1)', ARRAY['{1,11}']);
SELECT stats('SELECT * FROM wide JOIN unnest($1::int[]) AS keys (k) USING (k)', ARRAY['{1,2}']);
RESET plan_cache_mode;
SELECT regexp_replace(stats('SELECT * FROM r WHERE ' || filter), '\s+', ' ', 'g') FROM (VALUES
    ('k = (SELECT 1)'),
    ('k = ANY(ARRAY(SELECT 1))'),
    ('k NOT IN (SELECT 1)')) AS filters (filter);
SELECT conjunct_no, containers_kept, phase, reason FROM orprune.conjunct_stats('SELECT * FROM r WHERE k IN (SELECT k FROM plain)');

-- A date against a timestamp with time zone is a comparison that is only stable.
CREATE TABLE days (d date) PARTITION BY RANGE (d);
CREATE TABLE days_old PARTITION OF days FOR VALUES FROM (MINVALUE) TO ('2001-01-01');
CREATE TABLE days_one PARTITION OF days FOR VALUES FROM ('2001-01-01') TO ('2001-01-02');
CREATE TABLE days_new PARTITION OF days FOR VALUES FROM ('2001-01-02') TO (MAXVALUE);
SELECT conjunct_no, containers_pruned, phase FROM orprune.conjunct_stats($$
    SELECT * FROM days WHERE d > now() - interval '1 day' AND d < timestamptz '2001-01-01 00:00'
        AND d < timestamptz '2001-01-01 12:00' AND timestamptz '2001-01-01 12:00' = d$$);

-- Leaves at any depth, with columns in another order, also below a table that the server prunes.
CREATE TABLE tree (k int, v int) PARTITION BY LIST (k);
CREATE TABLE tree_a PARTITION OF tree FOR VALUES IN (1) PARTITION BY HASH (v);
CREATE TABLE tree_b (v int, k int) PARTITION BY HASH (v);
ALTER TABLE tree ATTACH PARTITION tree_b FOR VALUES IN (2);
CREATE TABLE tree_c PARTITION OF tree FOR VALUES IN (3) PARTITION BY HASH (v);
CALL hash_partitions('tree_a', 2);
CALL hash_partitions('tree_b', 4);
SELECT stats('SELECT * FROM tree WHERE k = 1 AND v = 1 AND v > 0');
SELECT stats('SELECT * FROM tree_c WHERE v = 1');

-- Inheritance, and a UNION ALL of tables with CHECK constraints.
CREATE TABLE kin (k int);
CREATE TABLE kin_1 (CHECK (k < 10)) INHERITS (kin);
CREATE TABLE kin_2 (CHECK (k >= 10)) INHERITS (kin);
SELECT stats('SELECT * FROM kin WHERE k = 1 AND k < stable(5) AND abs(k) = stable(1)');
CREATE VIEW both_kin AS SELECT * FROM kin_1 UNION ALL SELECT * FROM kin_2;
SELECT stats('SELECT * FROM both_kin WHERE k IN (1, 2)');
-- No shard is kept if the planner drops the whole join, whoever else scans the same tables.
SELECT stats('SELECT * FROM both_kin JOIN plain USING (k) WHERE k = 0 AND k = 1 UNION SELECT k, k FROM kin_1');
SELECT stats('SELECT * FROM r JOIN plain USING (v) WHERE r.k = $1 AND v = 0 AND v = 1');

-- Names and values stay text.
CREATE TABLE "Odd ""T" ("a b" text) PARTITION BY LIST ("a b");
CREATE TABLE "Odd 1" PARTITION OF "Odd ""T" FOR VALUES IN ('it''s %s é');
SELECT * FROM orprune.conjunct_stats($$SELECT * FROM "Odd ""T" WHERE "a b" <> 'it''s %s é'$$);

CREATE TABLE thirds (k int) PARTITION BY RANGE (k);
CREATE TABLE thirds_0 PARTITION OF thirds FOR VALUES FROM (0) TO (100);
CREATE TABLE thirds_1 PARTITION OF thirds FOR VALUES FROM (100) TO (200);
CREATE TABLE thirds_2 PARTITION OF thirds FOR VALUES FROM (200) TO (300);
-- A term that would raise, but that the planner never gets to.
SELECT conjunct_no, containers_kept FROM orprune.conjunct_stats($$SELECT FROM thirds WHERE $1 = '' OR k = $1::int$$, '{""}');
SELECT conjunct_no, containers_kept FROM orprune.conjunct_stats('SELECT FROM thirds WHERE false AND k = 1/0');
-- A WITH query that is planned once for each reference.
SELECT conjunct, containers_kept
FROM orprune.conjunct_stats('WITH c AS NOT MATERIALIZED (TABLE thirds) SELECT FROM c a, c b WHERE a.k = 1 AND b.k > 100');
-- Tests of the bare key that the server does not prune by.
SELECT conjunct, reason FROM orprune.conjunct_stats('SELECT FROM thirds WHERE k IS NOT DISTINCT FROM 1 AND (k = 1) IS TRUE');
