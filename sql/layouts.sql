-- Each shard's filter, for every way to partition a table.
\i sql/helpers.psql
CREATE TABLE h (k int, v int) PARTITION BY HASH (k);
CALL hash_partitions('h', 4);
SELECT * FROM filters('SELECT * FROM h WHERE k IN (1, 2, 3, 4, 5)');
-- Another integer type hashes alike; a range says nothing about a hash.
SELECT * FROM filters('SELECT * FROM h WHERE (k=1::bigint AND v=1) OR (k=2::smallint AND v=2) OR k > 100');
-- Not the operator family of the key.
SELECT * FROM filters('SELECT * FROM h WHERE k=1.0 OR k=2');

-- Two hash columns, with IS NULL, and with one of them factored out by the planner.
CREATE TABLE hh (a int, b text) PARTITION BY HASH (a, b);
CALL hash_partitions('hh', 4);
INSERT INTO hh SELECT a, b FROM unnest('{1,2,NULL}'::int[]) a, unnest('{x,y,z,NULL}'::text[]) b;
SELECT * FROM filters($$SELECT * FROM hh WHERE (a=1 AND b='x') OR (a=2 AND b IS NULL) OR (a IS NULL AND b IS NULL)$$);
SELECT same_rows($$SELECT * FROM hh WHERE (a=1 AND b='x') OR (a=2 AND b IS NULL) OR (a IS NULL AND b IS NULL)$$);
SELECT * FROM filters($$SELECT * FROM hh WHERE (a=1 AND b='x') OR (a=1 AND b='y') OR (a=1 AND b='z')$$);
SELECT same_rows($$SELECT * FROM hh WHERE (a=1 AND b='x') OR (a=1 AND b='y') OR (a=1 AND b='z')$$);

-- Ranges, with gaps for the DEFAULT partition.
CREATE TABLE r (k int, v int) PARTITION BY RANGE (k);
CREATE TABLE r_0 PARTITION OF r FOR VALUES FROM (0) TO (10);
CREATE TABLE r_10 PARTITION OF r FOR VALUES FROM (10) TO (20);
CREATE TABLE r_30 PARTITION OF r FOR VALUES FROM (30) TO (MAXVALUE);
CREATE TABLE r_rest PARTITION OF r DEFAULT;
SELECT * FROM filters('SELECT * FROM r WHERE (k >= 5 AND k < 20) OR (k BETWEEN 15 AND 20) OR k > 40 OR k IS NULL');
SELECT * FROM filters('SELECT * FROM r WHERE k IN (-1, 0, 9, 10, 25, 30)');

-- An expression key, a boolean key, and a collation.
CREATE TABLE e (s text, v int) PARTITION BY LIST (lower(s));
CREATE TABLE e_a PARTITION OF e FOR VALUES IN ('a');
CREATE TABLE e_b PARTITION OF e FOR VALUES IN ('b');
SELECT * FROM filters($$SELECT * FROM e WHERE (lower(s)='a' AND v=1) OR (lower(s)='b' AND v=2) OR s='A'$$);
CREATE TABLE b (k boolean, v int) PARTITION BY LIST (k);
CREATE TABLE b_true PARTITION OF b FOR VALUES IN (true);
CREATE TABLE b_false PARTITION OF b FOR VALUES IN (false);
CREATE TABLE b_null PARTITION OF b FOR VALUES IN (NULL);
SELECT * FROM filters('SELECT * FROM b WHERE (k AND v=1) OR (NOT k AND v=2) OR (k IS NOT TRUE AND v=3)');
CREATE TABLE c (s varchar) PARTITION BY RANGE (s COLLATE "C");
CREATE TABLE c_upper PARTITION OF c FOR VALUES FROM ('A') TO ('a');
CREATE TABLE c_lower PARTITION OF c FOR VALUES FROM ('a') TO (MAXVALUE);
SELECT * FROM filters($$SELECT * FROM c WHERE s COLLATE "C" IN ('B', 'b') OR s COLLATE "POSIX" < 'C'$$);

-- A stable operator is not used while planning.
CREATE TABLE d (day date) PARTITION BY RANGE (day);
CREATE TABLE d_2020 PARTITION OF d FOR VALUES FROM ('2020-01-01') TO ('2021-01-01');
CREATE TABLE d_2021 PARTITION OF d FOR VALUES FROM ('2021-01-01') TO ('2022-01-01');
INSERT INTO d VALUES ('2020-12-31'), ('2021-01-01'), ('2021-06-01');
PREPARE midnight AS SELECT * FROM d WHERE day = timestamptz '2020-12-31 12:00+00' OR day = '2021-06-01';
SET timezone = 'Etc/GMT+12';
EXECUTE midnight;
SET timezone = 'Etc/GMT-12';
EXECUTE midnight;
RESET timezone;

-- An operator class with its own idea of equality.
CREATE FUNCTION abs_cmp(int, int) RETURNS int LANGUAGE plpgsql IMMUTABLE STRICT AS 'BEGIN RETURN abs($1) - abs($2); END';
CREATE FUNCTION abs_eq(int, int) RETURNS boolean LANGUAGE plpgsql IMMUTABLE STRICT AS 'BEGIN RETURN abs($1) = abs($2); END';
CREATE OPERATOR |=| (FUNCTION = abs_eq, LEFTARG = int, RIGHTARG = int);
CREATE OPERATOR CLASS abs_ops FOR TYPE int USING btree AS OPERATOR 3 |=|, FUNCTION 1 abs_cmp(int, int);
CREATE TABLE o (k int) PARTITION BY LIST (k abs_ops);
CREATE TABLE o_1 PARTITION OF o FOR VALUES IN (1);
CREATE TABLE o_2 PARTITION OF o FOR VALUES IN (2);
SELECT * FROM filters('SELECT * FROM o WHERE k |=| -1 OR k |=| 2 OR k = 1');

-- Three levels, and children whose columns are in another order.
CREATE TABLE m (k int, v int, w int) PARTITION BY LIST (k);
CREATE TABLE m_1 (w int, gone int, v int, k int) PARTITION BY RANGE (v);
ALTER TABLE m_1 DROP gone;
ALTER TABLE m ATTACH PARTITION m_1 FOR VALUES IN (1);
CREATE TABLE m_1_low PARTITION OF m_1 FOR VALUES FROM (0) TO (10) PARTITION BY HASH (w);
CALL hash_partitions('m_1_low', 2);
CREATE TABLE m_1_rest PARTITION OF m_1 DEFAULT;
CREATE TABLE m_2 PARTITION OF m FOR VALUES IN (2);
INSERT INTO m SELECT k, v, w FROM generate_series(1, 2) k, generate_series(0, 20) v, generate_series(1, 4) w;
\set q 'SELECT * FROM m WHERE (k, v, w) IN ((1, 1, 1), (1, 2, 3), (1, 15, 1), (2, 1, 1))'
SELECT * FROM filters(:'q');
SELECT same_rows(:'q');

-- The server's own switch is honoured.
SET enable_partition_pruning = off;
SELECT * FROM filters('SELECT * FROM h WHERE k IN (1, 2)');
