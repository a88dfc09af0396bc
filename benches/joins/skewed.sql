-- Random join graphs over skewed, correlated data. Load after cases.sql.
--
-- Nothing here is unlucky by design: filters fall on any table. There are no foreign keys, a third
-- of the referencing columns have no index, and the estimates are wrong in the usual ways.
SET client_min_messages = warning;
SET search_path = jb, public;

-- In 1..n, with half of all draws in the lowest eighth.
CREATE FUNCTION skewed(i bigint, salt int, n int) RETURNS int LANGUAGE sql IMMUTABLE
  AS $$ SELECT 1 + floor(((pick(i, salt, 1000000) - 1) / 1e6::float8) ^ 3 * n)::int $$;

CREATE FUNCTION size_of(t int) RETURNS int LANGUAGE sql IMMUTABLE
  AS $$ SELECT (60000 * 0.72 ^ (t - 1))::int $$;

-- Column r<c> of table t refers to this smaller table.
CREATE FUNCTION target(t int, c int) RETURNS int LANGUAGE sql IMMUTABLE
  AS $$ SELECT least(24, t + pick(t, c, 8)) $$;

-- grp follows id, so a filter on it selects the most or the least popular rows.
DO $$
BEGIN
  FOR t IN 1..24 LOOP
    EXECUTE format('CREATE TABLE z%s WITH (autovacuum_enabled = off) AS SELECT i AS id, ''k'' || i AS code,'
      ' 1 + (i - 1) * 10 / %2$s AS grp, skewed(i, %1$s, 1000) AS val, 0 AS pad, %3$s FROM generate_series(1, %2$s) i',
      t, size_of(t),
      (SELECT string_agg(format('skewed(i, %s, %s) AS r%s', 100 * t + c, size_of(target(t, c)), c), ', ')
       FROM generate_series(1, 3) c));
    EXECUTE format('ALTER TABLE z%s ADD PRIMARY KEY (id), ADD UNIQUE (code), ALTER pad SET STATISTICS 1000', t);
    FOR c IN 1..3 LOOP
      CONTINUE WHEN pick(t, 10 + c, 3) = 1;
      EXECUTE format('CREATE INDEX ON z%s (r%s)', t, c);
    END LOOP;
  END LOOP;
END $$;

CREATE TABLE skewed_cases (name text PRIMARY KEY, query text NOT NULL);

-- Each query follows references out from a large table, and at most once back along one.
-- A fifth of the joins are outer, and some close a cycle.
DO $$
DECLARE
  tables int[];
  used text[];
  joins text[];
  n int; draw int := 0; here int; c int; there int; link text; went_back boolean;
BEGIN
  FOR q IN 1..60 LOOP
    tables := ARRAY[pick(q, 1, 4)];  used := '{}';  joins := '{}';  went_back := false;
    WHILE cardinality(tables) < 9 + q % 6 LOOP
      draw := draw + 1;
      n := cardinality(tables) + 1;  here := pick(draw, 2, n - 1);  c := pick(draw, 3, 3);
      IF NOT went_back AND pick(draw, 4, 4) = 1 THEN
        there := (SELECT max(t) FROM generate_series(1, 23) t WHERE target(t, c) = tables[here] AND t <> ALL (tables));
        CONTINUE WHEN there IS NULL OR tables[here] > 8;
        link := format('a%s.r%s = a%s.id', n, c, here);  went_back := true;
        used := used || format('%s.%s', n, c);
      ELSE
        CONTINUE WHEN format('%s.%s', here, c) = ANY (used) OR tables[here] = 24;
        there := target(tables[here], c);
        link := format('a%s.id = a%s.r%s', n, here, c);
        used := used || format('%s.%s', here, c);
      END IF;
      IF pick(draw, 5, 10) = 1 THEN link := link || format(' AND a%s.grp = a%s.grp', n, pick(draw, 6, n - 1)); END IF;
      tables := tables || there;
      joins := joins || format('%sz%s a%s ON %s', CASE pick(draw, 7, 5) WHEN 1 THEN 'LEFT ' END, there, n, link);
    END LOOP;
    CALL add_case('skewed_' || to_char(q, 'FM00'), format('z%s a1', tables[1]), joins, 'true');
  END LOOP;
END $$;

WITH moved AS (DELETE FROM join_cases WHERE name LIKE 'skewed%' RETURNING *)
INSERT INTO skewed_cases TABLE moved;

SELECT format('VACUUM (FREEZE, ANALYZE) %s', oid::regclass) FROM pg_class
WHERE relnamespace = 'jb'::regnamespace AND relname ~ '^z\d+$' \gexec
