-- These plan a statement, which takes locks and may call any stable function.
CREATE FUNCTION explain(query text, params text[] DEFAULT NULL) RETURNS jsonb
LANGUAGE c VOLATILE PARALLEL UNSAFE AS 'MODULE_PATHNAME', 'orprune_explain';
COMMENT ON FUNCTION explain(text, text[]) IS
    'plans a statement without running it, and tells what pg_orprune did with it, or why nothing';

CREATE FUNCTION conjunct_stats(query text, params text[] DEFAULT NULL, block_ranges boolean DEFAULT false)
RETURNS TABLE (
    relation regclass, alias text, container text, conjunct_no int, conjunct text,
    containers_pruned bigint, containers_kept bigint, pruned_only_here bigint, phase text, reason text)
LANGUAGE c VOLATILE PARALLEL UNSAFE ROWS 10 AS 'MODULE_PATHNAME', 'orprune_conjunct_stats';
COMMENT ON FUNCTION conjunct_stats(text, text[], boolean) IS
    'plans a statement without running it, and counts the shards or block ranges that each conjunct prunes';

CREATE FUNCTION shard_arms(query text, params text[] DEFAULT NULL)
RETURNS TABLE (
    relation regclass, alias text, shard text, conjunct_no int, arms_total int, arms_kept int, filter text)
LANGUAGE c VOLATILE PARALLEL UNSAFE ROWS 100 AS 'MODULE_PATHNAME', 'orprune_shard_arms';
COMMENT ON FUNCTION shard_arms(text, text[]) IS
    'plans a statement without running it, and shows the arms that each scanned shard is left with';
