/* Routes that describe sandboxes. */
#include "api/e2b/handlers.h"
#include "api/e2b/names.h"
#include "api/e2b/network.h"
#include "api/e2b/paging.h"
#include "api/e2b/views.h"
#include "base/alloc.h"
#include "control/sandboxes/idle/expiry.h"
#include "control/sandboxes/sandboxes.h"
#include "control/sessions/ports.h"
#include "control/sessions/sandbox_tokens.h"
#include "http/url.h"

static json_t *identity_view(const struct sandbox *sandbox)
{
	struct path template = e2b_template_id(sandbox);
	// clang-format off
	return json_pack("{ss ss ss ss ss sI sI}",
		"sandboxID", id_digits(sandbox->id).text,
		"templateID", template.text,
		"alias", template.text,
		"clientID", "airlock",
		"envdVersion", ENVD_VERSION,
		"cpuCount", (json_int_t)sandbox->resolved.vcpu,
		"memoryMB", (json_int_t)sandbox->resolved.memory_mib);
	// clang-format on
}

/* E2B gives a traffic token only for private ports. Here the interpreter's contexts need it too. */
static int add_access(struct e2b_call *call, const struct sandbox *sandbox, json_t *view,
		      struct error *err)
{
	struct sandbox_token access = sandbox_token_of(call->services->sandbox_tokens,
						       TOKEN_FOR_EVERYTHING, sandbox->id,
						       call->caller.key_id),
			     traffic = sandbox_token_of(call->services->sandbox_tokens,
							TOKEN_FOR_PORTS, sandbox->id,
							call->caller.key_id);
	struct path domain;
	json_object_update_new(view, json_pack("{ss ss ss}", "domain", e2b_domain(call, &domain),
					       "envdAccessToken", access.text, "trafficAccessToken",
					       traffic.text));
	return sandbox_tokens_issue(call->services->sandbox_tokens, &call->caller, sandbox->id,
				    err);
}

json_t *e2b_connection_view(struct e2b_call *call, const char *sandbox_id, struct error *err)
{
	scoped(sandbox) sandbox = { 0 };
	if (sandboxes_get(call->services->sandboxes, &call->caller, sandbox_id, &sandbox, err) < 0)
		return NULL;
	json_auto_t *view = identity_view(&sandbox);
	if (add_access(call, &sandbox, view, err) < 0)
		return NULL;
	return json_incref(view);
}

json_t *e2b_metadata_view(const json_t *metadata)
{
	json_t *view = json_object(), *value;
	const char *name;
	json_object_foreach((json_t *)metadata, name, value) {
		auto_free char *text =
			json_is_string(value) ? NULL : json_dumps(value, JSON_ENCODE_ANY);
		json_object_set_new(view, name, text ? json_string(text) : json_incref(value));
	}
	return view;
}

static json_t *listed_view(const struct sandbox *sandbox, const struct expiry *expiry)
{
	int64_t due = expiry_deadline(expiry, sandbox);
	bool expires = text_equal(e2b_state(sandbox), "paused") && due != NEVER;
	json_t *view = identity_view(sandbox);
	// clang-format off
	json_object_update_new(view, json_pack("{so so sI ss so so so so}",
		"startedAt", json_time_or_null(sandbox->created_at),
		"endAt", json_time_or_null(lesser(expiry->ends_at, sandbox->created_at + 2 * EXPIRY_TERM_MAX)),
		"diskSizeMB", (json_int_t)sandbox->resolved.disk_mib,
		"state", e2b_state(sandbox),
		"metadata", e2b_metadata_view(sandbox->metadata),
		"pausedRetentionSeconds", json_int_or_null(expiry->terms.retention_ms / 1000),
		"expiresAt", json_time_or_null(expires ? due : 0),
		"volumeMounts", e2b_mounts_view(sandbox)));
	// clang-format on
	return view;
}

static const char *pause_mode(const struct sandbox *sandbox)
{
	if (!text_equal(e2b_state(sandbox), "paused"))
		return NULL;
	return sandbox->state == SANDBOX_STOPPED ? "filesystem" : "full";
}

