#include <sys/stat.h>

#include "base/alloc.h"
#include "base/encoding.h"
#include "base/task.h"
#include "bucket.h"
#include "scratch.h"
#include "store/bucket/archive_objects.h"
#include "store/bucket/archive_pages.h"
#include "store/bucket/archives.h"
#include "unit.h"

#define PAGE ARCHIVE_PAGE
#define GRACE HOURS(1)
#define MASTER_KEY "the master key"

static struct bucket bucket;
static struct archives *archives;
static struct error err;

static int set_up(void **state)
{
	scratch_enter();
	bucket_open(&bucket);
	archives = archives_open(&bucket.blobs, bytes_of_text(MASTER_KEY));
	return 0;
}

static int tear_down(void **state)
{
	archives_free(archives);
	bucket_clear(&bucket);
	scratch_leave();
	return 0;
}

/* A test's archive holds the file "source" as "copy". With a base, it differs from the file "base".
 */
static int put_with(struct archives *its_archives, const char *name, const char *base)
{
	scoped(archive) archive = archive_named(name);
	bucket.bytes_put = 0;
	if (archive_add_file(&archive, AT_FDCWD, "source", "copy", &err) < 0 ||
	    (base && archive_set_base(&archive, archive.files, "base", base, &err) < 0))
		return -1;
	return archive_put(its_archives, &archive, &err);
}

static void put(const char *name, const char *base)
{
	assert_done(put_with(archives, name, base));
}

static int get(const char *name)
{
	scoped(archive) archive = archive_named(name);
	unlink("copy");
	return archive_read_index(archives, &archive, &err) < 0
		       ? -1
		       : archive_get(archives, &archive, AT_FDCWD, &err);
}

static void assert_comes_back(const char *name)
{
	assert_done(get(name));
	assert_same_file("source", "copy");
}

static struct buffer *data_of(const char *prefix, size_t nth)
{
	struct object *object = bucket_find(&bucket, prefix, nth);
	assert_non_null(object);
	return &object->data;
}

static void files_of_any_size_come_back(void **state)
{
	static const size_t sizes[] = {
		0,          1, PAGE - 1, PAGE, PAGE + 1, KIB(256) + 1, PIECE_FULL, PIECE_FULL + 1,
		MIB(9) + 7,
	};
	FOREACH(size, sizes) {
		unlink("source");
		write_noise("source", 0, *size, 1);
		assert_int_equal(chmod("source", *size % 2 ? 0555 : 0640), 0);
		put(path_of("of-%zu", *size).text, NULL);
		assert_comes_back(path_of("of-%zu", *size).text);
	}
	assert_int_equal(bucket_count(&bucket, "parcels/of-9437191/"), 3 + 1);
}

static void holes_and_zeros_cost_nothing(void **state)
{
	write_noise("source", 0, MIB(8), 0);
	write_noise("source", MIB(1) + 5, 10, 1);
	write_noise("source", MIB(20000), PAGE, 2);
	assert_int_equal(truncate("source", MIB(32768)), 0);
	put("sparse", NULL);
	assert_in_range(bucket.bytes_put, PAGE, 2 * PAGE);
	assert_comes_back("sparse");
	assert_in_range(bytes_on_disk("copy"), 2 * PAGE, KIB(128));
}

static void only_pages_that_differ_from_the_base_are_stored(void **state)
{
	write_noise("base", 0, MIB(6), 1);
	write_noise("base", MIB(7), MIB(1), 2); /* where the file has a hole */
	write_noise("source", 0, MIB(6), 1);
	write_noise("source", 3 * PAGE + 17, 1, 3);
	write_noise("source", MIB(1), MIB(1), 0);
	write_noise("source", MIB(9), PAGE, 4); /* past the base's end */
	put("delta", "base");
	assert_in_range(bucket.bytes_put, 2 * PAGE, 3 * PAGE);
	assert_comes_back("delta");
	assert_in_range(bytes_on_disk("copy"), MIB(5), MIB(5) + KIB(128));

	assert_int_equal(truncate("source", MIB(1) + PAGE + 1), 0);
	put("shorter", "base");
	assert_comes_back("shorter");
}

