/* The survey of disk space: the map of blocks, scans of real files, and callers' turns. */
#include <sys/stat.h>

#include "base/clock.h"
#include "base/task.h"
#include "control/sandboxes/space/storage.h"
#include "node/storage/file_blocks.h"
#include "node/storage/space_scan.h"
#include "scratch.h"
#include "store/sql/sqlite.h"
#include "store/tables/migrations.h"
#include "unit.h"

#define ADDRESSES 200
#define REGIONS 3

struct expected_block {
	bool is_used;
	struct block_users users;
};

static uint32_t random_below(uint64_t *seed, uint32_t limit)
{
	*seed = *seed * 6364136223846793005 + 1442695040888963407;
	return (uint32_t)(*seed >> 33) % limit;
}

static struct mapped_range random_range(uint64_t *seed)
{
	struct mapped_range range = { .start = random_below(seed, ADDRESSES) };
	uint64_t length = random_below(seed, 30);
	range.end = lesser(range.start + length, ADDRESSES);
	range.region = random_below(seed, REGIONS);
	range.file_system = (uint8_t)random_below(seed, 2);
	range.users.holder = random_below(seed, 3);
	range.users.file = random_below(seed, 3);
	range.users.kinds = (uint8_t)(1 << range.users.holder);
	range.users.is_shared = random_below(seed, 8) == 0;
	return range;
}

static void expect_user(struct expected_block *block, const struct block_users *users)
{
	if (!block->is_used)
		*block = (struct expected_block){ true, *users };
	if (block->users.holder != users->holder)
		block->users.holder = SEVERAL;
	if (block->users.file != users->file)
		block->users.file = SEVERAL;
	block->users.kinds |= users->kinds;
	block->users.is_shared |= users->is_shared;
}

/* Ticks the block off, so that a second range on it fails. */
static void check_block(struct expected_block *block, const struct block_users *users)
{
	assert_true(block->is_used);
	assert_int_equal(users->holder, block->users.holder);
	assert_int_equal(users->file, block->users.file);
	assert_int_equal(users->kinds, block->users.kinds);
	assert_int_equal(users->is_shared, block->users.is_shared);
	block->is_used = false;
}

static void compare_with_a_tally(uint64_t seed)
{
	struct expected_block blocks[2][REGIONS][ADDRESSES] = { 0 };
	scoped(block_map) map = { 0 };
	size_t unseen = 0;
	for (uint32_t left = random_below(&seed, 150); left; left--) {
		struct mapped_range range = random_range(&seed);
		block_map_add(&map, &range);
		struct expected_block *region = blocks[range.file_system][range.region];
		for (uint64_t at = range.start; at < range.end; at++) {
			unseen += !region[at].is_used;
			expect_user(&region[at], &range.users);
		}
	}
	const struct block_layer *all = block_map_flatten(&map);
	for (size_t i = 0; i < all->count; i++) {
		const struct mapped_range *range = &all->ranges[i];
		for (uint64_t at = range->start; at < range->end; at++, unseen--)
			check_block(&blocks[range->file_system][range->region][at], &range->users);
	}
	assert_int_equal(unseen, 0);
}

static void the_map_agrees_with_a_tally_of_single_blocks(void **state)
{
	for (uint64_t seed = 1; seed <= 300; seed++)
		compare_with_a_tally(seed);
}

static void the_map_does_not_grow_with_the_number_of_holders(void **state)
{
	scoped(block_map) map = { 0 };
	for (uint32_t holder = 0; holder < 1000; holder++) {
		for (uint64_t at = 0; at < 200; at += 2)
			block_map_add(&map,
				      &(struct mapped_range){ at, at + 1, .users = { holder } });
		assert_in_range(block_map_count(&map), 100, 300);
	}
}

static uint64_t bytes_of_two(const struct fiemap_extent extents[2])
{
	scoped(block_map) map = { 0 };
	for (uint32_t file = 0; file < 2; file++) {
		struct mapped_range range = { .users.file = file };
		extent_to_range(&extents[file], &range);
		block_map_add(&map, &range);
	}
	const struct block_layer *all = block_map_flatten(&map);
	uint64_t bytes = 0;
	for (size_t i = 0; i < all->count; i++)
		bytes += all->ranges[i].end - all->ranges[i].start;
	return bytes;
}