static int add_network(struct e2b_call *call, const struct sandbox *sandbox, json_t *view,
		       struct error *err)
{
	scoped(port_defaults) ports = { 0 };
	if (ports_get_defaults(call->services->sessions, sandbox, &ports, err) < 0)
		return -1;
	json_auto_t *enforced = e2b_egress_view(call, sandbox);
	json_t *network = json_pack("{sb}", "allowPublicTraffic", ports.is_public != 0);
	json_object_update(network, ports.proxy_options);
	json_object_update(network, json_object_get(enforced, "egress"));
	json_object_set_new(view, "network", network);
	json_object_set(view, "allowInternetAccess", json_object_get(enforced, "internet"));
	return 0;
}

int e2b_get(struct e2b_call *call, struct error *err)
{
	scoped(sandbox) sandbox = { 0 };
	struct expiry expiry;
	struct idle_policy idle;
	if (e2b_find_sandbox(call, e2b_param(call, 0), &sandbox, err) < 0 ||
	    idle_policy_parse(sandbox.idle_policy, &idle, err) < 0 ||
	    expiry_get(call->services->sandboxes, &sandbox, &expiry, err) < 0)
		return -1;

	json_auto_t *view = listed_view(&sandbox, &expiry);
	if (add_network(call, &sandbox, view, err) < 0)
		return -1;
	const char *on_timeout = expiry.terms.ending == VERB_DELETE ? "kill" : "pause";
	json_object_update_new(view, json_pack("{s{ss sb} ss*}", "lifecycle", "onTimeout",
					       on_timeout, "autoResume", idle.wakes_on_access,
					       "pauseMode", pause_mode(&sandbox)));
	if (add_access(call, &sandbox, view, err) < 0)
		return -1;
	return e2b_reply(call, 200, json_incref(view));
}

struct filter {
	struct e2b_call *call;
	struct buffer states, template;
	json_t *metadata;
	int64_t started_after;
};

static void filter_clear(struct filter *filter)
{
	buffer_clear(&filter->states);
	buffer_clear(&filter->template);
	json_decref(filter->metadata);
}

/* The SDKs encode each side, and then encode the pairs as a form. */
static bool decode_twice(char *text, struct buffer *out)
{
	scoped(buffer) once = { 0 };
	for (char *plus = text; (plus = strchr(plus, '+'));)
		*plus = ' ';
	return url_decode(bytes_of_text(text), &once) && url_decode(buffer_bytes(&once), out);
}

static int read_metadata_filter(char *pairs, json_t *wanted, struct error *err)
{
	for (char *value; (value = strsep(&pairs, "&"));) {
		scoped(buffer) its_name = { 0 }, its_value = { 0 };
		char *name = strsep(&value, "=");
		if (!value || !decode_twice(name, &its_name) || !decode_twice(value, &its_value) ||
		    json_object_set_new(wanted, buffer_text(&its_name),
					json_string(buffer_text(&its_value))) < 0)
			return error_set(
				err, ERR_INVALID,
				"metadata must be NAME=VALUE pairs, encoded and joined by &");
	}
	return 0;
}

static int read_filter(const char *query, struct filter *filter, enum list_order *list_order,
		       struct error *err)
{
	scoped(buffer) metadata = { 0 }, order = { 0 }, started = { 0 };
	if (query_get(query, "state", &filter->states, err) < 0 ||
	    query_get(query, "template", &filter->template, err) < 0 ||
	    query_get(query, "metadata", &metadata, err) < 0 ||
	    query_get(query, "order", &order, err) < 0 ||
	    query_get(query, "startedAfter", &started, err) < 0)
		return -1;
	*list_order = text_equal(buffer_text(&order), "asc") ? OLDEST_FIRST : NEWEST_FIRST;
	if (!text_among(buffer_text(&order), STRINGS("", "asc", "desc")))
		return error_set(err, ERR_INVALID, "order must be asc or desc");
	if (!text_among(buffer_text(&filter->states),
			STRINGS("", "running", "paused", "running,paused", "paused,running")))
		return error_set(err, ERR_INVALID, "state may list running and paused");
	if (started.len && !timestamp_parse(buffer_text(&started), &filter->started_after))
		return error_set(err, ERR_INVALID, "startedAfter must be an RFC 3339 time");
	if (metadata.len)
		return read_metadata_filter((char *)metadata.at, filter->metadata, err);
	return 0;
}

