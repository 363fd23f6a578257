/* Writes the parts of an HTTP/1.1 message. */
#include <stdlib.h>

#include "http/h1.h"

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
