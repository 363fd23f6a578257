/* Parses the head of an HTTP/1.1 message, and looks up its fields. */
#include <strings.h>

#include "base/alloc.h"
#include "base/text.h"
#include "http/h1_private.h"

static bool is_value_byte(uint8_t byte)
{
	return byte == '\t' || (byte >= ' ' && byte != 0x7f);
}

static bool all_value_bytes(struct bytes text)
{
	for (size_t i = 0; i < text.len; i++)
		if (!is_value_byte(text.at[i]))
			return false;
	return true;
}

bool h1_is_token(const char *text)
{
	static bool in_token[256];
	if (!in_token['a'])
		for (const char *at = TOKEN_BYTES; *at; at++)
			in_token[(uint8_t)*at] = true;

	const char *end = text;
	while (in_token[(uint8_t)*end])
		end++;
	return end > text && !*end;
}

bool h1_value_valid(const char *value)
{
	return all_value_bytes(bytes_of_text(value));
}

enum h1_result h1_split_line(struct bytes *in, struct bytes *line, struct error *err)
{
	struct bytes rest = *in;
	if (!bytes_split_at(&rest, "\n", line))
		return H1_INCOMPLETE;
	bool has_cr = line->len && line->at[line->len - 1] == '\r';
	if (has_cr)
		line->len--;
	if (!has_cr || !all_value_bytes(*line))
		return malformed(err, "a line holds a control character or does not end with CRLF");
	*in = rest;
	return H1_PARSED;
}

/* Moves `in` past the empty line that ends a head. */
static enum h1_result skip_head(struct bytes *in, struct error *err)
{
	for (;;) {
		struct bytes line;
		enum h1_result result = h1_split_line(in, &line, err);
		if (result != H1_PARSED || !line.len)
			return result;
	}
}

/* Copies a whole head into `head->storage`. The size limit applies to an incomplete head too. */
static enum h1_result split_head(struct bytes *in, struct h1_head *head, struct error *err)
{
	*head = (struct h1_head){ 0 };
	struct bytes start = *in;
	/* RFC 9112, section 2.2: an empty line may come first. */
	if (start.len >= 2 && memcmp(start.at, "\r\n", 2) == 0)
		bytes_split(&start, 2, NULL);

	struct bytes rest = start;
	enum h1_result result = skip_head(&rest, err);
	if (result == H1_FAILED)
		return H1_FAILED;
	size_t size = result == H1_PARSED ? start.len - rest.len : start.len;
	if (size > H1_HEAD_MAX)
		return error_set(err, ERR_TOO_LARGE, "the header section is over 32 KiB");
	if (result == H1_INCOMPLETE)
		return H1_INCOMPLETE;

	head->storage = strndup((const char *)start.at, size);
	*in = rest;
	if (!head->storage)
		return error_sys(err, "read a header section");
	return H1_PARSED;
}

/* Terminates the next line in place. split_head has checked that every line ends with CRLF. */
static char *cut_line(char **rest)
{
	char *line = strsep(rest, "\r");
	*rest += strlen("\n");
	return line;
}

static char *trim(char *text)
{
	text += strspn(text, BLANKS);
	size_t length = strlen(text);
	while (length && strchr(BLANKS, text[length - 1]))
		length--;
	text[length] = 0;
	return text;
}

static int parse_fields(char *rest, struct h1_head *head, struct error *err)
{
	for (char *line = cut_line(&rest); *line; line = cut_line(&rest)) {
		if (head->field_count == H1_FIELDS_MAX)
			return error_set(err, ERR_TOO_LARGE, "more than %d header fields",
					 H1_FIELDS_MAX);
		const char *name = strsep(&line, ":");
		if (!line || !h1_is_token(name))
			return malformed(err, "a header field is malformed");
		head->fields[head->field_count++] = (struct h1_field){ name, trim(line) };
	}
	head->keep_alive = !head->is_1_0 && !h1_has_item(head, "Connection", "close");
	return 0;
}

static int parse_version(const char *version, struct h1_head *head, struct error *err)
{
	head->is_1_0 = text_equal(version, "HTTP/1.0");
	if (!head->is_1_0 && !text_equal(version, "HTTP/1.1"))
		return malformed(err, "not HTTP/1.1");
	return 0;
}

