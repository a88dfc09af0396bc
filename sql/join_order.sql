-- The plan changes and the rows do not. The gates are tested in tests/server/join_order/.
\i sql/helpers.psql

CREATE TABLE t (id int PRIMARY KEY, next int, tags int[]);
INSERT INTO t SELECT i, i + 1, ARRAY[i, -i] FROM generate_series(1, 5000) i;
CREATE INDEX ON t (next);
ANALYZE t;

-- t0 to t<n>, each joined to the one before.
CREATE FUNCTION chain(n int) RETURNS text LANGUAGE sql AS $$
    SELECT 't t0 ' || string_agg(format('JOIN t t%1$s ON t%1$s.id = t%2$s.next', i, i - 1), ' ' ORDER BY i)
    FROM generate_series(1, n) i
$$;

-- With the phase off and on: whether any scan returns most of a table, and the result.
CREATE FUNCTION compare(query text) RETURNS TABLE (reorder text, reads_in_bulk boolean, result text[])
LANGUAGE plpgsql AS $$
BEGIN
    FOREACH reorder IN ARRAY '{off,on}'::text[] LOOP
        PERFORM set_config('orprune.enable_join_reorder', reorder, true);
        reads_in_bulk := EXISTS (SELECT FROM plan_nodes(query, 'COSTS') node
                                 WHERE node ? 'Relation Name' AND (node ->> 'Plan Rows')::float > 1000);
        result := rows_of(query, true);
        RETURN NEXT;
    END LOOP;
END $$;

-- A filter on the last table drives the plan.
SELECT * FROM compare('SELECT t0.id FROM ' || chain(11) || ' WHERE t11.id = 77');

-- So it does across outer, semi, anti and lateral joins.
SELECT * FROM compare('SELECT t0.id, o.id FROM ' || chain(8) || ' LEFT JOIN t o ON o.id = -t0.id
    JOIN t last ON last.id = t8.next WHERE last.id = 77');
SELECT * FROM compare('SELECT t0.id FROM ' || chain(10) || '
    WHERE EXISTS (SELECT FROM t s WHERE s.next = t10.id AND s.id = 77)');
SELECT * FROM compare('SELECT t0.id FROM ' || chain(10) || '
    WHERE t10.id IN (11, 77) AND NOT EXISTS (SELECT FROM t a WHERE a.next = t0.id)');
SELECT * FROM compare('SELECT tag FROM ' || chain(8) || ' CROSS JOIN unnest(t0.tags) tag
    JOIN t last ON last.id = t8.next WHERE last.id = 77 ORDER BY 1');

-- Each side of a FULL JOIN is ordered on its own.
SELECT * FROM compare('SELECT * FROM (SELECT t0.id FROM ' || chain(9) || ' WHERE t9.id = 77) a
    FULL JOIN (SELECT t0.id FROM ' || chain(9) || ' WHERE t9.id = 78) b USING (id) ORDER BY 1');

-- Statements that write or lock.
SELECT * FROM compare('UPDATE t SET tags = NULL FROM ' || chain(9) || '
    WHERE t.next = t0.id AND t9.id = 77 RETURNING t.id');
SELECT * FROM compare('SELECT t0.id FROM ' || chain(9) || ' WHERE t9.id = 77 FOR UPDATE');

-- A LIMIT still stops early: nothing is sorted or hashed first.
SET orprune.enable_join_reorder = on;
SELECT count(*) AS blocking_nodes
FROM plan_nodes('SELECT t0.id FROM ' || chain(10) || ' WHERE t10.id > 1000 ORDER BY t0.id LIMIT 3') node
WHERE node ->> 'Node Type' IN ('Sort', 'Hash');

-- Partitionwise joins and arm pruning both still happen.
CREATE TABLE p (id int, v int) PARTITION BY HASH (id);
CREATE TABLE q (id int, v int) PARTITION BY HASH (id);
CALL hash_partitions('p', 2);
CALL hash_partitions('q', 2);
INSERT INTO p SELECT i, i * 25 FROM generate_series(1, 200) i;
INSERT INTO q TABLE p;
ANALYZE p, q;
SET enable_partitionwise_join = on;
SELECT 'SELECT t0.id FROM ' || chain(8) || ' JOIN p ON p.v = t8.next JOIN q ON q.id = p.id
    WHERE (p.id = 1 AND p.v > 0) OR (p.id = 3 AND p.v > 1) OR (p.id = 30 AND p.v > 2) ORDER BY 1' AS query \gset
SELECT * FROM compare(:'query');
SELECT node ->> 'Relation Name' AS shard, node ->> 'Filter' AS filter FROM plan_nodes(:'query') node
WHERE node ->> 'Alias' LIKE 'p%' ORDER BY 1;
SELECT count(*) AS joins_of_partitions FROM plan_nodes(:'query') node
WHERE node ? 'Join Type' AND node ->> 'Parent Relationship' = 'Member';

-- Changing a setting discards cached plans.
SELECT 'SELECT t0.id FROM ' || chain(11) || ' WHERE t11.id = 77' AS query \gset
PREPARE late AS :query;
CREATE VIEW cached AS
SELECT bool_and((node ->> 'Plan Rows')::float < 1000) AS is_reordered FROM plan_nodes('EXECUTE late', 'COSTS') node;
TABLE cached;
SET orprune.join_reorder_max_joins = 10;
TABLE cached;
RESET orprune.join_reorder_max_joins;
TABLE cached;
SET orprune.enable_join_reorder = off;
TABLE cached;
