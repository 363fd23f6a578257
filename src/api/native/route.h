/* One row of a route table. The dispatcher, the handler's validation and the OpenAPI document all
 * read the same row. A resource's table stands beside its handlers, and routes.c lists the tables.
 */
#pragma once

#include "api/native/request.h"
#include "schema/tables.h"

enum access {
	ANYONE,
	KEY,
	ADMIN_KEY,
	METRICS_KEY, /* an admin's, or the token for metrics */
	STREAM_TOKEN,
	LATER_TOKEN, /* a stream token, which may also come in a WebSocket's first message */
};

/* Where a cluster serves a route. Any API server serves what needs only the database. */
enum served_at { ANYWHERE, AT_SANDBOX, AT_SESSION, AT_BUILDER, AT_BUILD, AT_VOLUME, AT_NEW_VOLUME };

/* What is sent in one direction: JSON, a body of another media type, or either. */
struct content {
	const struct schema *json;
	const char *media_type;
	const struct schema *media; /* of that body or of its events, if that can be said */
};

struct reply {
	int status; /* 0 for any */
	const char *about;
	struct content content;
};

// NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): in the order that rows are written
struct route {
	const char *method; /* "*" is any, and marks a request that is passed on to a guest */
	/* See api/router.h. Idempotency records hash this text, so it must never change. */
	const char *pattern;
	enum access access;
	int (*handle)(struct request *request, struct error *err);
	long argument; /* for a handler that serves several routes */
	enum served_at served_at;

	const char *id; /* OpenAPI's operationId */
	const char *summary, *details;

	bool is_paged; /* it takes `limit` and `cursor`, besides the fields of `query` */
	const struct schema *query, *headers;
	struct content body;
	bool body_is_optional;
	const struct schema *client_messages; /* of a WebSocket */
	struct reply replies[2];
};

struct route_table {
	const char *section; /* of the API reference */
	const struct route *routes;
	size_t count;
};

extern const struct route_table *const route_tables[]; /* they end with NULL */

extern const struct route_table admin_routes, approval_routes, attach_routes, audit_routes,
	build_routes, command_routes, console_log_routes, file_routes, file_write_routes,
	monitoring_routes, node_routes, operation_event_routes, operation_routes, policy_routes,
	pool_routes, port_routes, quota_routes, sandbox_list_routes, sandbox_routes, secret_routes,
	session_event_routes, session_routes, snapshot_routes, storage_routes, system_routes,
	template_routes, tracking_routes, transfer_routes, usage_routes, mount_routes,
	history_routes, recording_routes, event_routes, webhook_routes, volume_routes,
	volume_file_routes, volume_transfer_routes;

#define FOREACH_ROUTE(route, table)                       \
	for (const struct route *route = (table)->routes; \
	     route < (table)->routes + (table)->count; route++)

/* The beginnings of patterns that several tables share. */
#define SANDBOX "/v1/sandboxes/{sbx_}"
#define FILES SANDBOX "/files"
#define VOLUME "/v1/volumes/{}"
#define VOLUME_FILES VOLUME "/files"
#define SESSION "/v1/sessions/{_}"
#define TEMPLATE "/v1/templates/{}"
#define ADMIN "/admin/api"

/* Parts of a row. */
#define DOC(operation_id, sentence) .id = (operation_id), .summary = (sentence)
#define HEADERS(...) .headers = OBJECT(__VA_ARGS__, )
#define BODY(schema) .body.json = (schema)
#define OPTIONAL_BODY(schema) .body.json = (schema), .body_is_optional = true
#define REPLY(status, about, ...) .replies[0] = { status, about, { __VA_ARGS__ } }
#define EVENTS(schema) .media_type = "text/event-stream", .media = (schema)

// clang-format off
#define PAGE_FIELDS(item)                                      \
	{ "data", ARRAY_OF(item), "The items on this page." }, \
	{ "next_cursor", STRING, "The `cursor` for the next page, or null on the last.", NULLABLE },
#define PAGE_OF(item) VIEW(PAGE_FIELDS(item))
#define REPLY_PAGE(item) .is_paged = true, REPLY(200, "A page of the list.", PAGE_OF(item))

/* Rows for HEADERS. */
#define IDEMPOTENCY_KEY { "Idempotency-Key", LENGTH(1, 1024), \
	"Makes a retry safe: for 24 hours, the same request gets the first one's ids." }
#define PREFER_WAIT { "Prefer", STRING, \
	"`wait=N` holds the reply for up to N seconds (300 at most), until there is a result." }
#define LAST_EVENT_ID { "Last-Event-ID", STRING, "Continues after the event with this id." }
// clang-format on
