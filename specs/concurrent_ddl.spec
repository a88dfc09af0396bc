# Partitions come and go while another connection holds generic plans that split keys among them.

setup
{
    CREATE TABLE t (k int PRIMARY KEY) PARTITION BY RANGE (k);
    CREATE TABLE t_0 PARTITION OF t FOR VALUES FROM (0) TO (10);
    CREATE TABLE t_2 PARTITION OF t FOR VALUES FROM (20) TO (30);
    CREATE TABLE t_3 PARTITION OF t FOR VALUES FROM (30) TO (40);
    CREATE TABLE t_1 (k int PRIMARY KEY);
    INSERT INTO t VALUES (1), (2), (21), (22), (31), (32);
    INSERT INTO t_1 VALUES (11), (12);
    CREATE FUNCTION gate(keys int[]) RETURNS int[] LANGUAGE plpgsql AS $$ BEGIN
        PERFORM pg_advisory_xact_lock_shared(1);
        RETURN keys;
    END $$;
}

teardown { DROP TABLE IF EXISTS t, t_0, t_1, t_2, t_3; DROP FUNCTION gate; }

session reader
setup
{
    SET plan_cache_mode = force_generic_plan;
    PREPARE batch (int[]) AS SELECT
        ARRAY(SELECT k FROM t WHERE k = ANY($1) ORDER BY k) AS parameter,
        ARRAY(SELECT k FROM t WHERE k = ANY(ARRAY(SELECT unnest(gate($1)))) ORDER BY k) AS subquery,
        ARRAY(SELECT k FROM t WHERE k = 1 OR k = 11 OR k IN (21, 31) ORDER BY k) AS constants;
    EXECUTE batch(ARRAY[]::int[]);
}
step begin { BEGIN; }
step begin_repeatable { BEGIN ISOLATION LEVEL REPEATABLE READ; }
step read { EXECUTE batch(ARRAY[1, 11, 21, 31]); }
# A transaction hears of changes to the catalog only when it takes a lock that it does not yet hold.
step catch_up { LOCK pg_am IN ACCESS SHARE MODE; }
step commit { COMMIT; }
teardown { DEALLOCATE ALL; }

session admin
step attach { ALTER TABLE t ATTACH PARTITION t_1 FOR VALUES FROM (10) TO (20); }
step detach { ALTER TABLE t DETACH PARTITION t_2 CONCURRENTLY; }
step drop { DROP TABLE t_0; }

# While the gate is shut, the reader has started its plan but has not split the subquery's keys.
session keeper
step shut { DO $$ BEGIN PERFORM pg_advisory_lock(1); END $$; }
step open { DO $$ BEGIN PERFORM pg_advisory_unlock(1); END $$; }

# Between executions. Each change shifts the positions of the other partitions.
permutation read attach read detach read drop read

# Inside a transaction. An old snapshot still sees a partition that is being detached.
permutation begin read attach catch_up read commit read
permutation begin read detach catch_up read commit read
permutation begin_repeatable read detach catch_up read commit read
permutation begin read drop read commit read

# In the middle of an execution, which keeps the partitions that it started with.
permutation shut read attach open read
permutation shut read detach(read) open read
