/* Tests the queries about builds, their cache and their images. */
#include "records.h"
#include "suites.h"

/* A trim has transactions of its own. */
static int trim_cache(int64_t unused_since, int64_t most_bytes)
{
	if (transaction_commit(&transaction, &err) < 0)
		return -1;
	if (cache_trim(db, unused_since, most_bytes, &err) < 0)
		return -1;
	return transaction_begin(&transaction, db, DURABLE, "test", &err);
}

static int builds(void)
{
	scoped(build_record) found = { 0 };
	BUILD("bld_0", .owner = { "p" });
	succeeds(build_put_log(db, &(struct build_record){ "bld_0", .log_offset = 7 }, "kept",
			       &err));
	finds(build_find(db, "bld_0", &found, &err), found.log, "kept");
	succeeds(db_execute(db, "DELETE FROM builds", NULL, &err));
	BUILD("bld_1", .owner = { "o" }, BUILD_SUCCEEDED, { "d" }, .completed_at = 1);
	BUILD("bld_2", .owner = { "o" }, BUILD_SUCCEEDED, { "d" }, .completed_at = 2);
	BUILD("bld_3", .owner = { "o" }, BUILD_RUNNING, .log = AWKWARD);
	finds(build_find_maker(db, ORG, "d", &found, &err), found.id, "bld_2");
	succeeds(purge(build_purge, 1));
	succeeds(build_fail_unfinished(db, "", "why", &err));
	leaves("SELECT id || state FROM builds", "bld_2succeeded bld_3failed");
	finds(build_find(db, "bld_3", &found, &err), found.error, "why");
	require(found.completed_at && text_equal(found.log, AWKWARD));
	SANDBOX("sbx_2", .kind = SANDBOX_OF_BUILD, .parent_id = "bld_3");
	SANDBOX("sbx_3", .parent_id = "sbx_1");
	names(build_list_sandboxes(db, "", &texts, &err), "sbx_2");
	return 0;
}

static int build_cache(void)
{
	struct cache_entry found = { 0 };
	succeeds(image_put(db, &(struct image_record){ "i", "", 100, 100 }, &err));
	SNAPSHOT("snp_1", "sbx_1", .size_bytes = 10);
	BUILD("bld_1", .owner = { "busy" }, .created_at = 1);
	CACHED("held", "i", { "busy" }, .is_transient = true, 1);
	CACHED("stale", "i", { "o" }, .used_at = 1);
	CACHED("large", "i", { "o" }, .used_at = 2);
	CACHED("small", "i", { "o" }, "snp_1", .used_at = 3);
	finds(cache_find(db, "small", &found, &err), found.snapshot_id, "snp_1");
	misses(cache_find(db, "held", &found, &err));
	succeeds(trim_cache(2, 1000));
	leaves("SELECT digest FROM build_cache", "held large small");
	succeeds(trim_cache(0, 109));
	leaves("SELECT digest FROM build_cache", "held small");
	succeeds(cache_release_all(db, &(struct owner){ "o" }, &err));
	misses(cache_find(db, "small", &found, &err));
	return 0;
}

static int images(void)
{
	for (const char *const *image = STRINGS("cached", "image_in_deleted", "unused"); *image;
	     image++)
		succeeds(image_put(db, &(struct image_record){ *image, "", 1LL << 40, 1LL << 40 },
				   &err));
	succeeds(image_put(db, &(struct image_record){ "cached", "", 1, 1 }, &err));
	counts(image_size(db, "cached", &number, &err), 1LL << 40);
	CACHED("step", "cached", { "o" });
	SNAPSHOT("snp_1", "sbx_1", .is_deleted = true);
	succeeds(put_variant("in_sandbox", 0) || put_variant("in_deleted", 0));
	names_in_any_order(image_list_in_use(db, &texts, &err), "cached image_in_sandbox");
	names_in_any_order(image_list_of_variants(db, &texts, &err),
			   "image_in_deleted image_in_sandbox");
	names(image_list_unused(db, &texts, &err), "unused");
	succeeds(image_remove(db, "unused", &err));
	counts(image_size(db, "unused", &number, &err), 0);
	return 0;
}

static int shared_bytes_count_once(void)
{
	succeeds(image_put(db, &(struct image_record){ "base", "", 100, 100 }, &err));
	succeeds(image_put(db, &(struct image_record){ "a", "base", 101, 1 }, &err));
	succeeds(image_put(db, &(struct image_record){ "b", "base", 102, 2 }, &err));
	CACHED("of_base", "base", { "o" }, .used_at = 1);
	CACHED("of_a", "a", { "o" }, .used_at = 2);
	CACHED("of_b", "b", { "o" }, .used_at = 3);
	succeeds(trim_cache(0, 103));
	leaves("SELECT digest FROM build_cache", "of_a of_b of_base");
	succeeds(trim_cache(0, 102));
	leaves("SELECT digest FROM build_cache", "of_a of_b");

	succeeds(image_remove(db, "base", &err));
	succeeds(trim_cache(0, 102));
	leaves("SELECT digest FROM build_cache", "of_b");
	succeeds(image_remove(db, "a", &err));
	counts(db_number(db, "SELECT own_bytes FROM images WHERE digest = 'b'", NULL, &number,
			 &err),
	       102);
	return 0;
}

int test_builds(void)
{
	const struct CMUnitTest both[] = {
		FIXTURE_TEST(builds),
		FIXTURE_TEST(build_cache),
		FIXTURE_TEST(images),
		FIXTURE_TEST(shared_bytes_count_once),
	};
	int failed = ON_SQLITE(both);
	failed += ON_POSTGRES(both);
	return failed;
}
