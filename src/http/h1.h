/* A strict HTTP/1.1 codec (RFC 9112) without I/O. Whatever two parsers could frame differently is
 * refused: bare CR or LF, folded or malformed fields, repeated or conflicting lengths, any
 * transfer coding but chunked. */
#pragma once

#include "base/bytes.h"
#include "base/error.h"

#define H1_HEAD_MAX KIB(32)
#define H1_FIELDS_MAX 128
#define H1_METHOD_MAX 32

enum h1_framing { H1_LENGTH, H1_CHUNKED, H1_UNTIL_CLOSE };

/* How far one message's body has been decoded. */
struct h1_body {
	enum h1_framing framing;
	uint64_t left; /* of the body, or of the current chunk */
	enum { H1_CHUNK_SIZE, H1_CHUNK_DATA, H1_CHUNK_END, H1_TRAILERS, H1_DONE } state;
	size_t trailer_bytes;
};

struct h1_head {
	char *storage;               /* of the texts, if the head was parsed from HTTP/1.1 */
	const char *method, *target; /* of a request */
	int status;                  /* of a response */
	const char *reason;
	bool is_1_0;
	bool keep_alive;
	struct h1_field {
		const char *name, *value;
		bool is_sensitive; /* so HTTP/2 must not compress it (RFC 7541, section 7.1.3) */
	} fields[H1_FIELDS_MAX];
	size_t field_count;
	struct h1_body body;
};

enum h1_result { H1_FAILED = -1, H1_INCOMPLETE, H1_PARSED };

/* These take a head from `in` once all of it is there. Clear `head` whatever the result. */
enum h1_result h1_parse_request(struct bytes *in, struct h1_head *head, struct error *err);
enum h1_result h1_parse_response(struct bytes *in, bool to_head_request, struct h1_head *head,
				 struct error *err);
void h1_head_clear(struct h1_head *head);

const char *h1_get(const struct h1_head *head, const char *name); /* the first, or NULL */
size_t h1_count(const struct h1_head *head, const char *name);

/* Walks the comma-separated items of every field of one name. Set `head` and `name` to start. */
struct h1_items {
	const struct h1_head *head;
	const char *name;
	size_t next_field;
	const char *rest;
};
bool h1_next_item(struct h1_items *items, char *item, size_t size); /* a long item is cut */
/* Ignores case, and the items' parameters. */
bool h1_has_item(const struct h1_head *head, const char *name, const char *item);

/* Takes body bytes from `in`. `data` is empty when more input is needed, or the body is done. */
int h1_body_next(struct h1_body *body, struct bytes *in, struct bytes *data, struct error *err);
bool h1_body_done(const struct h1_body *body);

bool h1_is_token(const char *text); /* as methods and the names of fields are */
bool h1_is_target(const char *text);
bool h1_value_valid(const char *value);
void h1_put_field(struct buffer *out, const char *name, const char *value); /* aborts if invalid */
void h1_put_chunk(struct buffer *out, struct bytes data); /* empty ends the body */
const char *h1_reason(int status);
