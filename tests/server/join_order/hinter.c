/*
 * Stands in for pg_hint_plan, in the two ways that it shows from outside: it plans a statement
 * that has a hint within a new scope of settings, and keeps that join from any earlier hook.
 *
 * It also inspects each join that it passes on, as another extension might.
 */
#include "postgres.h"

#include "fmgr.h"
#include "optimizer/paths.h"
#include "optimizer/planner.h"
#include "utils/guc.h"

PG_MODULE_MAGIC;

static planner_hook_type next_planner;
static join_search_hook_type next_search;
static bool enabled;
static bool hinted;

static PlannedStmt *
plan(Query *query, const char *text, int options, ParamListInfo values)
{
	bool		has_hint = enabled && text != NULL && strstr(text, "/*+") != NULL;
	int			scope = has_hint ? NewGUCNestLevel() : 0;
	PlannedStmt *result;

	hinted = has_hint;
	result = next_planner(query, text, options, values);
	if (has_hint)
		AtEOXact_GUC(true, scope);
	return result;
}

static RelOptInfo *
search(PlannerInfo *root, int count, List *members)
{
	RelOptInfo *join = (hinted ? standard_join_search : next_search) (root, count, members);

	if (join->cheapest_total_path == NULL)
		elog(ERROR, "a join has no path");
	return join;
}

PGDLLEXPORT void _PG_init(void);

void
_PG_init(void)
{
	DefineCustomBoolVariable("pg_hint_plan.enable_hint", "Obeys hints.", NULL, &enabled, true,
							 PGC_USERSET, 0, NULL, NULL, NULL);
	next_planner = planner_hook ? planner_hook : standard_planner;
	next_search = join_search_hook ? join_search_hook : standard_join_search;
	planner_hook = plan;
	join_search_hook = search;
}
