/* Tests the queries about templates, their tags and their warm pools. */
#include "records.h"
#include "store/tables/egress/policies.h"
#include "store/tables/sandboxes/pools.h"
#include "suites.h"

static int templates(void)
{
	scoped(template) found = { 0 };
	struct owner own = owner_of(ORG, &project);
	json_auto_t *policy = json_pack("{ss}", "secret", "SEC_1");
	TEMPLATE("1", "t", { SHARED_OWNER }, .network_policy = policy);
	TEMPLATE("2", "t", owner_of(ORG, &whole));
	TEMPLATE("3", "t", own);
	TEMPLATE("4", "t", owner_of("org_2", &whole), .network_policy = policy);
	SANDBOX("sbx_2", .network_policy = policy);
	finds(template_find(db, &own, "t", &found, &err), found.id, "3");
	finds(template_find_visible(db, ORG, &user, "t", &found, &err), found.id, "3");
	finds(template_find_visible(db, "org_3", &user, "t", &found, &err), found.id, "1");
	lists(template_list_visible(db, ORG, &whole, &first, &rows, &err), "1 2");
	lists(template_list_related(db, ORG, &whole, &first, &rows, &err), "1 2 3");
	finds(template_find_related(db, ORG, &whole, "3", &found, &err), found.id, "3");
	misses(template_find_related(db, ORG, &whole, "4", &found, &err));
	counts(template_count(db, ORG, &number, &err), 2);
	bool is_mentioned;
	require(policies_mention(db, ORG, "sec_1", &is_mentioned, &err) == 0 && is_mentioned);
	require(policies_mention(db, ORG, "sec_2", &is_mentioned, &err) == 0 && !is_mentioned);
	succeeds(template_remove(db, "3", &err));
	misses(template_find(db, &own, "t", &found, &err));
	return 0;
}

static int tags(void)
{
	scoped(variant) found = { 0 };
	TEMPLATE("1", "t", { SHARED_OWNER });
	succeeds(put_variant("abc", 1) || put_variant("abd", 2) || put_variant("fff", 3));
	static const char *const all[][2] = { { "a", "fff" },    { "a", "abc" },
					      { "B", "abc" },    { "@abc", "abc" },
					      { "@abd", "abd" }, { "@fff", "fff" } };
	FOREACH(tag, all)
		succeeds(tag_put(db, "1", (*tag)[0], (*tag)[1], &err));
	counts(tag_count(db, "1", &number, &err), 5);
	names(tag_list(db, "1", "abc", &texts, &err), "B a");
	lists(variant_list(db, "1", &rows, &err), "fff abd abc");
	finds(tag_resolve(db, "1", "a", "", &found, &err), found.digest.hex, "abc");
	finds(tag_resolve(db, "1", "", "AB", &found, &err), found.digest.hex, "abc");
	misses(tag_resolve(db, "1", "b", "", &found, &err));
	succeeds(tag_remove(db, "1", "B", &err));
	succeeds(tag_remove_variant(db, "1", "fff", &err));
	succeeds(tag_remove_untagged(db, &(struct owner){ SHARED_OWNER }, "other", &err));
	leaves("SELECT tag FROM tags", "@abc @abd a");
	succeeds(tag_remove_untagged(db, &(struct owner){ SHARED_OWNER }, "", &err));
	leaves("SELECT tag FROM tags", "@abc a");

	SNAPSHOT("snp_1", "sbx_1");
	succeeds(put_variant("in_sandbox", 0) || put_variant("in_snapshot", 0));
	succeeds(transaction_commit(&transaction, &err));
	succeeds(variant_purge(db, &err));
	succeeds(transaction_begin(&transaction, db, DURABLE, "test", &err));
	leaves("SELECT digest FROM variants", "abc in_sandbox in_snapshot");
	finds(variant_find(db, "abc", &found, &err), found.image.hex, "image_abc");
	return 0;
}

static int warm_pools(void)
{
	TEMPLATE("1", "t", { SHARED_OWNER });
	succeeds(warm_pool_put(db, &(struct warm_pool){ "a", "1", "t" }, &err));
	succeeds(warm_pool_put(db, &(struct warm_pool){ "B", "1", "t" }, &err));
	lists(warm_pool_list(db, &rows, &err), "B a");
	succeeds(warm_pool_remove(db, "B", &err));
	misses(warm_pool_remove(db, "B", &err));
	succeeds(template_remove(db, "1", &err));
	lists(warm_pool_list(db, &rows, &err), "");
	return 0;
}

int test_templates(void)
{
	const struct CMUnitTest both[] = {
		FIXTURE_TEST(templates),
		FIXTURE_TEST(tags),
		FIXTURE_TEST(warm_pools),
	};
	int failed = ON_SQLITE(both);
	failed += ON_POSTGRES(both);
	return failed;
}