static void scattered_changes_come_back(void **state)
{
	write_noise("base", 0, MIB(20), 1);
	write_noise("source", 0, MIB(20), 1);
	for (uint64_t page = 0; page < MIB(20) / PAGE; page++)
		if (page * page % 7 < 3)
			write_noise("source", page * PAGE, PAGE, page % 5 ? page : 0);
	put("scattered", "base");
	assert_true(bucket.count > 3);
	assert_comes_back("scattered");
}

static void no_object_shows_what_it_holds(void **state)
{
	scoped(buffer) noise = { 0 };
	write_noise("source", 0, KIB(64), 1);
	assert_done(file_read(AT_FDCWD, "source", &noise, &err));
	put("secret", NULL);
	scoped(archive) archive = archive_named("secret");
	assert_done(archive_read_index(archives, &archive, &err));
	const char *digest = archive.files[0].pieces.items[0];
	const struct bytes telling[] = {
		{ noise.at + 1000, 8 },
		LITERAL("copy"),
		LITERAL("\x28\xb5\x2f\xfd"),
		/* zstd */ { (const uint8_t *)digest, 8 },
	};
	assert_int_equal(bucket.count, 2);
	for (const struct object *object = bucket.objects; object < bucket.objects + 2; object++) {
		assert_false(bytes_find(bytes_of_text(object->key), telling[3], &(size_t){ 0 }));
		FOREACH(text, telling)
			assert_false(
				bytes_find(buffer_bytes(&object->data), *text, &(size_t){ 0 }));
	}
}

static void any_changed_byte_is_noticed(void **state)
{
	write_text("source", "contents");
	put("one", NULL);
	for (size_t object = 0; object < 2; object++) {
		struct buffer *data = data_of("", object);
		for (size_t at = 0; at < data->len; at++) {
			data->at[at] ^= 1;
			assert_fails(get("one"), ERR_PRECONDITION, "copy of one is");
			data->at[at] ^= 1;
		}
		size_t whole = data->len;
		for (data->len = 0; data->len < whole; data->len += lesser(9, whole - data->len))
			assert_fails(get("one"), ERR_PRECONDITION, "damaged");
	}
	assert_comes_back("one");
	memset(buffer_room(data_of("", 0), MIB(5)), 0, MIB(5));
	buffer_grew(data_of("", 0), MIB(5));
	assert_fails(get("one"), ERR_PRECONDITION, "damaged");
	assert_done(blobs_remove(&bucket.blobs, bucket.objects[0].key, &err));
	assert_fails(get("one"), ERR_PRECONDITION, "damaged");
}

static void assert_no_swap(struct buffer *a, struct buffer *b)
{
	struct buffer kept = *a;
	*a = *b;
	int result = get("one");
	*a = kept;
	assert_fails(result, ERR_PRECONDITION, "damaged");
}

static void an_object_opens_in_no_other_place(void **state)
{
	write_noise("source", 0, PIECE_FULL + 1, 1);
	put("one", NULL);
	put("two", NULL);
	for (size_t own = 0; own < 3; own++)
		for (size_t other = 0; other < 6; other++)
			if (own != other)
				assert_no_swap(data_of("", own), data_of("", other));
	assert_comes_back("one");
}

static void another_key_and_a_newer_format_are_refused_and_left_alone(void **state)
{
	struct archives *strangers = archives_open(&bucket.blobs, bytes_of_text("another key"));
	write_text("source", "contents");
	assert_done(put_with(strangers, "foreign", NULL));
	archives_free(strangers);
	put("newer", NULL);
	data_of("parcels/newer/index", 0)->at[8] = ARCHIVE_FORMAT + 1;

	assert_fails(get("foreign"), ERR_PRECONDITION, "another master key");
	assert_fails(get("newer"), ERR_PRECONDITION, "newer release");
	scoped(archive) foreign = archive_named("foreign"), newer = archive_named("newer");
	assert_fails(archive_renew(archives, &foreign, &err), ERR_PRECONDITION,
		     "another master key");
	assert_fails(archive_renew(archives, &newer, &err), ERR_PRECONDITION, "newer release");
	bucket.clock_ms += 2 * GRACE;
	assert_done(archives_sweep(archives, &(struct strings){ 0 }, GRACE, &err));
	assert_int_equal(bucket.count, 4);
}

