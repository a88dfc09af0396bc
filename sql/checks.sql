-- Shards known by CHECK constraints.
\i sql/helpers.psql
CREATE TABLE p (k int, v int, CHECK (false) NO INHERIT);
CREATE TABLE p_low (CHECK (k >= 0 AND k < 10)) INHERITS (p);
CREATE TABLE p_high (extra text, v int, k int, CHECK (k BETWEEN 10 AND 5000000000), CHECK (extra <> ''));
ALTER TABLE p_high INHERIT p;
CREATE TABLE p_list (CHECK (k IN (-1, -3) OR k < -100 OR k IS NULL)) INHERITS (p);
INSERT INTO p_low VALUES (0, 1), (9, 2), (NULL, 3);
INSERT INTO p_high (k, v) VALUES (10, 1), (150, 2);
INSERT INTO p_list VALUES (-1, 1), (-200, 2), (NULL, 3);

SELECT * FROM filters('SELECT * FROM p WHERE (k=9 AND v=2) OR (k=10 AND v=1) OR (k=-1 AND v=1) OR (k=-2 AND v=1)');
SELECT * FROM filters('SELECT * FROM p WHERE (k > 5 AND k <= 10) OR k < -3 OR k IN (0, 150)');
-- A CHECK passes on NULL.
SELECT * FROM filters('SELECT * FROM p WHERE k IS NULL OR k=10');
SELECT same_rows('SELECT * FROM p WHERE k IS NULL OR k=10');
-- Past the 100 elements at which the server's prover gives up.
SELECT 'SELECT * FROM p WHERE k IN (' || arms('%s * 3 - 6', 200, ',') || ')' AS q \gset
SELECT * FROM filters(:'q') WHERE shard <> 'p_high';
SELECT same_rows(:'q');
SELECT same_rows('UPDATE p SET v = 0 WHERE k IN (0, 10, -200) RETURNING *');

SET constraint_exclusion = off;
SELECT * FROM filters('SELECT * FROM p WHERE k IN (0, 10)');
RESET constraint_exclusion;

-- Constraints that prove nothing: not validated, mutable, with a NULL in the list, or about more.
CREATE TABLE n (k int, v int);
CREATE TABLE n_unvalidated () INHERITS (n);
INSERT INTO n_unvalidated VALUES (2, 2);
ALTER TABLE n_unvalidated ADD CHECK (k = 1) NOT VALID;
CREATE TABLE n_mutable (CHECK (k = length(current_user) * 0 + 1)) INHERITS (n);
CREATE TABLE n_null (CHECK (k IN (1, NULL))) INHERITS (n);
CREATE TABLE n_either (CHECK (k = 1 OR v = 2)) INHERITS (n);
CREATE TABLE n_unenforced () INHERITS (n);
INSERT INTO n_null VALUES (2, 2);
INSERT INTO n_either VALUES (2, 2);
INSERT INTO n_unenforced VALUES (2, 2);
DO $$ BEGIN
    IF current_setting('server_version_num')::int >= 180000 THEN
        EXECUTE 'ALTER TABLE n_unenforced ADD CHECK (k = 1) NOT ENFORCED';
    END IF;
END $$;
SELECT * FROM filters('SELECT * FROM n WHERE k=1 OR k=2');
-- What the index cannot use, the prover can.
CREATE TABLE n_other (CHECK (k <> 2)) INHERITS (n);
SELECT * FROM filters('SELECT * FROM n WHERE k=1 OR (k=2 AND v=3)') WHERE shard IN ('n_either', 'n_other');

-- The members of a UNION ALL view. One is itself a parent, whose own constraint is not inherited.
CREATE TABLE u_1 (id int CHECK (id < 10), note text);
CREATE TABLE u_2 (note text, id int CHECK (id >= 10));
CREATE TABLE u_3 (id int, note text, CHECK (id = 99) NO INHERIT);
CREATE TABLE u_3_child () INHERITS (u_3);
INSERT INTO u_1 VALUES (1, 'x');
INSERT INTO u_2 VALUES ('x', 10);
INSERT INTO u_3_child VALUES (1, 'x');
CREATE VIEW u AS SELECT id AS k, note FROM u_1 UNION ALL SELECT id, note FROM u_2 UNION ALL TABLE u_3;
SELECT * FROM filters('SELECT * FROM u WHERE k IN (1, 2, 10)');
SELECT same_rows('SELECT * FROM u WHERE k IN (1, 2, 10)');
-- A member that computes a column is left alone: the filter can raise there.
CREATE VIEW computed AS SELECT id AS k, note::int AS n FROM u_1 UNION ALL SELECT id, 0 FROM u_2;
SELECT same_rows('SELECT k FROM computed WHERE (k=2 AND n=1) OR (k=10 AND n=0)');

-- Partitions that also limit another column.
CREATE TABLE t (day int, id bigint) PARTITION BY RANGE (day);
CREATE TABLE t_1 PARTITION OF t (CHECK (id BETWEEN 100 AND 210)) FOR VALUES FROM (1) TO (2);
CREATE TABLE t_2 PARTITION OF t (CHECK (id BETWEEN 200 AND 310)) FOR VALUES FROM (2) TO (3);
CREATE TABLE t_3 PARTITION OF t FOR VALUES FROM (3) TO (4);
SELECT * FROM filters('SELECT * FROM t WHERE id IN (100, 205, 300)');
SELECT * FROM filters('SELECT * FROM t WHERE (day=1 AND id=300) OR (day >= 1 AND id=100) OR (day=2 AND id=300)');
