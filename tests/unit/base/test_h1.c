#include "base/text.h"
#include "http/h1.h"
#include "unit.h"

#define POST "POST / HTTP/1.1\r\nHost: a\r\n"
#define CHUNKED POST "Transfer-Encoding: chunked\r\n\r\n"

enum verdict { WHOLE, PARTIAL, REFUSED };

/* Feeds `step` bytes at a time. `rest` gets what follows the message. */
static enum verdict decode(struct bytes wire, size_t step, struct buffer *body, struct buffer *rest)
{
	scoped(h1_head) head = { 0 };
	struct error err;
	int found = 0;
	for (struct bytes piece, data; wire.len;) {
		bytes_split(&wire, lesser(step, wire.len), &piece);
		buffer_add(rest, piece);
		struct bytes in = buffer_bytes(rest);
		if (!found)
			found = h1_parse_request(&in, &head, &err);
		if (found < 0)
			return REFUSED;
		for (data.len = found; data.len; buffer_add(body, data))
			if (h1_body_next(&head.body, &in, &data, &err) < 0)
				return REFUSED;
		buffer_drop(rest, rest->len - in.len);
	}
	return found && h1_body_done(&head.body) ? WHOLE : PARTIAL;
}

static void frames_requests_alike_however_they_are_cut(void **state)
{
	static const struct {
		const char *name;
		struct bytes wire;
		enum verdict want;
		const char *body, *rest;
	} cases[] = {
		{ "no body", LITERAL("GET / HTTP/1.1\r\nHost: a\r\n\r\nNEXT"), WHOLE, "", "NEXT" },
		{ "a blank line first", LITERAL("\r\nGET / HTTP/1.0\r\n\r\n"), WHOLE, "", "" },
		{ "length", LITERAL(POST "content-LENGTH:\t3 \r\n\r\nabcNEXT"), WHOLE, "abc",
		  "NEXT" },
		{ "chunks", LITERAL(CHUNKED "2;x=y\r\nab\r\n1\r\nc\r\n0\r\nT: v\r\n\r\nNEXT"),
		  WHOLE, "abc", "NEXT" },
		{ "short body", LITERAL(POST "Content-Length: 4\r\n\r\nabc"), PARTIAL },
		{ "no last chunk", LITERAL(CHUNKED "1\r\na\r\n"), PARTIAL },
		{ "length and chunks",
		  LITERAL(POST "Content-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n"),
		  REFUSED },
		{ "two lengths", LITERAL(POST "Content-Length: 1\r\nContent-Length: 1\r\n\r\na"),
		  REFUSED },
		{ "a list of lengths", LITERAL(POST "Content-Length: 1, 1\r\n\r\na"), REFUSED },
		{ "a signed length", LITERAL(POST "Content-Length: +1\r\n\r\na"), REFUSED },
		{ "a length past 64 bits",
		  LITERAL(POST "Content-Length: 18446744073709551617\r\n\r\na"), REFUSED },
		{ "another coding", LITERAL(POST "Transfer-Encoding: gzip, chunked\r\n\r\n"),
		  REFUSED },
		{ "chunks in 1.0", LITERAL("POST / HTTP/1.0\r\nTransfer-Encoding: chunked\r\n\r\n"),
		  REFUSED },
		{ "a blank before the colon", LITERAL(POST "Content-Length : 1\r\n\r\na"),
		  REFUSED },
		{ "a folded field", LITERAL(POST "A: b\r\n c\r\n\r\n"), REFUSED },
		{ "bare LF", LITERAL("GET / HTTP/1.1\nHost: a\n\n"), REFUSED },
		{ "bare CR", LITERAL(POST "A: b\rC: d\r\n\r\n"), REFUSED },
		{ "NUL", LITERAL(POST "A: b\0c\r\n\r\n"), REFUSED },
		{ "no host", LITERAL("GET / HTTP/1.1\r\n\r\n"), REFUSED },
		{ "two hosts", LITERAL(POST "Host: b\r\n\r\n"), REFUSED },
		{ "two blanks", LITERAL("GET  / HTTP/1.1\r\nHost: a\r\n\r\n"), REFUSED },
		{ "only blank lines", LITERAL("\r\n\r\n\r\n"), REFUSED },
		{ "a 0x size", LITERAL(CHUNKED "0x1\r\na\r\n0\r\n\r\n"), REFUSED },
		{ "a size past 64 bits", LITERAL(CHUNKED "10000000000000001\r\na\r\n"), REFUSED },
		{ "a long chunk", LITERAL(CHUNKED "1\r\nab\r\n0\r\n\r\n"), REFUSED },
		{ "LF in an extension", LITERAL(CHUNKED "1;a\nb\r\na\r\n0\r\n\r\n"), REFUSED },
	};
	FOREACH(row, cases) {
		for (size_t step = 1; step <= row->wire.len; step++) {
			scoped(buffer) body = { 0 }, rest = { 0 };
			if (decode(row->wire, step, &body, &rest) != row->want)
				fail_msg("wrong verdict for %s in steps of %zu", row->name, step);
			if (row->want == WHOLE && (!text_equal(buffer_text(&body), row->body) ||
						   !text_equal(buffer_text(&rest), row->rest)))
				fail_msg("wrong framing for %s in steps of %zu", row->name, step);
		}
	}
}

static void bounds_what_never_ends(void **state)
{
	static const char *const cases[][2] = {
		{ POST "A: ", "a" },
		{ POST, "A: b\r\n" },
		{ CHUNKED "1;", "a" },
		{ CHUNKED "0\r\n", "A: b\r\n" },
	};
	FOREACH(row, cases) {
		scoped(buffer) wire = { 0 }, body = { 0 }, rest = { 0 };
		buffer_add_text(&wire, (*row)[0]);
		while (wire.len < 2 * H1_HEAD_MAX)
			buffer_add_text(&wire, (*row)[1]);
		assert_int_equal(decode(buffer_bytes(&wire), 4096, &body, &rest), REFUSED);
	}
}

static void frames_responses(void **state)
{
	static const struct {
		const char *wire;
		bool to_head;
		enum h1_framing framing;
		uint64_t length;
	} cases[] = {
		{ "HTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\n", false, H1_LENGTH, 5 },
		{ "HTTP/1.1 200 OK\r\nContent-Length: 5\r\n\r\n", true, H1_LENGTH, 0 },
		{ "HTTP/1.1 204 \r\nServer: x\r\n\r\n", false, H1_LENGTH, 0 },
		{ "HTTP/1.1 200\r\n\r\n", false, H1_UNTIL_CLOSE, 0 },
	};
	FOREACH(row, cases) {
		scoped(h1_head) head = { 0 };
		struct bytes in = bytes_of_text(row->wire);
		struct error err;
		assert_int_equal(h1_parse_response(&in, row->to_head, &head, &err), 1);
		assert_int_equal(head.body.framing, row->framing);
		assert_int_equal(head.body.left, row->length);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(frames_requests_alike_however_they_are_cut),
		cmocka_unit_test(bounds_what_never_ends),
		cmocka_unit_test(frames_responses),
	};
	return cmocka_run_group_tests(tests, NULL, NULL);
}
