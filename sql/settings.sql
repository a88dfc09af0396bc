-- The switch under its two names.
\i sql/helpers.psql
CREATE TABLE t (k int) PARTITION BY LIST (k);
CREATE TABLE t_1 PARTITION OF t FOR VALUES IN (1);
CREATE TABLE t_2 PARTITION OF t FOR VALUES IN (2);
PREPARE both_keys AS SELECT * FROM t WHERE k=1 OR k=2;
-- The value shown, and what becomes of a statement that is already prepared.
CREATE VIEW state AS
    SELECT current_setting('enable_or_clause_arm_pruning') AS shown, filter
    FROM filters('EXECUTE both_keys') WHERE shard = 't_1';

TABLE state;
SET enable_or_clause_arm_pruning = off;
TABLE state;
RESET enable_or_clause_arm_pruning;
TABLE state;

BEGIN;
SET LOCAL enable_or_clause_arm_pruning = false;
TABLE state;
COMMIT;
TABLE state;

-- The dotted name supplies the value, and the short name overrides it.
SET orprune.enable_or_clause_arm_pruning = off;
TABLE state;
BEGIN;
SET enable_or_clause_arm_pruning = on;
TABLE state;
ROLLBACK;
TABLE state;
SET enable_or_clause_arm_pruning = on;
SHOW orprune.enable_or_clause_arm_pruning;
SELECT * FROM orprune.status() WHERE name LIKE '%arm_pruning';
SET enable_or_clause_arm_pruning TO DEFAULT;
TABLE state;
RESET orprune.enable_or_clause_arm_pruning;
TABLE state;

-- The short name cannot be stored.
CREATE ROLE regress_orprune_user;
ALTER SYSTEM SET enable_or_clause_arm_pruning = off;
ALTER DATABASE :"DBNAME" SET enable_or_clause_arm_pruning = off;
ALTER ROLE regress_orprune_user SET enable_or_clause_arm_pruning = off;
ALTER ROLE regress_orprune_user SET orprune.enable_or_clause_arm_pruning = off;

-- Anyone may use the switch and ask for the status.
SET ROLE regress_orprune_user;
SET enable_or_clause_arm_pruning = off;
SELECT value FROM orprune.status() WHERE name = 'enable_or_clause_arm_pruning';
RESET ROLE;
DROP ROLE regress_orprune_user;

SET enable_or_clause_arm_pruning = perhaps;
SET orprune.no_such_setting = on;

-- Every function is described.
SELECT oid::regprocedure AS undescribed FROM pg_proc
WHERE pronamespace = 'orprune'::regnamespace AND obj_description(oid, 'pg_proc') IS NULL;
