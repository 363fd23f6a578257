#include "base/text.h"
#include "http/multipart.h"
#include "unit.h"

#define TYPE "multipart/form-data; boundary=edge"
#define PART(rest) "--edge\r\nContent-Disposition: form-data; name=" rest "\r\n\r\n"

struct pieces {
	struct bytes rest;
	size_t step;
};

static int next_piece(void *context, struct bytes *piece, struct error *err)
{
	struct pieces *pieces = context;
	bytes_split(&pieces->rest, lesser(pieces->step, pieces->rest.len), piece);
	return 0;
}

static int keep(void *out, struct bytes piece, struct error *err)
{
	buffer_add(out, piece);
	return 0;
}

/* Each part becomes "name:file name:contents;". */
static int decode(struct pieces pieces, struct buffer *out)
{
	scoped(multipart) form = { 0 };
	struct error err;
	int found = multipart_open(&form, TYPE, (struct byte_source){ next_piece, &pieces }, &err);
	while (found >= 0 && (found = multipart_next(&form, &err)) > 0) {
		struct byte_source contents = multipart_contents(&form);
		buffer_printf(out, "%s:%s:", buffer_text(&form.name), buffer_text(&form.file_name));
		found = flow_copy(&contents, &(struct byte_sink){ keep, out }, &err);
		buffer_add_text(out, ";");
	}
	return found;
}

static void reads_parts_alike_however_they_are_cut(void **state)
{
	static const struct {
		const char *name, *body, *want; /* NULL if it is refused */
	} cases[] = {
		{ "no parts", "--edge--\r\n", "" },
		{ "two", PART("\"a\"; filename=\"d/f\"") "1\r\n" PART("\"b\"") "\r\n--edge--",
		  "a:d/f:1;b::;" },
		{ "nearly the edge", PART("\"a\"") "\r\n--edg\r\r\n--edge--", "a::\r\n--edg\r;" },
		{ "a semicolon", PART("\"a\"; filename=\"x; name=y\"") "\r\n--edge--",
		  "a:x; name=y:;" },
		{ "cut in a part", PART("\"a\"") "1", NULL },
		{ "cut at the edge", PART("\"a\"") "1\r\n--edge", NULL },
		{ "empty", "", NULL },
	};
	FOREACH(row, cases) {
		for (size_t step = 1; step <= strlen(row->body) + 1; step++) {
			scoped(buffer) out = { 0 };
			int result =
				decode((struct pieces){ bytes_of_text(row->body), step }, &out);
			if (row->want ? result < 0 || !text_equal(buffer_text(&out), row->want)
				      : result == 0)
				fail_msg("%s, in pieces of %zu: %s", row->name, step,
					 buffer_text(&out));
		}
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = { cmocka_unit_test(
		reads_parts_alike_however_they_are_cut) };
	return cmocka_run_group_tests(tests, NULL, NULL);
}
