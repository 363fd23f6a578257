/* A Dockerfile's words and lines, and the names of images. */
#include "base/alloc.h"
#include "build/dockerfile.h"
#include "build/registry.h"
#include "build/words.h"
#include "unit.h"

static void words_expand_as_for_docker(void **state)
{
	static const char *const cases[][2] = {
		{ "$A-${A}x$Ax", "a.b.c-a.b.cx" },
		{ "'$A' \"$A 'q'\" \\$A", "$A a.b.c 'q' $A" },
		{ "a\\ b\"\\n\\\"\"", "a b\\n\"" },
		{ "${E:-x}|${E-x}|${U-x}|${U:-$A}", "x||x|a.b.c" },
		{ "${E:+x}|${E+x}|${U+x}", "|x|" },
		{ "${A#*.}|${A##*.}|${A%.*}|${A%%.*}", "b.c|c|a.b|a" },
		{ "5$", "5$" },
		{ "${A" },
		{ "${}" },
		{ "${A:-x" },
		{ "${A/a/b}" },
		{ "${U:?}" },
		{ "\"open" },
	};
	json_auto_t *variables = json_pack("{ss ss}", "A", "a.b.c", "E", "");
	FOREACH(row, cases) {
		auto_free char *got = word_expand((*row)[0], &(struct expander){ variables, '\\' },
						  &(struct error){ 0 });
		if (got ? !text_equal(got, (*row)[1]) : (*row)[1] != NULL)
			fail_msg("%s gave %s", (*row)[0], got ? got : "an error");
	}
}

static void the_last_instruction_is_read(void **state)
{
	static const char *const cases[][3] = {
		{ "\xef\xbb\xbf"
		  "FROM a",
		  "line 1", "a" },
		{ "FROM a\r\n\r\n  run\tb \\  \r\n # c\r\n\r\n d \r\n", "line 3", "b  d" },
		{ "# escape=`\nFROM a\nRUN b`\nc\\", "line 3", "bc\\" },
		{ "# a comment\n# escape=`\nFROM a\nRUN b`", "line 4", "b`" },
		{ "FROM a\nRUN echo '<<A' $((1<<2)) $((1 << B)) <<<c\nUSER b", "line 3", "b" },
		{ "FROM a\nRUN <<A\nFROM b\n\\\nA\nCOPY --from=a --link b c", "line 6", "b c" },
		{ "FROM a\nRUN b \\", "line 2", "b" },
	};
	FOREACH(row, cases) {
		scoped(plan) plan = { 0 };
		struct error err;
		if (dockerfile_parse((*row)[0], &plan, &err) < 0)
			fail_msg("%s: %s", (*row)[0], err.text);
		assert_string_equal(plan.instructions[plan.count - 1].place, (*row)[1]);
		assert_string_equal(plan.instructions[plan.count - 1].rest, (*row)[2]);
	}
}

static void images_are_named_as_for_docker(void **state)
{
	static const char *const cases[][2] = {
		{ "alpine", "docker.io library/alpine latest" },
		{ "team/app:1.2", "docker.io team/app 1.2" },
		{ "index.docker.io/python:3-slim", "docker.io library/python 3-slim" },
		{ "localhost/a", "localhost a latest" },
		{ "http://a.test:5000/b/c:d", "a.test:5000 b/c d" },
		{ "" },
		{ "Upper" },
		{ "a.test/" },
		{ "a/../b" },
		{ "a:" },
		{ "a:b/c?d" },
		{ "a@sha256:12" },
	};
	FOREACH(row, cases) {
		struct image_ref ref;
		auto_free char *got =
			image_ref_parse((*row)[0], &ref, &(struct error){ 0 }) < 0
				? NULL
				: xformat("%s %s %s", ref.host, ref.repository, ref.tag);
		if (got ? !text_equal(got, (*row)[1]) : (*row)[1] != NULL)
			fail_msg("%s gave %s", (*row)[0], got ? got : "an error");
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(words_expand_as_for_docker),
		cmocka_unit_test(the_last_instruction_is_read),
		cmocka_unit_test(images_are_named_as_for_docker),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
