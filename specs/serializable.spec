# Write skew: each transaction reads a batch, and then writes a key of the other's batch. A scan
# that took no predicate lock, on the rows it found or on the gaps where it found none, would let
# both commit.

setup
{
    CREATE TABLE t (k int, v int, n int, PRIMARY KEY (k, v)) PARTITION BY RANGE (k);
    CREATE TABLE t_0 PARTITION OF t FOR VALUES FROM (0) TO (5000);
    CREATE TABLE t_1 PARTITION OF t FOR VALUES FROM (5000) TO (10000);
    INSERT INTO t SELECT k, 1, 0 FROM generate_series(0, 9999) k;
    ANALYZE t;
    CREATE VIEW first_batch AS SELECT count(n) FROM t
        WHERE (k, v) IN ((1, 1), (2, 1), (1000, 2), (5001, 1), (5002, 1), (5003, 2));
    CREATE VIEW second_batch AS SELECT count(n) FROM t
        WHERE (k, v) IN ((3001, 1), (3002, 1), (3003, 2), (8001, 1), (8002, 1), (9000, 2));
    CREATE FUNCTION probes(view text) RETURNS int LANGUAGE plpgsql AS $$
    DECLARE
        plan text;
    BEGIN
        EXECUTE 'EXPLAIN (FORMAT JSON) TABLE ' || view INTO plan;
        RETURN regexp_count(plan, 'KeyProbe');
    END $$;
}

teardown { DROP VIEW first_batch, second_batch; DROP TABLE t; DROP FUNCTION probes; }

session first
setup { BEGIN ISOLATION LEVEL SERIALIZABLE; }
step plans { SELECT probes('first_batch') AS first, probes('second_batch') AS second; }
step read1 { TABLE first_batch; }
step update1 { UPDATE t SET n = 1 WHERE k = 8002 AND v = 1; }
step insert1 { INSERT INTO t VALUES (9000, 2, 0); }
step elsewhere1 { INSERT INTO t VALUES (7000, 2, 0); }
step commit1 { COMMIT; }

session second
setup { BEGIN ISOLATION LEVEL SERIALIZABLE; }
step read2 { TABLE second_batch; }
step update2 { UPDATE t SET n = 1 WHERE k = 2 AND v = 1; }
step insert2 { INSERT INTO t VALUES (1000, 2, 0); }
step commit2 { COMMIT; }

permutation plans commit1 commit2

permutation read1 read2 update1 update2 commit1 commit2
permutation read1 read2 insert1 insert2 commit1 commit2
# The write may come first, and be found by the read.
permutation update1 insert2 read1 read2 commit1 commit2
# The locks are no wider than the keys, so this is no conflict.
permutation read1 read2 elsewhere1 insert2 commit1 commit2
