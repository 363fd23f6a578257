/* Against a real S3 server that checks signatures. AIRLOCK_TEST_BLOBS names the bucket as --blobs
 * does; the tests work under a prefix of their own, and leave nothing. */
#include <stdio.h>

#include "base/alloc.h"
#include "base/fiber.h"
#include "base/id.h"
#include "base/parallel.h"
#include "scratch.h"
#include "store/bucket/archive.h"
#include "unit.h"

#define SKIPPED 77 /* to meson */
#define MANY 1010
#define ODD "a b+c&d=e%f'g<h>\"i,j;k@l$m(é)☃~"
#define ODD_IN_URL "a%20b+c%26d=e%25f'g%3Ch%3E%22i,j;k@l$m(%C3%A9)%E2%98%83~"

static const char *url;
static struct blobs *blobs;
static struct error err;

static struct blobs *open_at(const char *folder, const char *text)
{
	int length = (int)strcspn(url, "?");
	struct blobs *opened = s3_open(path_of("%.*s%s%s%s", length - (url[length - 1] == '/'), url,
					       folder, text, url + length)
					       .text,
				       &err);
	assert_done(opened ? 0 : -1);
	return opened;
}

static size_t list_all(const char *prefix, struct strings *keys)
{
	scoped(blob_page) page = { 0 };
	size_t pages = 0;
	do {
		assert_done(blobs_list(blobs, prefix, &page, &err));
		for (size_t i = 0; i < page.count; i++)
			strings_add(keys, "%s", page.items[i].key);
		pages++;
	} while (page.next);
	return pages;
}

static int set_up(void **state)
{
	blobs = open_at("/" ODD_IN_URL "/", id_new("test-").text);
	return 0;
}

static int remove_next(void *context, struct error *its_err)
{
	struct strings *keys = context;
	if (!keys->count)
		return 0;
	auto_free char *key = keys->items[--keys->count];
	return blobs_remove(blobs, key, its_err) < 0 ? -1 : 1;
}

static int tear_down(void **state)
{
	scoped(strings) keys = { 0 };
	list_all("", &keys);
	assert_done(parallel_run(PARALLEL_MAX, remove_next, &keys, &err));
	list_all("", &keys);
	assert_int_equal(keys.count, 0);
	blobs_free(blobs);
	return 0;
}

static void an_object_comes_back_under_any_name(void **state)
{
	for (const char *const *key = STRINGS("plain", "deep/er/key", ODD, ODD "x/" ODD); *key;
	     key++) {
		scoped(buffer) got = { 0 };
		scoped(blob_page) page = { 0 };
		assert_int_equal(blobs_exists(blobs, *key, &err), 0);
		assert_fails(blobs_get(blobs, *key, 100, &got, &err), ERR_NOT_FOUND, "NoSuchKey");
		assert_done(blobs_put(blobs, *key, bytes_of_text("first"), &err));
		assert_done(blobs_put(blobs, *key, bytes_of_text("second"), &err));
		assert_int_equal(blobs_exists(blobs, *key, &err), 1);
		assert_fails(blobs_get(blobs, *key, 5, &got, &err), ERR_TOO_LARGE, "over 5 bytes");
		assert_done(blobs_get(blobs, *key, 6, &got, &err));
		assert_string_equal(buffer_text(&got), "second");

		assert_done(blobs_list(blobs, *key, &page, &err));
		assert_int_equal(page.count, 1);
		assert_string_equal(page.items[0].key, *key);
		assert_int_equal(page.items[0].size, 6);
		assert_true(llabs(page.listed_ms - page.items[0].modified_ms) < MINUTES(10));
		assert_done(blobs_remove(blobs, *key, &err));
		assert_done(blobs_remove(blobs, *key, &err));
		assert_int_equal(blobs_exists(blobs, *key, &err), 0);
	}
}

static int put_next(void *context, struct error *its_err)
{
	size_t *next = context;
	if (*next == MANY)
		return 0;
	struct path key = path_of("%s/%04zu", ODD, (*next)++);
	return blobs_put(blobs, key.text, bytes_of("", 0), its_err) < 0 ? -1 : 1;
}

