-- Filters for which simply dropping arms gives a wrong result, a new error or other side effects.
\i sql/helpers.psql
CREATE TABLE l (k int, v int, s text) PARTITION BY LIST (k);
CREATE TABLE l_1 PARTITION OF l FOR VALUES IN (1);
CREATE TABLE l_2 PARTITION OF l FOR VALUES IN (2, 22);
INSERT INTO l VALUES (1, 1, 'x'), (1, 1, '7'), (2, 2, 'y');
CREATE FUNCTION digits(text) RETURNS boolean LANGUAGE plpgsql IMMUTABLE AS $$ BEGIN RETURN $1 ~ '^[0-9]+$'; END $$;

-- The parent is sized with its own filter, not with that of its last child.
SET constraint_exclusion = on;
SELECT * FROM l WHERE v=1 AND ((k=1 AND v=1) OR (k=2 AND v=2));
RESET constraint_exclusion;

-- The terms of a lone arm stay in their order.
\set q 'SELECT * FROM l WHERE (k=1 AND digits(s) AND s::int > 5) OR (k=2 AND v=1)'
:q;
SELECT * FROM filters(:'q');

-- A shrunken OR stays behind the guard that the whole one ran after.
SELECT 'SELECT * FROM l WHERE digits(s) AND ((k=1 AND s::int > 5) OR ' || arms('(k=2 AND v=%s)', 80) || ')' AS q \gset
:q;
SELECT * FROM filters(:'q') WHERE shard = 'l_1';

-- The same, two levels down.
CREATE TABLE deep (LIKE l) PARTITION BY LIST (k);
CREATE TABLE deep_1 PARTITION OF deep FOR VALUES IN (1) PARTITION BY HASH (v);
CALL hash_partitions('deep_1', 2);
CREATE TABLE deep_2 PARTITION OF deep FOR VALUES IN (2);
INSERT INTO deep TABLE l;
SELECT same_rows(replace(:'q', 'FROM l', 'FROM deep'));

-- A list that guards a cast stays ahead of it when it is too short to be hashed, and so costs more.
CREATE TABLE g (k int, s text) PARTITION BY RANGE (k);
CREATE TABLE g_0 PARTITION OF g FOR VALUES FROM (0) TO (9);
CREATE TABLE g_9 PARTITION OF g FOR VALUES FROM (9) TO (99);
INSERT INTO g VALUES (0, 'x'), (1, '7');
SELECT same_rows('SELECT * FROM g WHERE s::int > 5 AND k IN (' || arms('%s', 16, ',') || ')');

-- A term without columns does not become a one-time filter.
SELECT * FROM l WHERE (k=22 AND current_setting('app.none') || '' IS NULL) OR (k=1 AND v=1);
SELECT * FROM l WHERE (k=22 AND current_setting('app.none') = 'x') OR (k=1 AND v=1);
SELECT same_rows($$SELECT * FROM l WHERE k=1 OR k=2 OR digits(current_setting('app.none'))$$);

-- Nor does an operand become an index key, which is computed before any row is read.
CREATE INDEX ON l (k, v);
SET plan_cache_mode = force_generic_plan;
PREPARE divide (int) AS SELECT * FROM l WHERE (k=22 AND v=1/$1) OR (k=1 AND v=1) OR (k=1 AND s='z') OR s='w';
EXECUTE divide(0);
RESET plan_cache_mode;
SELECT same_rows($$SELECT * FROM l WHERE (k=22 AND v=(SELECT v FROM l)) OR (k=1 AND v=1) OR s='w'$$);
DROP INDEX l_k_v_idx;

-- A volatile function is called as often as before: in an arm, beside the arms, or in a subquery.
CREATE SEQUENCE calls;
CREATE FUNCTION calls_by(query text, pruning boolean) RETURNS bigint LANGUAGE sql AS $$
    SELECT setval('calls', 1);
    SELECT rows_of(query, pruning);
    SELECT currval('calls') - 1;
$$;
SELECT calls_by(query, false) AS off, calls_by(query, true) AS on FROM (VALUES
    ($$SELECT * FROM l WHERE (nextval('calls') > 0 AND k=1) OR (k=2 AND v=2)$$),
    ($$SELECT * FROM l WHERE nextval('calls') > 0 AND ((k=1 AND v=5) OR (k=2 AND v=2))$$),
    ($$SELECT * FROM l WHERE ((SELECT nextval('calls') + v) > 0 AND k=1) OR (k=2 AND v=2)$$),
    ($$SELECT * FROM l WHERE (v < (SELECT nextval('calls')) AND k=3) OR (k=2 AND v=2)$$)
) AS cases (query);

-- A range DEFAULT partition keeps the arms that the server wrongly rules out for it.
CREATE TABLE r (x int, a int, b int) PARTITION BY RANGE (a, b);
CREATE TABLE r_100 PARTITION OF r FOR VALUES FROM (100, 0) TO (200, MAXVALUE);
CREATE TABLE r_rest PARTITION OF r DEFAULT;
INSERT INTO r VALUES (1, 300, 5), (1, 150, 1);
SELECT * FROM r WHERE (a=300 AND b >= -1) OR (a=1 AND b=1);