static void store_encoded(const char *key, const char *base64)
{
	scoped(buffer) data = { 0 };
	assert_true(base64_decode(bytes_of_text(base64), &data));
	assert_done(blobs_put(&bucket.blobs, key, buffer_bytes(&data), &err));
}

/* These were written once, by the description in archive.h. They must open for ever. */
static void format_1_keeps_opening(void **state)
{
	store_encoded("parcels/old/75b2b579a96d85f28eff0f152bb4a671",
		      "79IadQdtCTxku9/09Kfb3nbeT3hozZLevegBHNUMRD1oFlFQN74M0rIJtcACZcjQLDrTIdiE"
		      "5WynT6PUR6aVfyOUtQ==");
	store_encoded("parcels/old/index",
		      "QUxQQVJDRUwBAAAArteQSm8sEKJijXjw3AYhU8yS+XGvN5oLuChfMioi351CW9mmnPKAg5Nx"
		      "k3ww+j2TdHMPojTVvLJLWn3bvlNZzK8++0qMQDQDMLBCHEjztCpiUOpSuiAis7GZzaJVgpZ1"
		      "ZQgt1Mwxsxl31I39KCDsGMMOpoVANcZ8xUwbm2AVwCbh2O80AHW7YFsPEZDOwy0UAvuvphoC"
		      "R/0L4KafZds5djrItDTgQkkJnoG2LP5gYebL8j/pRXsn0EFr3AmNgjSk2A==");
	write_noise("base", 0, 2 * PAGE, 1);
	write_noise("source", 0, PAGE, 1);
	auto_fd int fd = open("source", O_WRONLY | O_CLOEXEC);
	assert_int_equal(pwrite(fd, "the end", 7, 2 * PAGE), 7);
	assert_comes_back("old");
}

static void a_run_must_lie_within_its_file(void **state)
{
	static const struct {
		uint64_t first, count, kind, pages;
		enum piece_result want;
	} cases[] = {
		{ 1, 1, 1, 1, PIECE_WRITTEN },
		{ 0, 2, 0, 0, PIECE_WRITTEN },
		{ 2, 1, 1, 1, PIECE_MALFORMED },
		{ 1, 2, 0, 0, PIECE_MALFORMED },
		{ 0, 0, 0, 0, PIECE_MALFORMED },
		{ 0, 2, 1, 1, PIECE_MALFORMED },
		{ UINT64_MAX, 2, 0, 0, PIECE_MALFORMED },
		{ 0, 1, 2, 2, PIECE_MALFORMED },
	};
	static const uint8_t pages[2 * PAGE];
	auto_fd int fd = open("copy", O_RDWR | O_CREAT | O_CLOEXEC, 0600);
	FOREACH(each, cases) {
		scoped(buffer) piece = { 0 };
		buffer_add_uint(&piece, 8, each->first);
		buffer_add_uint(&piece, 4, each->count);
		buffer_add_uint(&piece, 1, each->kind);
		buffer_add(&piece, bytes_of(pages, each->pages * PAGE));
		struct archive_file file = { .fd = fd, .size = PAGE + 1 };
		if (pages_write(&file, buffer_bytes(&piece), &err) != each->want)
			fail_msg("wrong verdict for case %td", each - cases);
	}
	assert_int_equal(lseek(fd, 0, SEEK_END), PAGE + 1);
}

static void put_as_another_node(void *result)
{
	struct archives *its = archives_open(&bucket.blobs, bytes_of_text(MASTER_KEY));
	*(int *)result = put_with(its, "shared", NULL);
	archives_free(its);
}

static void two_nodes_can_put_one_archive_at_once(void **state)
{
	write_noise("source", 0, MIB(13), 1);
	scoped(task) other = { 0 };
	int result = -1;
	assert_done(task_start(&other, put_as_another_node, &result, &err));
	put("shared", NULL);
	task_await(&other, NEVER);
	assert_done(result);
	assert_int_equal(bucket.count, 4 + 1);
	assert_comes_back("shared");
}

