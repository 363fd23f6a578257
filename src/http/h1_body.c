/* Decodes the body of an HTTP/1.1 message. Chunk extensions and trailers are dropped. */
#include "base/alloc.h"
#include "base/text.h"
#include "http/h1_private.h"

#define CHUNK_LINE_MAX 1024
#define CHUNK_SIZE_DIGITS_MAX 15
#define CRLF_SIZE 2

/* A chunk extension must start with a name and not end with a blank. Nothing else is checked. */
static bool is_extension(const char *text)
{
	const char *name = text_after(text, ";");
	if (!name)
		return false;
	name += strspn(name, BLANKS);
	char last = text[strlen(text) - 1];
	return strspn(name, TOKEN_BYTES) > 0 && !strchr(BLANKS, last);
}

static int parse_chunk_size(struct h1_body *body, struct bytes line, struct error *err)
{
	char text[CHUNK_LINE_MAX + 1];
	text_print(text, "%.*s", (int)line.len, line.at);
	size_t digits = strspn(text, LOWER_HEX "ABCDEF");
	const char *rest = text + digits;
	if (digits == 0 || digits > CHUNK_SIZE_DIGITS_MAX || (*rest && !is_extension(rest)))
		return malformed(err, "a chunk's size is malformed");
	body->left = strtoull(text, NULL, 16);
	body->state = body->left ? H1_CHUNK_DATA : H1_TRAILERS;
	return 0;
}

static int parse_chunk_end(struct h1_body *body, struct bytes line, struct error *err)
{
	if (line.len)
		return malformed(err, "a chunk is longer than its size");
	body->state = H1_CHUNK_SIZE;
	return 0;
}

/* Trailers are checked although they are dropped. Otherwise, after a body that lacks its last
 * line, the next request would pass for trailers. */
static bool is_trailer(struct bytes line)
{
	struct bytes name;
	if (!bytes_split_at(&line, ":", &name))
		return false;
	auto_free char *text = xformat("%.*s", (int)name.len, name.at);
	return h1_is_token(text) &&
	       !text_among_any_case(text, STRINGS("Content-Length", "Transfer-Encoding"));
}

static int parse_trailer(struct h1_body *body, struct bytes line, struct error *err)
{
	if (!line.len) {
		body->state = H1_DONE;
		return 0;
	}
	if (!is_trailer(line))
		return malformed(err, "a trailer field is malformed");
	body->trailer_bytes += line.len + CRLF_SIZE;
	return 0;
}

static int parse_framing_line(struct h1_body *body, struct bytes line, struct error *err)
{
	if (body->state == H1_CHUNK_SIZE)
		return parse_chunk_size(body, line, err);
	if (body->state == H1_CHUNK_END)
		return parse_chunk_end(body, line, err);
	return parse_trailer(body, line, err);
}

/* Takes one line of the framing around chunks. The limit applies to an incomplete line too. */
static enum h1_result take_framing_line(struct h1_body *body, struct bytes *in, struct error *err)
{
	struct bytes line;
	enum h1_result result = h1_split_line(in, &line, err);
	if (result == H1_FAILED)
		return H1_FAILED;
	size_t size = result == H1_PARSED ? line.len + CRLF_SIZE : in->len;
	size_t limit =
		body->state == H1_TRAILERS ? H1_HEAD_MAX - body->trailer_bytes : CHUNK_LINE_MAX;
	if (size > limit)
		return malformed(err, "a chunk's size line or the trailer section is too long");
	if (result == H1_INCOMPLETE)
		return H1_INCOMPLETE;
	if (parse_framing_line(body, line, err) < 0)
		return H1_FAILED;
	return H1_PARSED;
}

int h1_body_next(struct h1_body *body, struct bytes *in, struct bytes *data, struct error *err)
{
	*data = bytes_of("", 0);
	if (body->framing == H1_UNTIL_CLOSE) {
		bytes_split(in, in->len, data);
		return 0;
	}
	while (body->framing == H1_CHUNKED && body->state != H1_CHUNK_DATA) {
		if (body->state == H1_DONE)
			return 0;
		enum h1_result result = take_framing_line(body, in, err);
		if (result == H1_FAILED)
			return -1;
		if (result == H1_INCOMPLETE)
			return 0;
	}
	bytes_split(in, lesser(in->len, body->left), data);
	body->left -= data->len;
	if (!body->left)
		body->state = H1_CHUNK_END;
	return 0;
}

bool h1_body_done(const struct h1_body *body)
{
	return body->framing == H1_LENGTH ? body->left == 0 : body->state == H1_DONE;
}
