/* Routes for what a sandbox uses of its host: once, or as a stream. */
#include <inttypes.h>

#include "api/native/event_stream.h"
#include "api/native/route.h"
#include "api/native/schemas.h"
#include "control/sandboxes/sandboxes.h"

#define METRICS_EVERY SECONDS(1)

// clang-format off
static const struct schema stats_schema = { TYPE_VIEW, "Stats", "What a sandbox uses of its host.",
	FIELDS(
	{ "sandbox_id", &sandbox_id_schema, "The sandbox's id." },
	{ "cpu_max", STRING,
	  "Its CPU limit as in cgroup v2: a number of microseconds, and the period that they are "
	  "of." },
	{ "net_gateway_reachable", BOOLEAN, "Whether its gateway answers." },
	{ "memory_max", INTEGER, "The limit on its memory on the host, in bytes." },
	{ "memory_current", INTEGER, "The memory that it uses on the host, in bytes." },
	{ "pids_max", INTEGER, "The limit on its VMM's threads on the host." },
	{ "pids_current", INTEGER, "The number of its VMM's threads on the host." },
	{ "cpu_usage_usec", INTEGER, "The CPU time that it has used, in microseconds." },
	{ "network_tx_bytes", INTEGER, "The bytes that it has sent." },
	{ "network_rx_bytes", INTEGER, "The bytes that it has received." },
	{ "tcp_active_connections", INTEGER, "The number of its open outbound TCP connections." },
	{ "tcp_total_connections", INTEGER,
	  "The number of outbound TCP connections that it has made." },
	{ "tcp_denied_connections", INTEGER, "The number of TCP connections that were denied." },
	{ "udp_active_mappings", INTEGER, "The number of its open UDP flows." },
	{ "bytes_forwarded", INTEGER, "The bytes that the gateway has passed on for it." },
) };

static json_t *usage_view(const char *sandbox_id, const struct node_usage *usage)
{
	return json_pack("{ss so sb sI sI sI sI sI sI sI sI sI sI sI sI}",
		"sandbox_id", sandbox_id,
		"cpu_max", json_sprintf("%" PRIu64 " 100000", usage->cpu_percent_max * 1000),
		"net_gateway_reachable", usage->gateway_answers,
		"memory_max", (json_int_t)usage->memory_max,
		"memory_current", (json_int_t)usage->memory,
		"pids_max", (json_int_t)usage->tasks_max,
		"pids_current", (json_int_t)usage->tasks,
		"cpu_usage_usec", (json_int_t)usage->cpu_usec,
		"network_tx_bytes", (json_int_t)usage->sent_bytes,
		"network_rx_bytes", (json_int_t)usage->received_bytes,
		"tcp_active_connections", (json_int_t)usage->flows.tcp_open,
		"tcp_total_connections", (json_int_t)usage->flows.tcp_total,
		"tcp_denied_connections", (json_int_t)usage->flows.tcp_denied,
		"udp_active_mappings", (json_int_t)usage->flows.udp_open,
		"bytes_forwarded", (json_int_t)usage->flows.bytes_forwarded);
}
// clang-format on

static int get_stats(struct request *request, struct error *err)
{
	struct node_usage usage;
	if (sandboxes_measure(request->services->sandboxes, &request->caller, request->params[0],
			      &usage, err) < 0)
		return -1;
	return reply_json(request, 200, usage_view(request->params[0], &usage));
}

static int stream_metrics(struct request *request, struct error *err)
{
	scoped(event_stream) stream = { request };
	struct node_usage usage;
	if (sandboxes_measure(request->services->sandboxes, &request->caller, request->params[0],
			      &usage, err) < 0 ||
	    event_stream_begin(&stream, err) < 0)
		return -1;
	for (bool is_fresh = true;;) {
		if (is_fresh)
			event_stream_put(&stream, "metrics", stream.after + 1,
					 usage_view(request->params[0], &usage));
		if (!event_stream_flush(&stream) || !fiber_sleep(METRICS_EVERY))
			return 0;
		is_fresh = sandboxes_measure(request->services->sandboxes, &request->caller,
					     request->params[0], &usage, err) == 0;
		if (!is_fresh && (err->kind != ERR_UNAVAILABLE ||
				  sandboxes_are_readable(request->services->sandboxes)))
			return 0;
	}
}

// clang-format off
static const struct route routes[] = {
	{ "GET", SANDBOX "/stats", KEY, get_stats, .served_at = AT_SANDBOX,
	  DOC("getStats", "Get what a sandbox uses of its host"),
	  REPLY(200, "The statistics.", &stats_schema) },
	{ "GET", SANDBOX "/metrics-stream", KEY, stream_metrics, .served_at = AT_SANDBOX,
	  DOC("streamMetrics", "Follow a sandbox's statistics"), HEADERS(LAST_EVENT_ID),
	  REPLY(200, "An event named `metrics` every second.", EVENTS(&stats_schema)) },
};
// clang-format on

const struct route_table usage_routes = { "Sandboxes", routes, COUNT(routes) };
