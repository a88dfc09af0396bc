CREATE FUNCTION check_bounds(parent regclass)
RETURNS TABLE (shard regclass, stray_rows bigint)
LANGUAGE plpgsql STRICT VOLATILE PARALLEL UNSAFE
SET search_path = pg_catalog, pg_temp
-- The planner believes the very constraints that are in question, and would not read the shard.
SET constraint_exclusion = off
-- Constants are printed and read again, and must come back the same.
SET extra_float_digits = 3
SET datestyle = iso
AS $$
DECLARE
    bounds text;
BEGIN
    FOR shard IN
        WITH RECURSIVE family (member) AS (
            SELECT parent::oid
            UNION
            SELECT below.member
            FROM family, LATERAL (
                SELECT inhrelid FROM pg_inherits WHERE inhparent = family.member
                UNION ALL
                -- The relations that a view reads, for the members of a UNION ALL.
                SELECT refobjid
                FROM pg_rewrite JOIN pg_depend ON classid = 'pg_rewrite'::regclass AND objid = pg_rewrite.oid
                JOIN pg_class ON pg_class.oid = ev_class AND relkind = 'v'
                WHERE ev_class = family.member AND ev_type = '1' AND refclassid = 'pg_class'::regclass
            ) AS below (member)
        )
        SELECT oid FROM family JOIN pg_class ON oid = member WHERE relkind = 'f' ORDER BY relname, oid
    LOOP
        SELECT string_agg('(' || rule || ')', ' AND ') INTO bounds
        FROM (
            SELECT pg_get_partition_constraintdef(shard)
            UNION ALL
            SELECT pg_get_expr(conbin, conrelid) FROM pg_constraint
            WHERE conrelid = shard AND contype = 'c' AND convalidated
        ) AS rules (rule);
        -- OFFSET 0 keeps the test on this server. The other one might believe a CHECK of its own,
        -- and cannot run the test for a hash partition, which names a table by its OID here.
        EXECUTE format('SELECT count(*) FROM (SELECT * FROM ONLY %s OFFSET 0) AS %I WHERE (%s) IS FALSE',
                       shard, (SELECT relname FROM pg_class WHERE oid = shard), coalesce(bounds, 'true'))
        INTO stray_rows;
        RETURN NEXT;
    END LOOP;
END
$$;

COMMENT ON FUNCTION check_bounds(regclass) IS
    'for each foreign shard of a table, the number of rows outside its bounds or CHECK constraints';
