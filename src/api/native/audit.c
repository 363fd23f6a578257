/* The route of the audit log. */
#include "control/egress/audit.h"

#include "api/native/handlers.h"
#include "api/native/paging.h"
#include "http/url.h"
#include "store/tables/audit_detail.h"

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
	return json_pack("{ss so so sI ss so so so so ss ss so so so so so so so so so}",
		"id", record->id,
		"time", json_time_or_null(record->created_at),
		"last_time", json_time_or_null(audit_last_time(record)),
		"count", (json_int_t)record->events,
		"sandbox_id", record->who.sandbox_id,
		"sandbox_name", json_text_or_null(record->who.name),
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

/* The filter's texts are kept in `values`. */
static int read_filter(const char *query, struct audit_filter *filter, struct page *page,
		       struct strings *values, struct error *err)
{
	const char *order = NULL, *after = NULL, *since = NULL;
	const struct {
		const char *name, **value, *const *choices;
	} parameters[] = {
		{ "sandbox_id", &filter->sandbox_id },
		{ "sandbox", &filter->sandbox },
		{ "since", &since },
		{ "kind", &filter->kind, STRINGS("dns", "tcp", "udp", "http", "secret", "lost") },
		{ "decision", &filter->decision, STRINGS("allow", "deny") },
		{ "host", &filter->host },
		{ "secret", &filter->secret },
		{ "order", &order, STRINGS("asc", "desc") },
		{ "after", &after },
	};
	FOREACH(parameter, parameters) {
		scoped(buffer) value = { 0 };
		if (query_get(query, parameter->name, &value, err) < 0)
			return -1;
		if (!value.len)
			continue;
		if (parameter->choices && !text_among(buffer_text(&value), parameter->choices))
			return error_field(err, parameter->name, "there is no such %s",
					   parameter->name);
		strings_add(values, "%s", buffer_text(&value));
		*parameter->value = values->items[values->count - 1];
	}
	filter->newest_first = text_equal(order, "desc");
	if (since && !timestamp_parse(since, &filter->since))
		return error_field(err, "since",
				   "since must be an RFC 3339 time, such as 2026-01-31T12:00:00Z");
	if (after && !id_valid(after, "aud_"))
		return error_field(err, "after", "after must be the id of a record");
	if (after && !page->after[0])
		text_copy(page->after, after);
	return 0;
}

int list_audit(struct request *request, struct error *err)
{
	scoped(pager) pager = { 0 };
	scoped(strings) values = { 0 };
	scoped(records) found = { 0 };
	struct audit_filter filter = { 0 };
	int64_t deadline;
	request_wait_deadline(request, &deadline);
	if (request_read_page(request, "audit", request->caller.org_id, &pager, err) < 0)
		return -1;
	bool is_first_page = !pager.page.after[0];
	if (read_filter(request->query, &filter, &pager.page, &values, err) < 0)
		return -1;
	/* One who follows the log is woken by the next write, and need not bring it forward. */
	if (is_first_page && deadline <= now_ms())
		audit_catch_up(request->services->audit);
	if (audit_query(request->services->audit, &request->caller, &filter, &pager.page, deadline,
			&found, err) < 0)
		return -1;
	return reply_page_of_records(request, &pager, &found, record_view);
}