static void extents_of_two_files_overlap_only_if_they_are_the_same_data(void **state)
{
	const uint32_t delayed = FIEMAP_EXTENT_DELALLOC | FIEMAP_EXTENT_UNKNOWN;
	const struct {
		const char *name;
		uint32_t flags;
		uint64_t first_kib, second_kib, want_kib;
	} cases[] = {
		{ "reflinked", 0, 1024, 1024, 128 },
		{ "half reflinked", 0, 1024, 1088, 192 },
		{ "not yet written", delayed, 0, 0, 256 },
		{ "inline", FIEMAP_EXTENT_DATA_INLINE, 0, 0, 256 },
		{ "compressed neighbours", FIEMAP_EXTENT_ENCODED, 1024, 1028, 256 },
		{ "compressed and reflinked", FIEMAP_EXTENT_ENCODED, 1024, 1024, 128 },
	};
	FOREACH(row, cases) {
		struct fiemap_extent extents[2] = {
			{ 0, KIB(row->first_kib), KIB(128), .fe_flags = row->flags },
			{ 0, KIB(row->second_kib), KIB(128), .fe_flags = row->flags },
		};
		if (bytes_of_two(extents) != KIB(row->want_kib))
			fail_msg("wrong size for %s", row->name);
	}
}

/* A sandbox and two snapshots, whose memory is one file. Nothing is synced. */
static int make_folders(void **state)
{
	scratch_enter();
	const char *const *folder = STRINGS("machines", "machines/a", "snapshots", "snapshots/b",
					    "snapshots/c", "artifacts", "spares");
	for (; *folder; folder++)
		assert_int_equal(mkdir(*folder, 0700), 0);
	write_noise("machines/a/disk", MIB(100), KIB(64), 1);
	write_noise("snapshots/b/disk", 0, KIB(128), 2);
	write_noise("snapshots/b/memory", 0, KIB(256), 3);
	assert_int_equal(link("snapshots/b/memory", "snapshots/c/memory"), 0);
	write_noise("artifacts/image", 0, KIB(512), 4);
	return 0;
}

static int remove_folders(void **state)
{
	scratch_leave();
	return 0;
}

static void add(struct space_survey *survey, enum space_kind kind, enum space_part_type type,
		const char *name)
{
	space_add_holder(survey, kind);
	space_add_part(survey, type, name, false);
}

#define assert_use(use, kib, exclusive_kib)                                  \
	do {                                                                 \
		assert_int_equal((use).bytes, KIB(kib));                     \
		assert_int_equal((use).exclusive_bytes, KIB(exclusive_kib)); \
	} while (0)

static void a_linked_file_is_exclusive_to_the_kind_that_has_all_its_links(void **state)
{
	struct error err;
	scoped(space_survey) survey = { .deadline = NEVER };
	add(&survey, SPACE_SANDBOXES, PART_MACHINE, "a");
	add(&survey, SPACE_SNAPSHOTS, PART_SNAPSHOT, "b");
	add(&survey, SPACE_SNAPSHOTS, PART_SNAPSHOT, "gone");
	add(&survey, SPACE_SNAPSHOTS, PART_SNAPSHOT, "c");
	assert_done(space_scan(&survey, &err));
	assert_true(survey.is_complete);
	assert_use(survey.holders[0].use, 64, 64);
	assert_use(survey.holders[1].use, 384, 128);
	assert_false(survey.holders[2].has_files);
	assert_use(survey.holders[3].use, 256, 0);
	assert_use(survey.kinds[SPACE_SNAPSHOTS], 384, 384);
	assert_int_equal(survey.total_bytes, KIB(448));
}

static void a_link_outside_the_survey_keeps_a_file(void **state)
{
	struct error err;
	scoped(space_survey) survey = { .deadline = NEVER };
	add(&survey, SPACE_SNAPSHOTS, PART_SNAPSHOT, "b");
	add(&survey, SPACE_SNAPSHOTS, PART_SNAPSHOT, "b");
	assert_done(space_scan(&survey, &err));
	assert_use(survey.kinds[SPACE_SNAPSHOTS], 384, 128);
}

static void a_pinned_image_is_not_exclusive(void **state)
{
	struct error err;
	scoped(space_survey) survey = { .deadline = NEVER };
	add(&survey, SPACE_TEMPLATES, PART_SNAPSHOT, "b");
	space_add_part(&survey, PART_IMAGE, "image", true);
	assert_done(space_scan(&survey, &err));
	assert_use(survey.holders[0].use, 896, 128);
	assert_use(survey.kinds[SPACE_TEMPLATES], 896, 128);
}

