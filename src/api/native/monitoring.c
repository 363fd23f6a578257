/* Routes for an operator's eyes: the server's metrics, and a sandbox's console. */
#include <openssl/crypto.h>

#include "api/access_log.h"
#include "api/native/handlers.h"
#include "control/sandboxes/sandboxes.h"

bool opens_metrics(const struct request *request)
{
	const struct digest *wanted = request->services->metrics_token;
	return wanted->hex[0] && CRYPTO_memcmp(digest_of(bytes_of_text(request->bearer)).hex,
					       wanted->hex, sizeof(wanted->hex)) == 0;
}

int get_metrics(struct request *request, struct error *err)
{
	scoped(buffer) text = { 0 };
	request->services->write_metrics(request->services->metrics_context, &text);
	access_log_write_metrics(&text);
	http_add_field(request->call, "Cache-Control", "no-store");
	http_reply(request->call, 200, "text/plain; version=0.0.4; charset=utf-8",
		   buffer_bytes(&text));
	return 0;
}

static struct bytes last_lines(struct bytes text, uint64_t count)
{
	size_t start = text.len;
	for (; start && count; count--)
		for (start--; start && text.at[start - 1] != '\n';)
			start--;
	bytes_split(&text, start, NULL);
	return text;
}

/* Of the control characters only line feeds stay, so that it is safe to print. */
static void make_plain(struct bytes raw, struct buffer *text)
{
	scoped(buffer) line = { 0 };
	for (size_t i = 0; i < raw.len; i++) {
		uint8_t byte = raw.at[i];
		if (byte != '\r' && byte != '\n')
			buffer_add_uint(&line, 1, byte == '\t' ? ' ' : byte ? byte : '?');
		if (byte != '\n' && i + 1 < raw.len)
			continue;
		if (line.len)
			text_make_printable((char *)line.at);
		buffer_printf(text, "%s%s", buffer_text(&line), byte == '\n' ? "\n" : "");
		buffer_drop(&line, line.len);
	}
}

int get_logs(struct request *request, struct error *err)
{
	scoped(buffer) raw = { 0 }, text = { 0 };
	uint64_t lines = UINT64_MAX;
	if (request_query_number(request, "tail", UINT64_MAX, "a number of lines", &lines, err) <
		    0 ||
	    sandboxes_read_console(request->services->sandboxes, &request->caller,
				   request->params[0], &raw, err) < 0)
		return -1;
	make_plain(last_lines(buffer_bytes(&raw), lines), &text);
	return reply_json(request, 200,
			  json_pack("{ss so sb}", "sandbox_id", request->params[0], "text",
				    json_text(buffer_text(&text)), "full", raw.len >= CONSOLE_MAX));
}
