#include "api/native/admin/monitoring.h"

#include <openssl/crypto.h>

#include "api/access_log.h"
#include "api/native/route.h"

#define METRICS_TYPE "text/plain; version=0.0.4; charset=utf-8"

bool opens_metrics(const struct request *request)
{
	const struct digest *wanted = request->services->metrics_token;
	return wanted->hex[0] && CRYPTO_memcmp(digest_of(bytes_of_text(request->bearer)).hex,
					       wanted->hex, sizeof(wanted->hex)) == 0;
}

static int get_metrics(struct request *request, struct error *err)
{
	scoped(buffer) text = { 0 };
	request->services->write_metrics(request->services->metrics_context, &text);
	access_log_write_metrics(&text);
	http_add_field(request->call, "Cache-Control", "no-store");
	http_reply(request->call, 200, METRICS_TYPE, buffer_bytes(&text));
	return 0;
}

// clang-format off
static const struct route routes[] = {
	{ "GET", "/metrics", METRICS_KEY, get_metrics,
	  DOC("getMetrics", "Get this server's metrics"),
	  .details = "The token of `--metrics-token` opens this route too.",
	  REPLY(200, "The metrics, in Prometheus's text format.", .media_type = METRICS_TYPE,
	    .media = STRING) },
};
// clang-format on

const struct route_table monitoring_routes = { "The server", routes, COUNT(routes) };
