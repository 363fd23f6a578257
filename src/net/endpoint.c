#include "net/endpoint.h"

#include <arpa/inet.h>

#include "base/text.h"

static int malformed(const char *text, struct error *err)
{
	return error_set(err, ERR_INVALID, "'%s' is not HOST:PORT", text);
}

int endpoint_parse(const char *text, const char *default_port, struct endpoint *endpoint,
		   struct error *err)
{
	bool is_bracketed = text[0] == '[';
	const char *host = is_bracketed ? text + 1 : text;
	size_t length = strcspn(host, is_bracketed ? "]" : ":");
	if (!text_print(endpoint->host, "%.*s", (int)length, host) ||
	    !text_made_of(endpoint->host, LETTERS DIGITS ".-_:", 1, SIZE_MAX))
		return malformed(text, err);

	const char *rest = text_after(host + length, is_bracketed ? "]" : "");
	if (!rest)
		return malformed(text, err);
	const char *port = *rest ? text_after(rest, ":") : default_port;
	uint64_t number;
	if (!text_to_u64(port, &number) || number > UINT16_MAX)
		return malformed(text, err);
	text_print(endpoint->port, "%u", (unsigned)number);
	return 0;
}

bool endpoint_is_loopback(const struct endpoint *endpoint)
{
	struct in_addr v4;
	struct in6_addr v6;
	if (inet_pton(AF_INET, endpoint->host, &v4) == 1)
		return ntohl(v4.s_addr) >> 24 == IN_LOOPBACKNET;
	if (inet_pton(AF_INET6, endpoint->host, &v6) == 1)
		return IN6_IS_ADDR_LOOPBACK(&v6);
	return text_equal(endpoint->host, "localhost");
}
