#include "http/h1.h"

#include <strings.h>

#include "base/alloc.h"
#include "base/text.h"

#define BLANKS " \t"
#define CHUNK_LINE_MAX 1024

#define malformed(err, ...) error_set(err, ERR_INVALID, __VA_ARGS__)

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

/* 1 with the next line, 0 if it has not all come, -1 if it holds a control character. */
static int split_line(struct bytes *in, struct bytes *line, struct error *err)
{
	struct bytes rest = *in;
	if (!bytes_split_at(&rest, "\n", line))
		return 0;
	bool crlf = line->len && line->at[line->len - 1] == '\r';
	line->len -= crlf;
	if (!crlf || !all_value_bytes(*line))
		return malformed(err, "a line holds a control character or does not end with CRLF");
	*in = rest;
	return 1;
}

/* Copies a whole head into `head->storage`. */
static int split_head(struct bytes *in, struct h1_head *head, struct error *err)
{
	*head = (struct h1_head){ 0 };
	struct bytes rest = *in, line, whole;
	/* RFC 9112, section 2.2: an empty line may come first. */
	if (rest.len >= 2 && memcmp(rest.at, "\r\n", 2) == 0)
		bytes_split(&rest, 2, NULL);
	struct bytes start = rest;
	int found;
	while ((found = split_line(&rest, &line, err)) > 0 && line.len)
		continue;
	size_t size = found > 0 ? start.len - rest.len : start.len;
	if (found >= 0 && size > H1_HEAD_MAX)
		return error_set(err, ERR_TOO_LARGE, "the header section is over 32 KiB");
	if (found <= 0)
		return found;
	bytes_split(&start, size, &whole);
	head->storage = strndup((const char *)whole.at, whole.len);
	*in = rest;
	if (!head->storage)
		return error_sys(err, "read a header section");
	return 1;
}

static char *cut_line(char **rest)
{
	char *line = strsep(rest, "\r");
	++*rest;
	return line;
}

static char *trim(char *text)
{
	text += strspn(text, BLANKS);
	for (size_t length = strlen(text); length && strchr(BLANKS, text[length - 1]);)
		text[--length] = 0;
	return text;
}