static void a_survey_of_the_host_finds_what_no_part_names(void **state)
{
	struct error err;
	write_text("spares/a", "");
	scoped(space_survey) survey = { .covers_host = true, .deadline = NEVER };
	add(&survey, SPACE_SNAPSHOTS, PART_SNAPSHOT, "b");
	assert_done(space_scan(&survey, &err));
	assert_use(survey.kinds[SPACE_SPARES], 64, 64);
	assert_use(survey.kinds[SPACE_OTHER], 768, 512);
	assert_int_equal(survey.file_system_count, 1);
	assert_int_equal(survey.file_systems[0].counted_bytes, KIB(960));
}

static void a_file_of_many_extents_is_read_to_its_end(void **state)
{
	struct error err;
	for (uint64_t i = 0; i < 1100; i++)
		write_noise("machines/a/disk", i * KIB(64), KIB(4), 1);
	scoped(space_survey) survey = { .deadline = NEVER };
	add(&survey, SPACE_SANDBOXES, PART_MACHINE, "a");
	assert_done(space_scan(&survey, &err));
	assert_use(survey.holders[0].use, 4464, 4464);
}

static void a_survey_that_is_out_of_time_says_so(void **state)
{
	struct error err;
	scoped(space_survey) survey = { .deadline = now_ms() };
	add(&survey, SPACE_SANDBOXES, PART_MACHINE, "a");
	assert_done(space_scan(&survey, &err));
	assert_false(survey.is_complete);
	assert_false(survey.holders[0].is_measured);
}

static struct storage storage;
static struct waitq scan_may_end;
static uint64_t scans_begun;

/* Gives the scan's number as its result. */
static int scan_when_told(struct node *node, struct space_survey *survey, struct error *err)
{
	survey->total_bytes = ++scans_begun;
	waitq_wait_regardless(&scan_may_end);
	return 0;
}

struct asker {
	struct caller caller;
	struct task task;
	uint64_t scan; /* 0 if it got no report */
};

static void ask(void *arg)
{
	struct asker *asker = arg;
	owned(storage_report) report =
		storage_report(&storage, &asker->caller, false, &(struct error){ 0 });
	if (report)
		asker->scan = storage_report_items(report)->survey.total_bytes;
}

static void await_scan(uint64_t number)
{
	while (scans_begun < number)
		fiber_sleep(1);
}

static void callers_share_a_scan_that_has_not_begun_if_they_see_the_same(void **state)
{
	static const struct node_ops ops = { .survey_space = scan_when_told };
	static struct node node = { &ops };
	struct error err;
	storage = (struct storage){ sqlite_open("airlock.db", &err), &node };
	assert_non_null(storage.db);
	assert_done(db_migrate(storage.db, &err));

	enum { FIRST, LATER, LEAVING, WITH_OTHER_KEY, IN_PROJECT, ASKER_COUNT };
	struct asker askers[ASKER_COUNT] = {
		[FIRST] = { { "org_a" } },
		[LATER] = { { "org_a" } },
		[LEAVING] = { { "org_b" } },
		[WITH_OTHER_KEY] = { { "org_a", "key_2" } },
		[IN_PROJECT] = { { "org_a", .scope.project = "p" } },
	};
	FOREACH(asker, askers) {
		assert_done(task_start(&asker->task, ask, asker, &err));
		await_scan(1);
		fiber_yield();
	}
	task_clear(&askers[LEAVING].task);
	for (uint64_t number = 1; number <= 3; number++) {
		await_scan(number);
		waitq_wake(&scan_may_end);
	}
	const uint64_t want[ASKER_COUNT] = { 1, 2, 0, 2, 3 };
	for (size_t i = 0; i < ASKER_COUNT; i++) {
		assert_true(task_await(&askers[i].task, deadline_in(SECONDS(30))));
		assert_int_equal(askers[i].scan, want[i]);
	}
}

#define with_folders(test) cmocka_unit_test_setup_teardown(test, make_folders, remove_folders)

static int run_all(void *unused)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_map_agrees_with_a_tally_of_single_blocks),
		cmocka_unit_test(the_map_does_not_grow_with_the_number_of_holders),
		cmocka_unit_test(extents_of_two_files_overlap_only_if_they_are_the_same_data),
		with_folders(a_linked_file_is_exclusive_to_the_kind_that_has_all_its_links),
		with_folders(a_link_outside_the_survey_keeps_a_file),
		with_folders(a_pinned_image_is_not_exclusive),
		with_folders(a_survey_of_the_host_finds_what_no_part_names),
		with_folders(a_file_of_many_extents_is_read_to_its_end),
		with_folders(a_survey_that_is_out_of_time_says_so),
		with_folders(callers_share_a_scan_that_has_not_begun_if_they_see_the_same),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}

int main(void)
{
	return fiber_run(run_all, NULL);
}
