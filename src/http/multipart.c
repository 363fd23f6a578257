#include "http/multipart.h"

#include <strings.h>

#include "base/macros.h"
#include "base/text.h"

#define PART_HEAD_MAX KIB(16)
#define BOUNDARY_MAX 70

/* Browsers write three characters with a per cent sign, and others escape with a backslash. */
static const struct escape {
	const char *written, *meant;
} escapes[] = {
	{ "\\\\", "\\" }, { "\\\"", "\"" }, { "%22", "\"" }, { "%0A", "\n" }, { "%0D", "\r" },
};

static const struct escape *escape_at(const char *text)
{
	FOREACH(escape, escapes)
		if (text_after(text, escape->written))
			return escape;
	return NULL;
}

/* Decodes up to the closing quote, and returns where that is. */
static const char *unquote(const char *at, struct buffer *value)
{
	while (*at && *at != '"') {
		const struct escape *escape = escape_at(at);
		if (escape) {
			buffer_add_text(value, escape->meant);
			at += strlen(escape->written);
		} else {
			buffer_add(value, bytes_of(at, 1));
			at++;
		}
	}
	return at;
}

/* Sets `value` to a parameter of a header field, or empties it if the field has none so named. */
static void get_parameter(const char *field, const char *name, struct buffer *value)
{
	buffer_drop(value, SIZE_MAX);
	for (const char *at = strchr(field, ';'); at; at = strchr(at, ';')) {
		at++;
		at += strspn(at, " \t");
		size_t length = strcspn(at, "=;");
		bool is_wanted = length == strlen(name) && strncasecmp(at, name, length) == 0;
		at += length;
		if (*at == '=')
			at++;
		/* Other parameters are decoded too, because a quoted one may hold a semicolon. */
		if (*at == '"')
			at = unquote(at + 1, value);
		else
			buffer_add(value, bytes_of(at, strcspn(at, "; \t")));
		if (is_wanted)
			return;
		buffer_drop(value, SIZE_MAX);
	}
}

int multipart_open(struct multipart *form, const char *content_type, struct byte_source body,
		   struct error *err)
{
	scoped(buffer) boundary = { 0 };
	get_parameter(content_type, "boundary", &boundary);
	if (!boundary.len || boundary.len > BOUNDARY_MAX)
		return error_set(err, ERR_INVALID, "a form needs a boundary of 1 to %d characters",
				 BOUNDARY_MAX);
	/* The preamble is a part without a head, and the first delimiter lacks its line break. */
	*form = (struct multipart){ body, .is_in_part = true };
	text_print(form->delimiter, "\r\n--%s", buffer_text(&boundary));
	buffer_add_text(&form->in, "\r\n");
	return 0;
}

void multipart_clear(struct multipart *form)
{
	buffer_clear(&form->in);
	buffer_clear(&form->name);
	buffer_clear(&form->file_name);
}

static struct bytes unread(const struct multipart *form)
{
	struct bytes rest = buffer_bytes(&form->in);
	bytes_split(&rest, form->consumed, NULL);
	return rest;
}

static int read_more(struct multipart *form, struct error *err)
{
	struct bytes piece;
	if (form->body.next(form->body.context, &piece, err) < 0)
		return -1;
	buffer_drop(&form->in, form->consumed);
	form->consumed = 0;
	buffer_add(&form->in, piece);
	if (!piece.len)
		return error_set(err, ERR_INVALID, "the form is cut short");
	return 0;
}

static int next_piece(void *context, struct bytes *piece, struct error *err)
{
	struct multipart *form = context;
	struct bytes delimiter = bytes_of_text(form->delimiter);
	*piece = bytes_of("", 0);
	while (form->is_in_part) {
		struct bytes rest = unread(form);
		if (bytes_split_at(&rest, form->delimiter, piece)) {
			form->consumed += piece->len + delimiter.len;
			form->is_in_part = false;
			return 0;
		}
		/* The last bytes stay, because they may be the start of a delimiter. */
		if (rest.len > delimiter.len) {
			bytes_split(&rest, rest.len - delimiter.len, piece);
			form->consumed += piece->len;
			return 0;
		}
		if (read_more(form, err) < 0)
			return -1;
	}
	return 0;
}

struct byte_source multipart_contents(struct multipart *form)
{
	return (struct byte_source){ next_piece, form };
}

static enum multipart_result read_head(struct multipart *form, struct bytes head, struct error *err)
{
	scoped(buffer) text = { 0 };
	buffer_add(&text, head);
	char *field = strcasestr(buffer_text(&text), "\r\nContent-Disposition:");
	if (!field || strlen(buffer_text(&text)) != head.len)
		return error_set(err, ERR_INVALID,
				 "a part of the form has no proper Content-Disposition");
	field += strlen("\r\n");
	field[strcspn(field, "\r\n")] = 0;
	get_parameter(field, "name", &form->name);
	get_parameter(field, "filename", &form->file_name);
	form->consumed += head.len + strlen("\r\n\r\n");
	form->is_in_part = true;
	return MULTIPART_PART;
}

enum multipart_result multipart_next(struct multipart *form, struct error *err)
{
	struct bytes skipped;
	while (form->is_in_part)
		if (next_piece(form, &skipped, err) < 0)
			return MULTIPART_FAILED;
	for (;;) {
		struct bytes rest = unread(form);
		struct bytes head;
		if (rest.len >= 2 && memcmp(rest.at, "--", 2) == 0)
			return MULTIPART_ENDED;
		rest.len = lesser(rest.len, PART_HEAD_MAX);
		if (bytes_split_at(&rest, "\r\n\r\n", &head))
			return read_head(form, head, err);
		if (rest.len == PART_HEAD_MAX)
			return error_set(err, ERR_INVALID,
					 "the head of a part of the form is over 16 KiB");
		if (read_more(form, err) < 0)
			return MULTIPART_FAILED;
	}
}
