/* Tests the queries about organisations, keys and quotas. */
#include "records.h"
#include "store/tables/accounts/quotas.h"
#include "suites.h"

static int accounts(void)
{
	struct organisation org = { "org_a", "A", "a" };
	struct api_key key = { "key_0", ORG, "zero", { "digest_0" } };
	succeeds(organisation_put(db, &org, &err));
	succeeds(organisation_put(db, &(struct organisation){ "org_B", "B", "b" }, &err));
	finds(organisation_find(db, "b", &org, &err), org.id, "org_B");
	finds(organisation_find(db, ORG, &org, &err), org.slug, "one");
	misses(organisation_find(db, "ONE", &org, &err));
	lists(organisation_list(db, &first, &rows, &err), "org_1 org_B org_a");
	lists(organisation_list(db, &(struct page){ ORG, 1 }, &rows, &err), "org_B");

	succeeds(api_key_put(db, &key, &err));
	succeeds(api_key_mark_used(db, "key_1", 42, &err));
	require(api_key_find(db, "key_1", &key, &err) == 0 && key.last_used_at == 42);
	finds(api_key_find_by_digest(db, "digest_0", &key, &err), key.id, "key_0");
	require(key.last_used_at == 0);
	lists(api_key_list(db, ORG, &first, &rows, &err), "key_0 key_1");
	lists(api_key_list(db, "org_a", &first, &rows, &err), "");
	return 0;
}

static int quotas(void)
{
	struct quota quota;
	struct amounts used;
	require(quota_find(db, ORG, &quota, &err) == 0 && quota.most.running == NO_LIMIT);
	succeeds(quota_put(db, &(struct quota){ ORG, { 1, 0, NO_LIMIT, 4 } }, &err));
	require(quota_find(db, ORG, &quota, &err) == 1 && quota.most.running == 0 &&
		quota.most.memory_mib == 4);
	SANDBOX("sbx_2", .state = SANDBOX_CREATING, .resolved = { 2, 256 });
	SANDBOX("sbx_3", .state = SANDBOX_SUSPENDED, .resolved = { 4, 512 });
	succeeds(quota_measure(db, ORG, &used, &err));
	require(used.sandboxes == 3 && used.running == 2 && used.vcpu == 2 &&
		used.memory_mib == 256);
	return 0;
}

int test_accounts(void)
{
	const struct CMUnitTest both[] = {
		FIXTURE_TEST(accounts),
		FIXTURE_TEST(quotas),
	};
	int failed = ON_SQLITE(both);
	failed += ON_POSTGRES(both);
	return failed;
}
