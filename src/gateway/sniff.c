#include "gateway/sniff.h"

#include <ctype.h>

#include "base/text.h"
#include "gateway/client_hello.h"
#include "http/h2.h"

#define TLS_MAJOR_VERSION 3
#define LINE_SNIFFED_MAX KIB(8)

/* Returns whether any byte was skipped. */
static bool skip_while(struct bytes *in, int (*belongs)(int))
{
	size_t n = 0;
	while (n < in->len && belongs(in->at[n]))
		n++;
	bytes_split(in, n, NULL);
	return n > 0;
}

static int is_method_byte(int byte)
{
	return byte && strchr(TOKEN_BYTES, byte);
}

static bool starts_with(struct bytes text, const char *start)
{
	struct bytes wanted = bytes_of_text(start);
	text.len = lesser(text.len, wanted.len);
	return bytes_equal(text, wanted);
}

static bool has_http_version(struct bytes line)
{
	size_t length = strlen("HTTP/");
	for (size_t i = 0; i + length <= line.len; i++)
		if (strncasecmp((const char *)line.at + i, "HTTP/", length) == 0)
			return true;
	return false;
}

static enum protocol sniff_request_line(struct bytes start)
{
	struct bytes rest = start;
	skip_while(&rest, isspace);
	bool has_method = skip_while(&rest, is_method_byte);
	if (rest.len && (!has_method || !isblank(rest.at[0])))
		return PROTOCOL_OTHER;

	struct bytes line;
	if (bytes_split_at(&rest, "\n", &line))
		return has_http_version(line) ? PROTOCOL_HTTP1 : PROTOCOL_OTHER;
	bool has_path = rest.len > 1 && rest.at[1] == '/';
	if (has_path || start.len > LINE_SNIFFED_MAX)
		return PROTOCOL_HTTP1;
	return PROTOCOL_UNDECIDED;
}

enum protocol sniff_protocol(struct bytes start)
{
	if (start.len && start.at[0] == TLS_RECORD_HANDSHAKE) {
		if (start.len > 1 && start.at[1] != TLS_MAJOR_VERSION)
			return PROTOCOL_OTHER;
		return PROTOCOL_TLS;
	}
	if (starts_with(start, H2_PREFACE))
		return PROTOCOL_HTTP2;
	return sniff_request_line(start);
}
