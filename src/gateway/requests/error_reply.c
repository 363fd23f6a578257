#include "gateway/requests/error_reply.h"

#include <string.h>

#include "base/alloc.h"

static int status_for(const struct error *why)
{
	static const int statuses[ERR_KIND_COUNT] = {
		[ERR_INVALID] = 400,   [ERR_FORBIDDEN] = 403, [ERR_RATE_LIMITED] = 429,
		[ERR_TOO_LARGE] = 431, [ERR_CAPACITY] = 503,  [ERR_TIMEOUT] = 504,
	};
	return statuses[why->kind] ? statuses[why->kind] : 502;
}

void error_reply_send(struct channel *guest, bool with_body, const struct error *why)
{
	auto_free char *text = xformat("airlock: %s\n", why->text);
	auto_free char *length = xformat("%zu", strlen(text));
	auto_free char *seconds = xformat("%u", greater(why->retry_after_s, 1U));
	scoped(envelope) reply = { .head.status = status_for(why), .has_body = with_body };
	struct error ignored;
	envelope_add(&reply, "Content-Type", "text/plain", &ignored);
	envelope_add(&reply, "Content-Length", length, &ignored);
	envelope_add(&reply, "X-Airlock-Error", why->text, &ignored);
	if (why->kind == ERR_RATE_LIMITED || why->kind == ERR_CAPACITY)
		envelope_add(&reply, "Retry-After", seconds, &ignored);

	if (guest->ops->write_head(guest, &reply, &ignored) < 0)
		return;
	if (with_body && guest->ops->write_body(guest, bytes_of_text(text), &ignored) < 0)
		return;
	guest->ops->write_end(guest, NULL, &ignored);
}
