/* Tests the queries about secrets, their rate limits, and settings. */
#include "records.h"
#include "suites.h"

static int secrets(void)
{
	scoped(stored_secret) found = { 0 };
	SECRET("of_org", "n");
	SECRET("of_project", "n", project);
	SECRET("of_user", "n", user);
	SECRET("of_sandbox", "n", .sandbox_id = "sbx_1");
	SECRET("other", "m", { "q", "" });
	finds(secret_find(db, ORG, "other", &found, &err), found.name, "m");
	misses(secret_find(db, "org_2", "other", &found, &err));
	finds(secret_find_for(db, ORG, &whole, "", "n", &found, &err), found.id, "of_org");
	finds(secret_find_for(db, ORG, &project, "", "n", &found, &err), found.id, "of_project");
	finds(secret_find_for(db, ORG, &user, "sbx_2", "n", &found, &err), found.id, "of_user");
	finds(secret_find_for(db, ORG, &user, "sbx_1", "n", &found, &err), found.id, "of_sandbox");
	finds(secret_find_for(db, ORG, &user, "", "of_org", &found, &err), found.id, "of_org");
	misses(secret_find_for(db, ORG, &user, "", "m", &found, &err));
	lists(secret_list(db, ORG, &project, "", &first, &rows, &err), "of_org of_project of_user");
	lists(secret_list(db, ORG, &whole, "m", &first, &rows, &err), "other");
	succeeds(secret_remove(db, "of_sandbox", &err));
	counts(secret_count(db, ORG, &number, &err), 4);

	json_auto_t *value = json_pack("{si}", "a", 1);
	succeeds(setting_put(db, "set", empty, &err));
	succeeds(setting_put(db, "set", value, &err));
	json_auto_t *set = setting_get(db, "set", &err), *unset = setting_get(db, "unset", &err);
	require(json_equal(set, value) && json_equal(unset, empty));
	return 0;
}

static int rate_limits(void)
{
	struct stored_secret secret = { .hosts = empty,
					.metadata = empty,
					.sealed = "s",
					.rate_requests = 2,
					.rate_seconds = 86400 };
	text_copy(secret.id, "id");
	text_copy(secret.org_id, ORG);
	text_copy(secret.name, "name");
	succeeds(secret_put(db, &secret, &err));
	counts(secret_take_turn(db, &secret, &number, &err), 0);
	counts(secret_take_turn(db, &secret, &number, &err), 0);
	require(secret_take_turn(db, &secret, &number, &err) == 0 &&
		(number / 1000000 + HOURS(1) / 2) / HOURS(1) == 12);
	secret.rate_requests = 1;
	counts(secret_take_turn(db, &secret, &number, &err), 0);
	require(secret_take_turn(db, &secret, &number, &err) == 0 && number > 0);
	return 0;
}

int test_secrets(void)
{
	const struct CMUnitTest both[] = {
		FIXTURE_TEST(secrets),
	};
	const struct CMUnitTest postgres[] = {
		FIXTURE_TEST(rate_limits),
	};
	int failed = ON_SQLITE(both);
	failed += ON_POSTGRES(both);
	failed += ON_POSTGRES(postgres);
	return failed;
}