static int parse_fields(char *rest, struct h1_head *head, struct error *err)
{
	for (char *line; *(line = cut_line(&rest));) {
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
	return head->is_1_0 || text_equal(version, "HTTP/1.1") ? 0 : malformed(err, "not HTTP/1.1");
}

static int parse_framing(struct h1_head *head, enum h1_framing otherwise, struct error *err)
{
	const char *length = h1_get(head, "Content-Length"),
		   *coding = h1_get(head, "Transfer-Encoding");
	if (h1_count(head, "Content-Length") + h1_count(head, "Transfer-Encoding") > 1)
		return malformed(err, "the body's length is given more than once");
	if (coding && (head->is_1_0 || strcasecmp(coding, "chunked") != 0))
		return malformed(err, "the only transfer coding is chunked, from HTTP/1.1");
	if (length && (!text_to_u64(length, &head->body.left) || head->body.left > INT64_MAX))
		return malformed(err, "Content-Length is not a number");
	head->body.framing = coding ? H1_CHUNKED : length ? H1_LENGTH : otherwise;
	return 0;
}

bool h1_is_target(const char *target)
{
	for (const char *at = target; *at; at++)
		if ((uint8_t)*at <= ' ' || *at == 0x7f) /* curl sends UTF-8 as it is */
			return false;
	return *target;
}

int h1_parse_request(struct bytes *in, struct h1_head *head, struct error *err)
{
	int found = split_head(in, head, err);
	if (found <= 0)
		return found;
	char *rest = head->storage, *line = cut_line(&rest);
	head->method = strsep(&line, " ");
	head->target = strsep(&line, " ");
	if (!line || !h1_is_token(head->method) || strlen(head->method) > H1_METHOD_MAX ||
	    !h1_is_target(head->target))
		return malformed(err, "the request line is malformed");
	if (parse_version(line, head, err) < 0 || parse_fields(rest, head, err) < 0 ||
	    parse_framing(head, H1_LENGTH, err) < 0)
		return -1;
	size_t hosts = h1_count(head, "Host");
	if (hosts > 1 || (hosts == 0 && !head->is_1_0))
		return malformed(err, "a request has exactly one Host field");
	return 1;
}

int h1_parse_response(struct bytes *in, bool to_head_request, struct h1_head *head,
		      struct error *err)
{
	int found = split_head(in, head, err);
	if (found <= 0)
		return found;
	char *rest = head->storage, *line = cut_line(&rest);
	const char *version = strsep(&line, " "), *code = strsep(&line, " ");
	uint64_t status;
	if (!text_to_u64(code, &status) || strlen(code) != 3 || status < 100)
		return malformed(err, "the status line is malformed");
	head->status = (int)status;
	head->reason = line;
	if (parse_version(version, head, err) < 0 || parse_fields(rest, head, err) < 0 ||
	    parse_framing(head, H1_UNTIL_CLOSE, err) < 0)
		return -1;
	if (to_head_request || status < 200 || status == 204 || status == 304)
		head->body = (struct h1_body){ .framing = H1_LENGTH };
	if (head->body.framing == H1_UNTIL_CLOSE)
		head->keep_alive = false;
	return 1;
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

bool h1_next_item(struct h1_items *items, char *item, size_t size)
{
	while (!items->rest || !*(items->rest += strspn(items->rest, BLANKS ","))) {
		if (items->next_field == items->head->field_count)
			return false;
		const struct h1_field *field = &items->head->fields[items->next_field++];
		items->rest = strcasecmp(field->name, items->name) == 0 ? field->value : NULL;
	}
	size_t length = strcspn(items->rest, ",");
	text_format(item, size, "%.*s", (int)length, items->rest);
	trim(item);
	items->rest += length;
	return true;
}

bool h1_has_item(const struct h1_head *head, const char *name, const char *item)
{
	char found[256];
	for (struct h1_items items = { head, name }; h1_next_item(&items, found, sizeof(found));) {
		found[strcspn(found, ";")] = 0;
		if (strcasecmp(trim(found), item) == 0)
			return true;
	}
	return false;
}

/* It starts with a name and does not end with a blank. The rest is not looked at. */
static bool is_extension(const char *text)
{
	const char *rest = text_after(text, ";");
	return rest && strspn(rest + strspn(rest, BLANKS), TOKEN_BYTES) &&
	       !strchr(BLANKS, text[strlen(text) - 1]);
}

static int parse_chunk_size(struct h1_body *body, struct bytes line, struct error *err)
{
	char text[CHUNK_LINE_MAX + 1];
	text_print(text, "%.*s", (int)line.len, line.at);
	size_t digits = strspn(text, LOWER_HEX "ABCDEF");
	if (digits == 0 || digits > 15 || (text[digits] && !is_extension(text + digits)))
		return malformed(err, "a chunk's size is malformed");
	body->left = strtoull(text, NULL, 16);
	body->state = body->left ? H1_CHUNK_DATA : H1_TRAILERS;
	return 0;
}

/* Or else a missing last line would have the next request taken for trailers. */
static bool is_trailer(struct bytes line)
{
	struct bytes name;
	if (!bytes_split_at(&line, ":", &name))
		return false;
	auto_free char *text = xformat("%.*s", (int)name.len, name.at);
	return h1_is_token(text) &&
	       !text_among_any_case(text, STRINGS("Content-Length", "Transfer-Encoding"));
}

/* Takes one line of the framing between chunks. Extensions and trailers are dropped. */
static int next_chunk_line(struct h1_body *body, struct bytes *in, struct error *err)
{
	struct bytes line;
	int found = split_line(in, &line, err);
	size_t limit =
		body->state == H1_TRAILERS ? H1_HEAD_MAX - body->trailer_bytes : CHUNK_LINE_MAX;
	if (found >= 0 && (found ? line.len + 2 : in->len) > limit)
		return malformed(err, "a chunk's size line or the trailer section is too long");
	if (found <= 0)
		return found;
	if (body->state == H1_CHUNK_SIZE) {
		if (parse_chunk_size(body, line, err) < 0)
			return -1;
		return 1;
	}
	if (body->state == H1_CHUNK_END && line.len)
		return malformed(err, "a chunk is longer than its size");
	if (body->state == H1_TRAILERS && line.len && !is_trailer(line))
		return malformed(err, "a trailer field is malformed");
	if (body->state == H1_CHUNK_END)
		body->state = H1_CHUNK_SIZE;
	else if (line.len)
		body->trailer_bytes += line.len + 2;
	else
		body->state = H1_DONE;
	return 1;
}

int h1_body_next(struct h1_body *body, struct bytes *in, struct bytes *data, struct error *err)
{
	*data = bytes_of("", 0);
	if (body->framing == H1_UNTIL_CLOSE) {
		bytes_split(in, in->len, data);
		return 0;
	}
	while (body->framing == H1_CHUNKED && body->state != H1_CHUNK_DATA) {
		int found = body->state == H1_DONE ? 0 : next_chunk_line(body, in, err);
		if (found <= 0)
			return found;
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

void h1_put_field(struct buffer *out, const char *name, const char *value)
{
	if (!h1_is_token(name) || !h1_value_valid(value))
		abort();
	buffer_add_text(out, name);
	buffer_add_text(out, ": ");
	buffer_add_text(out, value);
	buffer_add_text(out, "\r\n");
}

void h1_put_chunk(struct buffer *out, struct bytes data)
{
	buffer_printf(out, "%zx\r\n", data.len);
	buffer_add(out, data);
	buffer_add_text(out, "\r\n");
}

const char *h1_reason(int status)
{
	static const struct {
		int status;
		const char *reason;
	} reasons[] = {
		{ 101, "Switching Protocols" },
		{ 200, "OK" },
		{ 201, "Created" },
		{ 202, "Accepted" },
		{ 204, "No Content" },
		{ 206, "Partial Content" },
		{ 400, "Bad Request" },
		{ 401, "Unauthorized" },
		{ 403, "Forbidden" },
		{ 404, "Not Found" },
		{ 405, "Method Not Allowed" },
		{ 408, "Request Timeout" },
		{ 409, "Conflict" },
		{ 412, "Precondition Failed" },
		{ 413, "Content Too Large" },
		{ 415, "Unsupported Media Type" },
		{ 416, "Range Not Satisfiable" },
		{ 422, "Unprocessable Content" },
		{ 429, "Too Many Requests" },
		{ 431, "Request Header Fields Too Large" },
		{ 500, "Internal Server Error" },
		{ 502, "Bad Gateway" },
		{ 503, "Service Unavailable" },
		{ 504, "Gateway Timeout" },
	};
	FOREACH(entry, reasons)
		if (entry->status == status)
			return entry->reason;
	return "";
}
