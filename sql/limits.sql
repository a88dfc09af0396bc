-- Whatever a stock server accepts, we accept.
\i sql/helpers.psql
CREATE TABLE t (k int, v int) PARTITION BY HASH (k);
CALL hash_partitions('t', 4);
INSERT INTO t SELECT i, i FROM generate_series(1, 100) i;
CREATE INDEX ON t (k, v);

SELECT count(*) FROM unnest(rows_of('SELECT * FROM t WHERE ' || arms('(k=%s AND v=%1$s)', 20000), true));
SELECT format('SELECT count(*) FROM t WHERE k = ANY(%L::int[])', ARRAY(SELECT generate_series(1, 300000))) AS q \gset
\set ECHO none
:q;
\set ECHO all

-- A long OR is regrouped before it is simplified, wherever it is, and comes out as it was written.
CREATE TABLE plain AS TABLE t;
CREATE FUNCTION plan_of(query text, pruning text) RETURNS jsonb LANGUAGE sql SET orprune.enable_or_clause_arm_pruning = on AS $$
    SELECT set_config('orprune.enable_or_clause_arm_pruning', pruning, true);
    SELECT plan_nodes(query, 'VERBOSE') LIMIT 1
$$;
SELECT length(query) > 128 * 1024 AS is_long, plan_of(query, 'on') = plan_of(query, 'off') AS same_plan, same_rows(query)
FROM arms('(k=%s AND v=%1$s) OR false', 6000) AS arms, unnest(ARRAY[
    'SELECT * FROM plain WHERE ' || arms,
    'SELECT ' || arms || ' OR NULL FROM plain',
    'WITH w AS MATERIALIZED (SELECT * FROM plain WHERE NOT (' || arms || ') OR k < 5) TABLE w',
    'SELECT (' || arms || ') FROM plain GROUP BY 1']) AS query;

-- Nesting, as deep as the stack allows a stock server to go. Beside it, other clauses still prune.
DROP INDEX t_k_v_idx;
SET max_stack_depth = '500kB';
CREATE FUNCTION deepest(pattern text, opening text, closing text, pruning boolean) RETURNS int LANGUAGE plpgsql AS $$
DECLARE
    works int := 1;
    fails int := 20000;
    levels int;
BEGIN
    WHILE fails - works > 1 LOOP
        levels := (works + fails) / 2;
        BEGIN
            PERFORM rows_of(format(pattern, repeat(opening, levels), repeat(closing, levels)), pruning);
            works := levels;
        EXCEPTION WHEN statement_too_complex OR syntax_error THEN
            fails := levels;
        END;
    END LOOP;
    RETURN works;
END $$;
SELECT name, stock > 100 AS is_deep, ours >= stock * 0.97 AS goes_as_deep FROM (VALUES
    ('and and or', 'SELECT * FROM t WHERE %sk=3%s', 'k=1 OR (v=2 AND (', '))'),
    ('a long sum', 'SELECT * FROM t WHERE k=1 OR (k=2 AND v=%sv%s)', '', '+v'),
    ('beside a split', 'SELECT %sv%s FROM t WHERE k = ANY(ARRAY(SELECT 1)) AND k = ANY(ARRAY[1, length(current_user)] || 2)', '', '+v')
) AS cases (name, pattern, opening, closing),
deepest(pattern, opening, closing, false) AS stock, deepest(pattern, opening, closing, true) AS ours;
RESET max_stack_depth;
SELECT shard, filter LIKE '((k = _) AND%' AS is_trimmed
FROM filters('SELECT * FROM t WHERE k IN (1, 2) AND (' || repeat('k=1 OR (v=2 AND (', 200) || 'k=2' || repeat('))', 200) || ')');
