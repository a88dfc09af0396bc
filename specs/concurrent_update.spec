# A statement waits for a row that another transaction is changing. The server then tests the new
# version of the row again (EvalPlanQual), against only those keys that the shard was given.

setup
{
    CREATE TABLE t (k int, v int, n int, PRIMARY KEY (k, v)) PARTITION BY RANGE (k);
    CREATE TABLE t_0 PARTITION OF t FOR VALUES FROM (0) TO (1000);
    CREATE TABLE t_1 PARTITION OF t FOR VALUES FROM (1000) TO (2000);
    INSERT INTO t SELECT k, v, 0 FROM generate_series(0, 1999) k, generate_series(1, 2) v;
    DELETE FROM t WHERE k IN (3, 4, 1003);
    ANALYZE t;
    CREATE FUNCTION plan_has(query text, mark text) RETURNS boolean LANGUAGE plpgsql AS $$
    DECLARE
        plan text;
    BEGIN
        EXECUTE 'EXPLAIN (FORMAT JSON) ' || query INTO plan;
        RETURN plan ~ mark;
    END $$;
}

teardown { DROP TABLE t; DROP FUNCTION plan_has; }

# Each change is to a row of the batch. Keys 3 and 1003 are in the batch too, and 4 is not.
session writer
setup { BEGIN; }
step keep_key { UPDATE t SET n = 10 WHERE k = 2 AND v = 1; }
step to_batch_key { UPDATE t SET k = 3 WHERE k = 2 AND v = 1; }
step to_other_key { UPDATE t SET k = 4 WHERE k = 2 AND v = 1; }
step to_other_shard { UPDATE t SET k = 1003 WHERE k = 2 AND v = 1; }
step remove { DELETE FROM t WHERE k = 2 AND v = 1; }
step commit { COMMIT; }

session batch
setup
{
    SET plan_cache_mode = force_generic_plan;
    PREPARE probe AS UPDATE t SET n = n + 1
        WHERE (k, v) IN ((1, 1), (2, 1), (3, 1), (4, 2), (1001, 1), (1002, 2), (1003, 1)) RETURNING *;
    PREPARE slices (int[]) AS UPDATE t SET n = n + 1 WHERE v = 1 AND k = ANY($1) RETURNING *;
    PREPARE subquery AS UPDATE t SET n = n + 1
        WHERE v = 1 AND k = ANY(ARRAY(SELECT unnest(ARRAY[1, 2, 3, 1003]))) RETURNING *;
    PREPARE zipped (int[], int[]) AS UPDATE t SET n = n + 1
        FROM unnest($1, $2) AS u (k, v) WHERE (t.k, t.v) = (u.k, u.v) RETURNING t.*;
    PREPARE lock_probe AS SELECT * FROM t
        WHERE (k, v) IN ((1, 1), (2, 1), (3, 1), (4, 2), (1001, 1), (1002, 2), (1003, 1)) FOR UPDATE;
    PREPARE move (int[]) AS UPDATE t SET k = 1003 WHERE v = 1 AND k = ANY($1) RETURNING *;
}
step plans
{
    SELECT plan_has('EXECUTE probe', 'KeyProbe') AS probe,
           plan_has('EXECUTE lock_probe', 'KeyProbe') AS lock_probe,
           plan_has('EXECUTE slices(ARRAY[1])', 'Subplans Removed": 1') AS slices,
           plan_has('EXECUTE subquery', 'KeySplit') AS subquery;
}
step probe { EXECUTE probe; }
step slices { EXECUTE slices(ARRAY[1, 2, 3, 1003]); }
step subquery { EXECUTE subquery; }
step zipped { EXECUTE zipped(ARRAY[1, 2, 3, 1003], ARRAY[1, 1, 1, 1]); }
step lock_probe { EXECUTE lock_probe; }
step move { EXECUTE move(ARRAY[2, 3]); }
teardown { DEALLOCATE ALL; }

permutation plans commit

permutation keep_key probe commit
permutation to_batch_key probe commit
permutation to_other_key probe commit
permutation to_other_shard probe commit
permutation remove probe commit

permutation keep_key lock_probe commit
permutation to_batch_key lock_probe commit
permutation to_other_key lock_probe commit

permutation keep_key slices commit
permutation to_batch_key slices commit
permutation to_other_key slices commit
permutation to_other_shard slices commit

permutation keep_key subquery commit
permutation to_batch_key subquery commit
permutation to_other_key subquery commit
permutation to_other_shard subquery commit

permutation keep_key zipped commit
permutation to_other_key zipped commit

permutation keep_key move commit
permutation to_batch_key move commit
permutation to_other_key move commit
