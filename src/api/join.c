#include "api/join.h"

#include <openssl/crypto.h>

#include "api/common.h"
#include "base/log.h"
#include "cluster/joining.h"

static void serve(struct http_call *call, void *context)
{
	const struct join_offer *offer = context;
	if (inbox_serve(offer->inbox, call))
		return;
	const struct h1_head *head = http_call_head(call);
	const char *shown = api_bearer(head, "Authorization");
	http_call_record(call)->route = text_equal(head->target, JOIN_ROUTE) ? JOIN_ROUTE : NULL;
	if (!text_equal(head->method, "POST") || !text_equal(head->target, JOIN_ROUTE)) {
		http_reply(call, 404, NULL, bytes_of("", 0));
	} else if (!shown ||
		   CRYPTO_memcmp(digest_of(bytes_of_text(shown)).hex,
				 digest_of(bytes_of_text(offer->token)).hex, DIGEST_SIZE) != 0) {
		http_reply(call, 401, NULL, bytes_of("", 0));
	} else {
		log_info("a node has shown the join token");
		http_reply(call, 200, "application/octet-stream",
			   bytes_of(offer->key->bytes, sizeof(offer->key->bytes)));
	}
}

static void refuse(struct http_call *call, const struct error *why, void *context)
{
	http_reply(call, error_status(why), NULL, bytes_of("", 0));
}

const struct http_handlers join_api = { serve, refuse };
