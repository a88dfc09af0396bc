-- Joins of 20 and 60 tables, for planning time. Load after cases.sql.
SET client_min_messages = warning;
SET search_path = jb, public;

CREATE TABLE wide_cases (name text PRIMARY KEY, query text NOT NULL);

DO $$
DECLARE
  n int;
  shape text;
  joins text[];
BEGIN
  -- Each table points at the next one, and at the one that makes it a node of a ternary tree.
  CALL mk('w60', 500);
  FOR i IN REVERSE 59..1 LOOP
    joins := ARRAY(SELECT 'w' || j FROM generate_series(3 * i - 1, least(3 * i + 1, 60)) j);
    CALL mk('w' || i, 500 + 40 * (60 - i), VARIADIC joins || ('next:w' || i + 1));
  END LOOP;
  joins := ARRAY(SELECT 'w' || i FROM generate_series(2, 60) i);
  CALL mk('hub', 10000, VARIADIC joins);

  FOREACH n IN ARRAY '{20,60}'::int[] LOOP
    FOREACH shape IN ARRAY '{star,chain,tree,samekey}'::text[] LOOP
      joins := ARRAY(
        SELECT format('w%1$s w%1$s ON w%1$s.id = ', i) || CASE shape
          WHEN 'star' THEN format('w1.w%s_id', i)
          WHEN 'chain' THEN format('w%s.next_id', i - 1)
          WHEN 'tree' THEN format('w%s.w%s_id', (i + 1) / 3, i)
          ELSE 'w1.id' END
        FROM generate_series(2, n) i);
      CALL add_case(format('wide %s_%s', shape, n), CASE shape WHEN 'star' THEN 'hub w1' ELSE 'w1 w1' END,
        joins, format('w%s.code = %L', n, 'k77'));
    END LOOP;
  END LOOP;
END $$;

WITH moved AS (DELETE FROM join_cases WHERE name LIKE 'wide %' RETURNING substr(name, 6), query)
INSERT INTO wide_cases
SELECT * FROM moved
UNION ALL
SELECT substr || '_nofilter', regexp_replace(query, 'WHERE .*', '') FROM moved;

SELECT format('VACUUM (FREEZE, ANALYZE) %s', oid::regclass) FROM pg_class
WHERE relnamespace = 'jb'::regnamespace AND relname ~ '^(w\d+|hub)$' \gexec