static struct waitq released;
static size_t held;
static bool is_holding;

static void hold(const char *call, const char *key)
{
	for (held++; is_holding;)
		waitq_wait(&released, NEVER);
}

static void put_named(void *name)
{
	*(char *)name = put_with(archives, name, NULL) < 0 ? '-' : '+';
}

static void pieces_in_flight_are_bounded_and_fail_together(void **state)
{
	char names[][2] = { "a", "b", "c", "d" };
	struct task tasks[COUNT(names)];
	write_noise("source", 0, MIB(13), 1);
	is_holding = true;
	bucket.before = hold;
	for (size_t i = 0; i < COUNT(names); i++)
		assert_done(task_start(&tasks[i], put_named, names[i], &err));
	while (held < archives->in_flight.width)
		fiber_sleep(1);
	bucket.away_from = 1;
	is_holding = false;
	waitq_wake(&released);
	for (size_t i = 0; i < COUNT(names); i++) {
		task_await(&tasks[i], NEVER);
		assert_string_equal(names[i], "-");
	}
	assert_int_equal(bucket.requests, archives->in_flight.width);
	assert_int_equal(archives->in_flight.inside, 0);
}

static int sweep_but(const char *const *names)
{
	scoped(strings) kept = { 0 };
	strings_add_all(&kept, names);
	bucket.requests = bucket.bytes_got = 0;
	return archives_sweep(archives, &kept, GRACE, &err);
}

static void assert_left(const char *want)
{
	scoped(buffer) left = { 0 };
	for (size_t i = 0; i < bucket.count; i++) {
		const char *rest = text_after(bucket.objects[i].key, ARCHIVES);
		buffer_printf(&left, "%c", !rest ? '?' : strstr(rest, "/index") ? '.' : rest[0]);
	}
	assert_string_equal(buffer_text(&left), want);
}

static void put_small(const char *name, const char *need)
{
	write_text("source", "contents");
	write_text("base", "");
	put(name, need);
}

static void abandon(const char *name)
{
	put_small(name, NULL);
	assert_done(blobs_remove(&bucket.blobs, archive_object(name, ARCHIVE_INDEX).text, &err));
}

static void a_sweep_leaves_the_kept_the_young_and_what_they_need(void **state)
{
	put_small("a", "b");
	put_small("b", "c");
	put_small("c", "a");
	put_small("d", "c");
	put_small("e", NULL);
	abandon("f");
	assert_done(blobs_put(&bucket.blobs, "notes", bytes_of_text("?"), &err));
	assert_done(blobs_put(&bucket.blobs, "parcels/x/y/z", bytes_of_text("?"), &err));
	bucket.clock_ms += GRACE;
	assert_done(sweep_but(STRINGS("absent")));
	assert_left("?a.b.c.d.e.fx");

	bucket.clock_ms += GRACE;
	put_small("g", "e");
	abandon("h");
	assert_done(sweep_but(STRINGS("a", "absent")));
	assert_left("?a.b.c.e.g.hx");
	bucket.clock_ms += 2 * GRACE;
	assert_done(sweep_but(STRINGS("absent")));
	assert_left("?x");
}

static void a_sweep_reads_an_index_once_until_it_changes(void **state)
{
	put_small("a", "b");
	put_small("b", NULL);
	bucket.clock_ms += 2 * GRACE;
	assert_done(sweep_but(STRINGS("a")));
	assert_done(sweep_but(STRINGS("a")));
	assert_int_equal(bucket.bytes_got, 0);

	put_small("a", "b");
	assert_done(sweep_but(STRINGS("a")));
	put_small("a", "c"); /* at the same time, by the bucket's clock */
	put_small("c", NULL);
	bucket.clock_ms += 2 * GRACE;
	assert_done(sweep_but(STRINGS("a")));
	assert_left("a.c.");
}

