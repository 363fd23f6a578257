/* Tests the queries about snapshots. */
#include "records.h"
#include "suites.h"

static int snapshots(void)
{
	scoped(snapshot) found = { 0 };
	SNAPSHOT("snp_a", "sbx_1", "x", user, TIER_MANUAL, SNAPSHOT_READY, .size_bytes = 5);
	SNAPSHOT("snp_B", "sbx_2", "x", .state = SNAPSHOT_READY);
	SNAPSHOT("snp_c", "sbx_2", "x", .tier = TIER_PERIODIC, .created_at = 8);
	SNAPSHOT("snp_d", "sbx_2", .tier = TIER_FORK, .created_at = 9);
	require(snapshot_find(db, "snp_a", &found, &err) == 0 && found.size_bytes == 5);
	finds(snapshot_find_by_label(db, ORG, &whole, "", "x", &found, &err), found.id, "snp_a");
	finds(snapshot_find_by_label(db, ORG, &whole, "sbx_2", "x", &found, &err), found.id,
	      "snp_c");
	lists(snapshot_list(db, ORG, &whole, "", &first, &rows, &err), "snp_c snp_a snp_B");
	lists(snapshot_list(db, ORG, &whole, "sbx_2", &first, &rows, &err), "snp_c snp_B");
	lists(snapshot_list(db, ORG, &project, "", &first, &rows, &err), "snp_a");
	counts(snapshot_last_periodic(db, "sbx_2", &number, &err), 8);
	counts(snapshot_count(db, ORG, &number, &err), 2);
	succeeds(snapshot_mark_deleted(db, "snp_a", &err));
	counts(snapshot_count(db, ORG, &number, &err), 1);
	SESSION("a", "snp_a");
	succeeds(snapshot_remove(db, "snp_a", &err));
	misses(snapshot_find(db, "snp_a", &found, &err));
	leaves("SELECT id FROM sessions", "");
	return 0;
}

static int old_snapshots_are_collected(void)
{
	SNAPSHOT("1", "sbx_1", .tier = TIER_PERIODIC, SNAPSHOT_READY);
	SNAPSHOT("2", "sbx_1", .tier = TIER_PERIODIC, SNAPSHOT_READY);
	SNAPSHOT("3", "sbx_1", .tier = TIER_PERIODIC, SNAPSHOT_FAILED);
	SNAPSHOT("4", "sbx_1", .tier = TIER_PERIODIC, SNAPSHOT_READY);
	SNAPSHOT("0", "sbx_1", .state = SNAPSHOT_READY);
	succeeds(snapshot_mark_old_deleted(db, "sbx_1", TIER_PERIODIC, "4", 2, &err));
	OPERATION("op_1", "sbx_1"); /* a NULL among those in use must not hide the rest */
	names_in_any_order(snapshot_list_collectable(db, &texts, &err), "1 3");
	OPERATION("op_2", "sbx_2", .snapshot_id = "1");
	names(snapshot_list_collectable(db, &texts, &err), "3");
	return 0;
}

int test_snapshots(void)
{
	const struct CMUnitTest both[] = {
		FIXTURE_TEST(snapshots),
		FIXTURE_TEST(old_snapshots_are_collected),
	};
	int failed = ON_SQLITE(both);
	failed += ON_POSTGRES(both);
	return failed;
}