static int parse_framing(struct h1_head *head, enum h1_framing otherwise, struct error *err)
{
	const char *length = h1_get(head, "Content-Length");
	const char *coding = h1_get(head, "Transfer-Encoding");
	if (h1_count(head, "Content-Length") + h1_count(head, "Transfer-Encoding") > 1)
		return malformed(err, "the body's length is given more than once");
	if (coding && (head->is_1_0 || strcasecmp(coding, "chunked") != 0))
		return malformed(err, "the only transfer coding is chunked, from HTTP/1.1");
	if (length && (!text_to_u64(length, &head->body.left) || head->body.left > INT64_MAX))
		return malformed(err, "Content-Length is not a number");
	if (coding)
		head->body.framing = H1_CHUNKED;
	else if (length)
		head->body.framing = H1_LENGTH;
	else
		head->body.framing = otherwise;
	return 0;
}

bool h1_is_target(const char *target)
{
	for (const char *at = target; *at; at++)
		if ((uint8_t)*at <= ' ' || *at == 0x7f) /* curl sends UTF-8 as it is */
			return false;
	return *target;
}

enum h1_result h1_parse_request(struct bytes *in, struct h1_head *head, struct error *err)
{
	enum h1_result result = split_head(in, head, err);
	if (result != H1_PARSED)
		return result;

	char *rest = head->storage;
	char *line = cut_line(&rest);
	head->method = strsep(&line, " ");
	head->target = strsep(&line, " ");
	if (!line || !h1_is_token(head->method) || strlen(head->method) > H1_METHOD_MAX ||
	    !h1_is_target(head->target))
		return malformed(err, "the request line is malformed");
	if (parse_version(line, head, err) < 0 || parse_fields(rest, head, err) < 0 ||
	    parse_framing(head, H1_LENGTH, err) < 0)
		return H1_FAILED;
	size_t hosts = h1_count(head, "Host");
	if (hosts > 1 || (hosts == 0 && !head->is_1_0))
		return malformed(err, "a request has exactly one Host field");
	return H1_PARSED;
}

enum h1_result h1_parse_response(struct bytes *in, bool to_head_request, struct h1_head *head,
				 struct error *err)
{
	enum h1_result result = split_head(in, head, err);
	if (result != H1_PARSED)
		return result;

	char *rest = head->storage;
	char *line = cut_line(&rest);
	const char *version = strsep(&line, " ");
	const char *code = strsep(&line, " ");
	uint64_t status;
	if (!text_to_u64(code, &status) || strlen(code) != 3 || status < 100)
		return malformed(err, "the status line is malformed");
	head->status = (int)status;
	head->reason = line;
	if (parse_version(version, head, err) < 0 || parse_fields(rest, head, err) < 0 ||
	    parse_framing(head, H1_UNTIL_CLOSE, err) < 0)
		return H1_FAILED;
	if (to_head_request || status < 200 || status == 204 || status == 304)
		head->body = (struct h1_body){ .framing = H1_LENGTH };
	if (head->body.framing == H1_UNTIL_CLOSE)
		head->keep_alive = false;
	return H1_PARSED;
}

void h1_head_clear(struct h1_head *head)
{
	free(head->storage);
	*head = (struct h1_head){ 0 };
}

const char *h1_get(const struct h1_head *head, const char *name)
{
	for (size_t i = 0; i < head->field_count; i++)
		if (strcasecmp(head->fields[i].name, name) == 0)
			return head->fields[i].value;
	return NULL;
}

size_t h1_count(const struct h1_head *head, const char *name)
{
	size_t count = 0;
	for (size_t i = 0; i < head->field_count; i++)
		count += strcasecmp(head->fields[i].name, name) == 0;
	return count;
}

/* Moves `items->rest` to the start of the next item, which may be in a later field. */
static bool seek_item(struct h1_items *items)
{
	for (;;) {
		if (items->rest) {
			items->rest += strspn(items->rest, BLANKS ",");
			if (*items->rest)
				return true;
		}
		if (items->next_field == items->head->field_count)
			return false;
		const struct h1_field *field = &items->head->fields[items->next_field++];
		items->rest = strcasecmp(field->name, items->name) == 0 ? field->value : NULL;
	}
}

bool h1_next_item(struct h1_items *items, char *item, size_t size)
{
	if (!seek_item(items))
		return false;
	size_t length = strcspn(items->rest, ",");
	text_format(item, size, "%.*s", (int)length, items->rest);
	trim(item);
	items->rest += length;
	return true;
}

bool h1_has_item(const struct h1_head *head, const char *name, const char *item)
{
	char found[256];
	struct h1_items items = { head, name };
	while (h1_next_item(&items, found, sizeof(found))) {
		found[strcspn(found, ";")] = 0;
		if (strcasecmp(trim(found), item) == 0)
			return true;
	}
	return false;
}
