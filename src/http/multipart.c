#include "http/multipart.h"

#include <strings.h>

#include "base/macros.h"
#include "base/text.h"

#define PART_HEAD_MAX KIB(16)
#define BOUNDARY_MAX 70

/* Browsers write three characters with a per cent sign, and others escape with a backslash. */
static const char *unquote(const char *at, struct buffer *value)
{
	static const char *const escapes[][2] = { { "\\\\", "\\" },
						  { "\\\"", "\"" },
						  { "%22", "\"" },
						  { "%0A", "\n" },
						  { "%0D", "\r" } };
	while (*at && *at != '"') {
		struct bytes plain = bytes_of(at, 1);
		size_t length = 1;
		FOREACH(escape, escapes) {
			if (text_after(at, (*escape)[0])) {
				plain = bytes_of_text((*escape)[1]);
				length = strlen((*escape)[0]);
			}
		}
		buffer_add(value, plain);
		at += length;
	}
	return at;
}

/* Of a field's value. It is empty if there is none. */
static void get_parameter(const char *field, const char *name, struct buffer *value)
{
	for (const char *at = field; buffer_drop(value, SIZE_MAX), (at = strchr(at, ';'));) {
		const char *its_name = at + 1 + strspn(at + 1, " \t");
		size_t length = strcspn(its_name, "=;");
		at = its_name + length + (its_name[length] == '=');
		if (*at == '"')
			at = unquote(at + 1, value);
		else
			buffer_add(value, bytes_of(at, strcspn(at, "; \t")));
		if (length == strlen(name) && strncasecmp(its_name, name, length) == 0)
			return;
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
	for (*piece = bytes_of("", 0); form->is_in_part && !piece->len;) {
		struct bytes rest = unread(form);
		size_t length;
		form->is_in_part = !bytes_find(rest, delimiter, &length);
		if (form->is_in_part) /* its end may be the start of one */
			length = rest.len - lesser(rest.len, delimiter.len);
		bytes_split(&rest, length, piece);
		form->consumed += length + (form->is_in_part ? 0 : delimiter.len);
		if (form->is_in_part && !length && read_more(form, err) < 0)
			return -1;
	}
	return 0;
}

struct byte_source multipart_contents(struct multipart *form)
{
	return (struct byte_source){ next_piece, form };
}

static int read_head(struct multipart *form, struct bytes head, struct error *err)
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
	return 1;
}

int multipart_next(struct multipart *form, struct error *err)
{
	for (struct bytes skipped; form->is_in_part;)
		if (next_piece(form, &skipped, err) < 0)
			return -1;
	for (;;) {
		struct bytes rest = unread(form), head;
		if (rest.len >= 2 && memcmp(rest.at, "--", 2) == 0)
			return 0;
		rest.len = lesser(rest.len, PART_HEAD_MAX);
		if (bytes_split_at(&rest, "\r\n\r\n", &head))
			return read_head(form, head, err);
		if (rest.len == PART_HEAD_MAX)
			return error_set(err, ERR_INVALID,
					 "the head of a part of the form is over 16 KiB");
		if (read_more(form, err) < 0)
			return -1;
	}
}
