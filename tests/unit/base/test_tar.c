/* The tar codec. The end-to-end tests set it against GNU's and Python's. */
#include <string.h>

#include "archive/tar.h"
#include "base/text.h"
#include "unit.h"

static int append(void *buffer, struct bytes piece, struct error *err)
{
	buffer_add(buffer, piece);
	return 0;
}

static int next_byte(void *rest, struct bytes *piece, struct error *err)
{
	bytes_split(rest, ((struct bytes *)rest)->len > 0, piece);
	return 0;
}

/* Every field is too large for a plain header. */
static void make_sample(struct tar_entry *entry, struct buffer *archive)
{
	struct error err;
	*entry = (struct tar_entry){ TAR_FILE, .mode = 04751, .uid = 1 << 30, .size = 5,
				     .modified = { 1LL << 34 } };
	memset(entry->name, '\xe9', 300);
	tar_add_attribute(entry, bytes_of_text("user.a"), (struct bytes)LITERAL("\0\n="));
	struct bytes text = LITERAL("hello");
	struct byte_source contents = source_of_bytes(&text);
	assert_int_equal(tar_put(&(struct byte_sink){ append, archive }, entry, &contents, &err),
			 0);
}

static int read_one(struct bytes archive, struct tar_entry *entry, struct buffer *contents)
{
	struct error err;
	struct tar_reader reader = { { next_byte, &archive } };
	struct byte_source source = tar_contents(&reader);
	int found = tar_next(&reader, entry, &err);
	return found > 0 && flow_copy(&source, &(struct byte_sink){ append, contents }, &err) < 0
		       ? -1
		       : found;
}

static void an_entry_comes_back_whole_from_single_bytes(void **state)
{
	scoped(tar_entry) sent = { 0 }, got = { 0 };
	scoped(buffer) archive = { 0 }, contents = { 0 };
	make_sample(&sent, &archive);
	assert_int_equal(read_one(buffer_bytes(&archive), &got, &contents), 1);
	assert_string_equal(got.name, sent.name);
	assert_string_equal(buffer_text(&contents), "hello");
	assert_int_equal(got.mode, 04751);
	assert_int_equal(got.uid, 1 << 30);
	assert_int_equal(got.modified.tv_sec, 1LL << 34);
	assert_true(bytes_equal(buffer_bytes(&got.attributes), buffer_bytes(&sent.attributes)));
}

static void no_cut_archive_passes_for_whole(void **state)
{
	scoped(tar_entry) entry = { 0 };
	scoped(buffer) archive = { 0 }, contents = { 0 };
	make_sample(&entry, &archive);
	for (size_t length = 1; length < archive.len - TAR_BLOCK + 5; length++)
		if (read_one(bytes_of(buffer_text(&archive), length), &entry, &contents) != -1)
			fail_msg("%zu bytes passed", length);
}

static void damage_to_a_header_is_noticed(void **state)
{
	scoped(tar_entry) entry = { 0 };
	scoped(buffer) archive = { 0 }, contents = { 0 };
	make_sample(&entry, &archive);
	uint8_t copy[4 * TAR_BLOCK];
	assert_int_equal(archive.len, sizeof(copy));
	for (size_t i = 0; i < 148; i++) {
		memcpy(copy, buffer_text(&archive), sizeof(copy));
		copy[i] ^= 0x80;
		if (read_one(bytes_of(copy, sizeof(copy)), &entry, &contents) != -1)
			fail_msg("damage to byte %zu passed", i);
	}
}

static void names_are_tidied_or_refused(void **state)
{
	static const char *const cases[][2] = {
		{ "./a//b/./", "a/b" }, { "/", "" }, { "/..a/b..", "..a/b.." }, { ".." },
		{ "a/../b" },           { "a/.." },
	};
	FOREACH(row, cases) {
		char name[32];
		text_copy(name, (*row)[0]);
		if (tar_name_tidy(name) ? !text_equal(name, (*row)[1]) : (*row)[1] != NULL)
			fail_msg("wrong result for '%s'", (*row)[0]);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(an_entry_comes_back_whole_from_single_bytes),
		cmocka_unit_test(no_cut_archive_passes_for_whole),
		cmocka_unit_test(damage_to_a_header_is_noticed),
		cmocka_unit_test(names_are_tidied_or_refused),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
