-- A cursor can do with pruning on whatever it can do with pruning off.
\i sql/helpers.psql
CREATE TABLE t (k int, v int, w text, PRIMARY KEY (k, v)) PARTITION BY RANGE (k);
CREATE TABLE t_0 PARTITION OF t FOR VALUES FROM (0) TO (100);
CREATE TABLE t_1 PARTITION OF t FOR VALUES FROM (100) TO (200);
INSERT INTO t SELECT i, j, 'x' FROM generate_series(0, 199) i, generate_series(1, 20) j;
CREATE TABLE kin (k int, v int, w text);
CREATE TABLE kin_0 (CHECK (k < 1000)) INHERITS (kin);
CREATE TABLE kin_1 (CHECK (k >= 1000)) INHERITS (kin);
INSERT INTO kin_0 VALUES (1, 1), (2, 2);
CREATE TABLE deep (LIKE t) PARTITION BY LIST (k);
CREATE TABLE deep_1 PARTITION OF deep FOR VALUES IN (1) PARTITION BY LIST (v);
CREATE TABLE deep_1_1 PARTITION OF deep_1 FOR VALUES IN (1);
CREATE TABLE deep_1_2 PARTITION OF deep_1 FOR VALUES IN (2);
CREATE TABLE deep_2 PARTITION OF deep FOR VALUES IN (2);
INSERT INTO deep VALUES (1, 1), (2, 2);
CREATE TABLE thin (LIKE t) PARTITION BY LIST (k);
CREATE TABLE thin_1 PARTITION OF thin FOR VALUES IN (1);
CREATE TABLE thin_2 PARTITION OF thin FOR VALUES IN (2);
INSERT INTO thin SELECT 1, generate_series(1, 10000);
CREATE INDEX ON thin (v);
ANALYZE t, kin, deep, thin;

-- What is allowed on the second row of a cursor.
CREATE FUNCTION abilities(declaration text, target text, pruning boolean) RETURNS text LANGUAGE plpgsql AS $$
DECLARE
    allowed text[];
    action text;
BEGIN
    PERFORM set_config('enable_or_clause_arm_pruning', pruning::text, true);
    FOREACH action IN ARRAY ARRAY['MOVE PRIOR FROM c', format('UPDATE %s SET w = 1 WHERE CURRENT OF c', target)] LOOP
        BEGIN
            EXECUTE 'DECLARE c ' || declaration;
            EXECUTE 'MOVE 2 FROM c';
            EXECUTE action;
            allowed := allowed || split_part(action, ' ', 1);
            RAISE SQLSTATE 'UNDO1';
        EXCEPTION WHEN SQLSTATE 'UNDO1' OR invalid_cursor_state OR object_not_in_prerequisite_state THEN
        END;
    END LOOP;
    RETURN allowed;
END $$;
CREATE VIEW cursors AS
SELECT name, target, kind, format('%s CURSOR FOR SELECT * FROM %s WHERE %s %s', scroll, target, filter, locking) AS declaration
FROM (VALUES ('a long list drops a child', 'kin', format('k IN (%s)', arms('%s', 101, ','))),
             ('an arm drops a sub-partition', 'deep', '(k = 1 AND v = 1) OR (k = 2 AND v = 2)'),
             ('a probe needs a sort', 't', '(k, v) IN ((82, 3), (76, 1), (85, 4), (185, 4), (155, 1), (156, 1)) ORDER BY k, v'),
             ('an arm takes a bitmap', 'thin', '(k = 1 AND (v < 3 OR v > 9999)) OR k = 2')
     ) AS filters (name, target, filter),
     (VALUES ('plain', '', ''), ('scroll', 'SCROLL', ''), ('no scroll', 'NO SCROLL', ''), ('locking', '', 'FOR UPDATE')
     ) AS kinds (kind, scroll, locking);
SELECT name, kind, abilities(declaration, target, false) AS off, abilities(declaration, target, true) AS on
FROM cursors ORDER BY name, kind;

-- A cursor that loses nothing is pruned, and one that is not says why.
BEGIN;
SET LOCAL enable_seqscan = off;
SET LOCAL enable_bitmapscan = off;
EXPLAIN (COSTS OFF) DECLARE c CURSOR FOR SELECT * FROM t WHERE (k = 1 AND v = 1) OR (k = 101 AND v = 2);
SET LOCAL orprune.feedback = notice;
DECLARE c CURSOR FOR SELECT * FROM deep WHERE (k = 1 AND v = 1) OR (k = 2 AND v = 2);
ROLLBACK;

-- A generic plan splits its array, and starts the partitions that have no key as well.
CREATE FUNCTION touch(keys int[]) RETURNS int LANGUAGE plpgsql SET plan_cache_mode = force_generic_plan AS $$
DECLARE
    c NO SCROLL CURSOR FOR SELECT * FROM t WHERE k = ANY (keys) AND v = 1;
    touched int := 0;
BEGIN
    FOR one IN c LOOP
        UPDATE t SET w = 'touched' WHERE CURRENT OF c;
        touched := touched + 1;
    END LOOP;
    RETURN touched;
END $$;
SELECT touch('{1, 2}');
SELECT k, v FROM t WHERE w = 'touched' ORDER BY k;
