/* The route of the audit log. */
#include "control/egress/audit.h"

#include "api/native/paging.h"
#include "api/native/query.h"
#include "api/native/route.h"
#include "api/native/schemas.h"
#include "store/tables/egress/audit_detail.h"

// clang-format off
#define KIND CHOICE("dns", "tcp", "udp", "http", "secret", "lost")
#define DECISION CHOICE("allow", "deny")

static const struct schema record_schema = { TYPE_VIEW, "AuditRecord",
	"One decision of the gateway, or several that were alike.", FIELDS(
	{ "id", STRING, "The record's id." },
	{ "time", TIME, "The time of the first event that the record counts." },
	{ "last_time", TIME, "The time of the last event that the record counts." },
	{ "count", INTEGER, "How many events the record counts." },
	{ "sandbox_id", &sandbox_id_schema, "The sandbox's id." },
	{ "sandbox_name", STRING, "The sandbox's name, if it had one.", NULLABLE },
	{ "step", INTEGER, "The step of its history that the record counts towards.", NULLABLE },
	{ "key_id", STRING, "The API key that created the sandbox.", NULLABLE },
	{ "project", STRING, "The sandbox's project, if any.", NULLABLE },
	{ "user", STRING, "The sandbox's user, if any.", NULLABLE },
	{ "kind", KIND, "What was decided on. `lost` counts events that could not be recorded." },
	{ "decision", DECISION, "Whether the gateway allowed it." },
	{ "host", STRING, "The destination's name or address.", NULLABLE },
	{ "port", INTEGER, "The destination's port.", NULLABLE },
	{ "method", STRING, "The HTTP method, or the record type of a DNS lookup.", NULLABLE },
	{ "path", STRING, "The path of an HTTP request.", NULLABLE },
	{ "rule", STRING, "The rule of the policy that decided.", NULLABLE },
	{ "reason", STRING, "Why the gateway decided so.", NULLABLE },
	{ "secret_id", STRING, "The id of the secret that was concerned.", NULLABLE },
	{ "secret_name", STRING, "The name of that secret.", NULLABLE },
	{ "dropped",
	  ARRAY_OF(CHOICE("times", "path", "reason", "port", "method", "host", "rule", "secret")),
	  "The details that were not kept for these events. It is empty for a whole record." },
) };
// clang-format on

static json_t *dropped_view(const struct audit_record *record)
{
	json_t *names = json_array();
	for (enum audit_detail detail = 0; detail < DETAIL_COUNT; detail++)
		if (record->dropped & 1 << detail)
			json_array_append_new(names, json_string(audit_detail_names[detail]));
	return names;
}

// clang-format off
static json_t *record_view(const void *row)
{
	const struct audit_record *record = row;
	return json_pack("{ss so so sI ss so so so so so ss ss so so so so so so so so so}",
		"id", record->id,
		"time", json_time_or_null(record->created_at),
		"last_time", json_time_or_null(audit_last_time(record)),
		"count", (json_int_t)record->events,
		"sandbox_id", record->who.sandbox_id,
		"sandbox_name", json_text_or_null(record->who.name),
		"step", json_int_or_null(record->who.step),
		"key_id", json_text_or_null(record->who.key_id),
		"project", json_text_or_null(record->who.scope.project),
		"user", json_text_or_null(record->who.scope.user),
		"kind", record->kind,
		"decision", record->decision,
		"host", json_text_or_null(record->host),
		"port", json_int_or_null(record->port),
		"method", json_text_or_null(record->method),
		"path", json_text_or_null(record->path),
		"rule", json_text_or_null(record->rule),
		"reason", json_text_or_null(record->reason),
		"secret_id", json_text_or_null(record->secret_id),
		"secret_name", json_text_or_null(record->secret_name),
		"dropped", dropped_view(record));
}
// clang-format on

struct audit_query {
	struct audit_filter filter;
	const char *order, *after;
};

// clang-format off
static const struct schema query_schema = { TYPE_OBJECT, FIELDS(
	{ "after", STRING,
	  "Starts after the record with this id.", EMPTY_IS_ABSENT, INTO(audit_query, after) },
	{ "order", CHOICE("asc", "desc"),
	  "`desc` lists the newest first. By default the oldest come first.", EMPTY_IS_ABSENT,
	  INTO(audit_query, order) },
	{ "sandbox_id", STRING,
	  "Lists only records of the sandbox with this id.", EMPTY_IS_ABSENT,
	  INTO(audit_query, filter.sandbox_id) },
	{ "kind", KIND,
	  "Lists only records of this kind.", EMPTY_IS_ABSENT, INTO(audit_query, filter.kind) },
	{ "decision", DECISION,
	  "Lists only records with this decision.", EMPTY_IS_ABSENT,
	  INTO(audit_query, filter.decision) },
	{ "host", STRING,
	  "Lists only records about this host.", EMPTY_IS_ABSENT, INTO(audit_query, filter.host) },
	{ "secret", STRING,
	  "Lists only records about the secret with this name or id.", EMPTY_IS_ABSENT,
	  INTO(audit_query, filter.secret) },
	{ "sandbox", STRING,
	  "Like `sandbox_id`, but takes a name, or at least 5 characters of either end of an id. "
	  "The sandbox may have been deleted.", EMPTY_IS_ABSENT,
	  INTO(audit_query, filter.sandbox) },
	{ "step", RANGE(1, INT32_MAX),
	  "Lists only records that count towards this step of their sandbox's history.",
	  EMPTY_IS_ABSENT, INTO(audit_query, filter.step) },
	{ "since", TIME,
	  "Lists only records with an event at or after this time.", EMPTY_IS_ABSENT,
	  INTO(audit_query, filter.since) },
) };
// clang-format on

static int read_filter(struct request *request, struct audit_filter *filter, struct page *page,
		       struct error *err)
{
	struct audit_query query = { 0 };
	if (request_read_query(request, &query, err) < 0)
		return -1;
	if (query.after && !id_valid(query.after, "aud_"))
		return error_field(err, "after", "after must be the id of a record");
	if (query.after && !page->after[0])
		text_copy(page->after, query.after);
	*filter = query.filter;
	filter->newest_first = text_equal(query.order, "desc");
	return 0;
}

static int list_audit(struct request *request, struct error *err)
{
	scoped(pager) pager = { 0 };
	scoped(records) found = { 0 };
	struct audit_filter filter = { 0 };
	int64_t deadline;
	request_wait_deadline(request, &deadline);
	if (request_read_page(request, "audit", request->caller.org_id, &pager, err) < 0)
		return -1;
	bool is_first_page = !pager.page.after[0];
	if (read_filter(request, &filter, &pager.page, err) < 0)
		return -1;
	/* One who follows the log is woken by the next write, and need not bring it forward. */
	if (is_first_page && deadline <= now_ms())
		audit_catch_up(request->services->audit);
	if (audit_query(request->services->audit, &request->caller, &filter, &pager.page, deadline,
			&found, err) < 0)
		return -1;
	return reply_page_of_records(request, &pager, &found, record_view);
}

// clang-format off
static const struct route routes[] = {
	{ "GET", "/v1/audit", KEY, list_audit,
	  DOC("listAudit", "List audit records"),
	  .details = "With `Prefer: wait`, a request that finds no record waits for one.",
	  .query = &query_schema, HEADERS(PREFER_WAIT), REPLY_PAGE(&record_schema) },
};
// clang-format on

const struct route_table audit_routes = { "Secrets and the audit log", routes, COUNT(routes) };