-- And it stays in the plan when the arm that hid the mistake goes to another table.
CREATE TABLE above (LIKE r) PARTITION BY LIST (x);
ALTER TABLE above ATTACH PARTITION r FOR VALUES IN (1);
CREATE TABLE above_2 PARTITION OF above FOR VALUES IN (2);
SELECT * FROM above WHERE (x=1 AND a=300 AND b >= -1) OR (x=2 AND a=1 AND b=1);
SELECT * FROM above WHERE (x=1 AND a=300 AND b >= -1) OR (x=1 AND a=150 AND b=1) OR (x=2 AND a=1 AND b=1);

-- Nor is the server believed about where a name hashes to under a collation that ignores case.
DO $$ BEGIN
    CREATE COLLATION caseless (provider = icu, locale = 'und-u-ks-level2', deterministic = false);
EXCEPTION WHEN feature_not_supported THEN
    CREATE COLLATION caseless FROM "POSIX";
END $$;
CREATE TABLE names (x int, s text COLLATE caseless) PARTITION BY LIST (x);
CREATE TABLE names_1 PARTITION OF names FOR VALUES IN (1) PARTITION BY HASH (s);
CREATE TABLE names_2 PARTITION OF names FOR VALUES IN (2);
CALL hash_partitions('names_1', 2);
INSERT INTO names SELECT x, 'n' || i FROM generate_series(1, 2) x, generate_series(1, 20) i;
SELECT same_rows('SELECT * FROM names_1 WHERE ' || arms($$s COLLATE caseless = 'n%s'::name$$, 20));
SELECT string_agg(DISTINCT same_rows(format($$SELECT * FROM names WHERE (x=1 AND s COLLATE caseless = 'n%s'::name) OR $$, i)
                  || arms($$(x=2 AND s = 'm%s')$$, 20)), ', ') FROM generate_series(1, 8) i;
-- In a generic plan, a split array must not uncover that mistake in another arm.
SET plan_cache_mode = force_generic_plan;
PREPARE by_name (text, text[], name) AS
SELECT count(*) FROM names_1 WHERE (s = $1 AND s = ANY($2)) OR (x = 1 AND s COLLATE caseless = $3);
SELECT string_agg(DISTINCT same_rows(format($$EXECUTE by_name('n%s', '{}', 'n%1$s')$$, i),
                                     'SELECT 1::bigint'), ', ') FROM generate_series(1, 20) i;
RESET plan_cache_mode;

-- Only the join keeps the cast from the row (2, 'x'). With a lone arm to scan by, it would not.
CREATE TABLE facts (k int, s text) PARTITION BY LIST (k);
CREATE TABLE facts_1 PARTITION OF facts FOR VALUES IN (1);
CREATE TABLE facts_2 PARTITION OF facts DEFAULT;
INSERT INTO facts SELECT k, CASE k WHEN 2 THEN 'x' ELSE '7' END FROM generate_series(1, 5000) k;
CREATE INDEX ON facts (k);
ANALYZE facts;
SET enable_bitmapscan = off;
\set q 'SELECT * FROM facts JOIN (VALUES (1), (3)) keys (k) USING (k) WHERE (k = 2 AND s::int > 5) OR (k = 1 AND s = ''7'')'
SELECT same_rows(:'q');
RESET enable_bitmapscan;
SELECT orprune.explain(query) #>> '{arm_pruning, 0, reason}' AS reason FROM unnest(ARRAY[:'q',
    replace(:'q', 's::int', '10 / length(s)'), replace(:'q', 's::int', 'length(s) / 10')]) AS query;

-- A stock server may apply any comparison through an index, and so before the cast.
CREATE TABLE amounts (k int, n numeric, v int, s text) PARTITION BY LIST (k);
CREATE TABLE amounts_1 PARTITION OF amounts FOR VALUES IN (1);
CREATE TABLE amounts_2 PARTITION OF amounts FOR VALUES IN (2);
SELECT * FROM filters('SELECT * FROM amounts WHERE ((k = 1 AND s::int > 5) OR k = 2)
                       AND (n > 1 OR (n, v) < (0, 0) OR v = 1 OR v > 3 OR n = 0.5)');

-- A filter that contradicts itself is still seen to, and then no one-time filter is run.
CREATE TABLE amounts_3 PARTITION OF amounts FOR VALUES IN (3, 4, 5);
CREATE INDEX ON amounts (k, v);
SELECT same_rows($$SELECT * FROM amounts WHERE current_setting('app.none') = 'x' AND v = 9
                   AND ((k = 1 AND v = 1) OR (k = 3 AND v = 2) OR (k = 4 AND v = 3) OR (k = 5 AND v = 4))$$);

-- Planning nests, and an error in the inner run leaves the outer one whole.
CREATE FUNCTION nested() RETURNS int LANGUAGE plpgsql STABLE AS $$
BEGIN
    PERFORM FROM l WHERE (k=1 AND v=current_setting('app.none')::int) OR (k=2 AND v=2);
    RETURN 0;
EXCEPTION WHEN undefined_object THEN
    RETURN (SELECT count(*) FROM l WHERE k IN (2, 22));
END $$;
SELECT * FROM l WHERE (k=1 AND v=nested()) OR (k=2 AND v=2);