static void a_listing_goes_past_one_page(void **state)
{
	scoped(strings) keys = { 0 };
	assert_done(parallel_run(PARALLEL_MAX, put_next, &(size_t){ 0 }, &err));
	assert_done(blobs_put(blobs, "other", bytes_of("", 0), &err));
	assert_true(list_all(ODD "/", &keys) > 1);
	assert_int_equal(keys.count, MANY);
	for (size_t i = 0; i < MANY; i++)
		assert_string_equal(keys.items[i], path_of("%s/%04zu", ODD, i).text);
}

static void wrong_keys_are_refused(void **state)
{
	static const struct {
		const char *variable, *code;
	} cases[] = {
		{ "AWS_SECRET_ACCESS_KEY", "403 SignatureDoesNotMatch" },
		{ "AWS_ACCESS_KEY_ID", "403 InvalidAccessKeyId" },
	};
	auto_free uint8_t *large = xzalloc(MIB(4));
	FOREACH(each, cases) {
		auto_free char *right = xstrdup(getenv(each->variable));
		setenv(each->variable, "wrongwrongwrong", true);
		owned(blobs) stranger = open_at("/", "stranger");
		setenv(each->variable, right, true);
		scoped(buffer) got = { 0 };
		scoped(blob_page) page = { 0 };
		assert_fails(blobs_put(stranger, "key", bytes_of(large, MIB(4)), &err),
			     ERR_UNAVAILABLE, each->code);
		assert_fails(blobs_get(stranger, "key", 1, &got, &err), ERR_UNAVAILABLE,
			     each->code);
		assert_fails(blobs_list(stranger, "", &page, &err), ERR_UNAVAILABLE, each->code);
		assert_fails(blobs_remove(stranger, "key", &err), ERR_UNAVAILABLE, each->code);
		assert_fails(blobs_exists(stranger, "key", &err), ERR_UNAVAILABLE, each->code);
	}
}

static void a_missing_bucket_is_not_a_missing_object(void **state)
{
	const char *query = url + strcspn(url, "?");
	owned(blobs) none = s3_open(path_of("s3://%s%s", id_new("none-").text, query).text, &err);
	scoped(buffer) got = { 0 };
	assert_non_null(none);
	assert_fails(blobs_get(none, "key", 1, &got, &err), ERR_UNAVAILABLE, "NoSuchBucket");
}

static void a_archive_goes_up_and_down_and_is_swept(void **state)
{
	struct archives *archives = archives_open(blobs, bytes_of_text("the master key"));
	scoped(archive) sent = archive_named("one"), got = archive_named("one");
	scoped(strings) keys = { 0 };
	scratch_enter();
	write_noise("source", MIB(100), MIB(21) + 1, 1);
	assert_done(archive_add_file(&sent, AT_FDCWD, "source", "copy", &err));
	assert_done(archive_put(archives, &sent, &err));
	assert_done(archives_sweep(archives, &keys, HOURS(1), &err));
	assert_done(archive_read_index(archives, &got, &err));
	assert_done(archive_get(archives, &got, AT_FDCWD, &err));
	assert_same_file("source", "copy");
	scratch_leave();

	assert_done(archives_sweep(archives, &keys, -HOURS(1), &err));
	list_all("", &keys);
	assert_int_equal(keys.count, 0);
	archives_free(archives);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

static int run_all(void *unused)
{
	const struct CMUnitTest tests[] = {
		TEST(an_object_comes_back_under_any_name),
		TEST(a_listing_goes_past_one_page),
		TEST(wrong_keys_are_refused),
		TEST(a_missing_bucket_is_not_a_missing_object),
		TEST(a_archive_goes_up_and_down_and_is_swept),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}

int main(void)
{
	url = getenv("AIRLOCK_TEST_BLOBS");
	if (url && *url)
		return fiber_run(run_all, NULL);
	puts("skipped: AIRLOCK_TEST_BLOBS names no bucket");
	return SKIPPED;
}
