-- These plan a statement, which takes locks and may call any stable function.
CREATE FUNCTION explain(query text, params text[] DEFAULT NULL) RETURNS jsonb
LANGUAGE c VOLATILE PARALLEL UNSAFE AS 'MODULE_PATHNAME', 'orprune_explain';
COMMENT ON FUNCTION explain(text, text[]) IS
    'plans a statement without running it, and tells what pg_orprune did with it, or why nothing';