static bool filter_matches(const struct filter *filter, const struct sandbox *sandbox)
{
	json_auto_t *metadata = e2b_metadata_view(sandbox->metadata);
	const char *name, *state = e2b_state(sandbox);
	json_t *value;
	json_object_foreach(filter->metadata, name, value)
		if (!json_equal(json_object_get(metadata, name), value))
			return false;
	return state && (!filter->states.len || strstr(buffer_text(&filter->states), state)) &&
	       sandbox->created_at >= filter->started_after &&
	       (!filter->template.len ||
		text_among(buffer_text(&filter->template),
			   STRINGS(e2b_template_id(sandbox).text, sandbox->template)));
}

static int fetch(void *context, const struct page *page, struct records *batch, struct error *err)
{
	const struct filter *filter = context;
	struct e2b_call *call = filter->call;
	return sandboxes_list(call->services->sandboxes, &call->caller, page, batch, err);
}

static int show(void *context, const void *record, json_t **view, struct error *err)
{
	const struct filter *filter = context;
	const struct sandbox *sandbox = record;
	struct expiry expiry;
	if (!filter_matches(filter, sandbox))
		return 0;
	if (expiry_get(filter->call->services->sandboxes, sandbox, &expiry, err) < 0)
		return -1;
	*view = listed_view(sandbox, &expiry);
	return 0;
}

static const char *place_of(const void *sandbox)
{
	return sandbox_place(sandbox);
}

int e2b_list(struct e2b_call *call, struct error *err)
{
	scoped(filter) filter = { call, .metadata = json_object() };
	enum list_order order;
	if (read_filter(call->query, &filter, &order, err) < 0)
		return -1;
	return e2b_reply_page(call, "sbx_", order,
			      &(struct listing){ fetch, show, &filter, place_of }, err);
}

int e2b_list_running(struct e2b_call *call, struct error *err)
{
	scoped(filter) filter = { call, .metadata = json_object() };
	enum list_order order;
	if (read_filter(call->query, &filter, &order, err) < 0)
		return -1;
	buffer_add_text(&filter.states, "running");
	return e2b_reply_whole(call, &(struct listing){ fetch, show, &filter, place_of }, err);
}

static json_t *sample_view(const struct sandbox *sandbox, const struct usage_sample *sample)
{
	// clang-format off
	return json_pack("{ss sI sI sf sI sI sI sI sI}",
		"timestamp", timestamp_of((int64_t)sample->time_ms).text,
		"timestampUnix", (json_int_t)(sample->time_ms / 1000),
		"cpuCount", (json_int_t)sandbox->resolved.vcpu,
		"cpuUsedPct", (double)sample->processor_share / 100,
		"memUsed", (json_int_t)(sample->memory_used & INT64_MAX),
		"memTotal", (json_int_t)(sample->memory & INT64_MAX),
		"memCache", (json_int_t)(sample->memory_cached & INT64_MAX),
		"diskUsed", (json_int_t)(sample->disk_used & INT64_MAX),
		"diskTotal", (json_int_t)(sample->disk & INT64_MAX));
	// clang-format on
}

/* A paused sandbox has its samples with it. */
int e2b_metrics(struct e2b_call *call, struct error *err)
{
	scoped(sandbox) sandbox = { 0 };
	auto_free struct usage_history *history = xzalloc(sizeof(*history));
	int64_t start = 0, end = INT64_MAX;
	if (e2b_query_number(call, "start", &start, err) < 0 ||
	    e2b_query_number(call, "end", &end, err) < 0 ||
	    e2b_find_sandbox(call, e2b_param(call, 0), &sandbox, err) < 0)
		return -1;
	if (sandbox.state == SANDBOX_RUNNING &&
	    sandboxes_recall_usage(call->services->sandboxes, &call->caller, sandbox.id, history,
				   err) < 0)
		return -1;
	json_t *views = json_array();
	for (const struct usage_sample *sample = history->samples;
	     sample < history->samples + history->count; sample++)
		if ((int64_t)sample->time_ms / 1000 >= greater(start, sandbox.created_at / 1000) &&
		    (int64_t)sample->time_ms / 1000 <= end)
			json_array_append_new(views, sample_view(&sandbox, sample));
	return e2b_reply(call, 200, views);
}