static void a_sweep_removes_nothing_while_a_kept_index_is_unreadable(void **state)
{
	put_small("a", "b");
	put_small("b", NULL);
	put_small("c", NULL);
	data_of("parcels/b/index", 0)->at[30] ^= 1;
	bucket.clock_ms += 2 * GRACE;
	assert_fails(sweep_but(STRINGS("a")), ERR_PRECONDITION, "nothing is removed");
	assert_left("a.b.c.");
	assert_done(sweep_but(STRINGS("c")));
	assert_left("c.");
}

static void a_sweep_that_is_cut_short_leaves_no_index_without_pieces(void **state)
{
	for (size_t from = 1, is_done = false; !is_done; from++) {
		bucket.away_from = 0;
		put_small("a", NULL);
		bucket.clock_ms += 2 * GRACE;
		bucket.away_from = from;
		is_done = sweep_but(STRINGS("absent")) == 0;
		assert_true(bucket.count == 2 || !bucket_find(&bucket, "parcels/a/index", 0));
	}
	assert_left("");
}

static void a_sweep_removes_pieces_that_no_index_lists(void **state)
{
	write_text("source", "an earlier try");
	put("a", NULL);
	put_small("a", NULL);
	assert_done(sweep_but(STRINGS("a")));
	assert_left("aa.");
	bucket.clock_ms += 2 * GRACE;
	assert_done(sweep_but(STRINGS("a")));
	assert_left("a.");
	assert_comes_back("a");
}

static const char *awaited_call;

static void put_again_at_awaited_call(const char *call, const char *key)
{
	if (!text_equal(call, awaited_call) || !text_after(key, "parcels/a/"))
		return;
	bucket.before = NULL;
	put_small("a", NULL);
}

static void a_archive_that_is_put_during_a_sweep_stays(void **state)
{
	for (const char *const *call = STRINGS("get", "list", "exists"); *call; call++) {
		put_small("a", NULL);
		bucket.clock_ms += 2 * GRACE;
		awaited_call = *call;
		bucket.before = put_again_at_awaited_call;
		assert_done(sweep_but(STRINGS("absent")));
		assert_null(bucket.before);
		assert_comes_back("a");
	}
}

static void lose_a_piece(const char *call, const char *key)
{
	if (!strstr(key, "/index"))
		return;
	bucket.before = NULL;
	assert_done(blobs_remove(&bucket.blobs, bucket.objects[0].key, &err));
}

static void a_put_notices_that_a_piece_was_swept(void **state)
{
	write_text("source", "contents");
	bucket.before = lose_a_piece;
	assert_fails(put_with(archives, "a", NULL), ERR_UNAVAILABLE, "left the bucket");
	scoped(archive) archive = archive_named("a");
	assert_int_equal(archive_renew(archives, &archive, &err), LOOKUP_ABSENT);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

static int run_all(void *unused)
{
	const struct CMUnitTest tests[] = {
		TEST(files_of_any_size_come_back),
		TEST(holes_and_zeros_cost_nothing),
		TEST(only_pages_that_differ_from_the_base_are_stored),
		TEST(scattered_changes_come_back),
		TEST(no_object_shows_what_it_holds),
		TEST(any_changed_byte_is_noticed),
		TEST(an_object_opens_in_no_other_place),
		TEST(another_key_and_a_newer_format_are_refused_and_left_alone),
		TEST(format_1_keeps_opening),
		TEST(a_run_must_lie_within_its_file),
		TEST(two_nodes_can_put_one_archive_at_once),
		TEST(pieces_in_flight_are_bounded_and_fail_together),
		TEST(a_sweep_leaves_the_kept_the_young_and_what_they_need),
		TEST(a_sweep_reads_an_index_once_until_it_changes),
		TEST(a_sweep_removes_nothing_while_a_kept_index_is_unreadable),
		TEST(a_sweep_that_is_cut_short_leaves_no_index_without_pieces),
		TEST(a_sweep_removes_pieces_that_no_index_lists),
		TEST(a_archive_that_is_put_during_a_sweep_stays),
		TEST(a_put_notices_that_a_piece_was_swept),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}

int main(void)
{
	return fiber_run(run_all, NULL);
}
