/* Routes for a sandbox's log, which is made of the records of its operations and its commands. */
#include <stdlib.h>

#include "api/e2b/handlers.h"
#include "base/alloc.h"
#include "http/url.h"

#define ENTRIES_MAX 1000
#define MESSAGE_MAX 1000
#define SESSIONS_PER_BATCH 100

enum level { DEBUG, INFO, WARN, ERROR };
static const char *const level_names[] = { "debug", "info", "warn", "error", NULL };

/* A request for a log, and the entries that it has matched. */
struct log_query {
	struct e2b_call *call;
	struct id sandbox_id;
	int64_t earliest, latest, limit;
	enum level least_level;
	bool is_backward;
	struct buffer search;

	struct entry {
		int64_t time;
		size_t number; /* keeps the entries of one millisecond in order */
		json_t *view;
	} *entries;
	size_t count, added;
};

static void drop_beyond(struct log_query *log, size_t kept)
{
	while (log->count > kept)
		json_decref(log->entries[--log->count].view);
}

static void log_query_clear(struct log_query *log)
{
	drop_beyond(log, 0);
	free(log->entries);
	buffer_clear(&log->search);
}

static int compare_entries(const void *first, const void *second, void *context)
{
	const struct log_query *log = context;
	const struct entry *a = log->is_backward ? second : first;
	const struct entry *b = log->is_backward ? first : second;
	if (a->time != b->time)
		return a->time < b->time ? -1 : 1;
	return a->number < b->number ? -1 : a->number > b->number;
}

static void sort_and_cut(struct log_query *log)
{
	qsort_r(log->entries, log->count, sizeof(*log->entries), compare_entries, log);
	drop_beyond(log, (size_t)log->limit);
}

static bool is_in_period(const struct log_query *log, int64_t time)
{
	return time >= log->earliest && time <= log->latest;
}

static void add_entry(struct log_query *log, int64_t time, enum level level, const char *logger,
		      char *message)
{
	message[utf8_whole_length((uint8_t *)message, strnlen(message, MESSAGE_MAX))] = 0;
	if (!is_in_period(log, time) || level < log->least_level ||
	    !strstr(message, buffer_text(&log->search)))
		return;
	if (log->count == 2 * (size_t)ENTRIES_MAX)
		sort_and_cut(log);
	json_t *view = json_pack("{ss ss so s{ss}}", "timestamp", timestamp_of(time).text, "level",
				 level_names[level], "message", json_text(message), "fields",
				 "logger", logger);
	log->entries[log->count++] = (struct entry){ time, log->added++, view };
}

static char *describe_operation(const struct operation *operation)
{
	const char *why = operation->error_message;
	if (operation->verb == VERB_MONITOR) /* records an event, such as a crash */
		return xstrdup(why);
	return xformat("%s %s%s%s", verb_names[operation->verb],
		       operation_state_names[operation->state], *why ? ": " : "", why);
}

static void add_operation(struct log_query *log, const struct operation *operation)
{
	if (!operation->completed_at)
		return;
	bool has_failed = operation->state != OPERATION_SUCCEEDED;
	auto_free char *message = describe_operation(operation);
	add_entry(log, operation->completed_at, has_failed ? ERROR : INFO, "sandbox", message);
}

static int add_operations(struct log_query *log, bool *has_any, struct error *err)
{
	for (int64_t place = 0;; fiber_share()) {
		scoped(records) batch = { 0 };
		if (operations_of_sandbox(log->call->services->operations, &log->call->caller,
					  log->sandbox_id.text, place, &batch, err) < 0)
			return -1;
		if (!batch.count)
			return 0;
		*has_any = true;
		const struct operation *operations = batch.items;
		for (size_t i = 0; i < batch.count; i++)
			add_operation(log, &operations[i]);
		place = operations[batch.count - 1].place + 1;
	}
}

/* A listed session lacks its command, so each is read again. */
static int add_session(struct log_query *log, const struct session *listed, struct error *err)
{
	if (!session_has_process(listed) || !is_in_period(log, listed->created_at))
		return 0;
	scoped(session) session = { 0 };
	const struct process_ref ref = { listed->sandbox_id, listed->id };
	if (sessions_get(log->call->services->sessions, &log->call->caller, ref, &session, err) < 0)
		return err->kind == ERR_NOT_FOUND ? 0 : -1;

	scoped(buffer) message = { 0 };
	buffer_add_text(&message, session.kind == SESSION_TERMINAL ? "terminal:" : "command:");
	for (size_t i = 0; i < json_array_size(session.argv) && message.len < MESSAGE_MAX; i++)
		buffer_printf(&message, " %s", json_string_value(json_array_get(session.argv, i)));
	add_entry(log, session.created_at, INFO, "process", (char *)message.at);
	if (session.failure)
		add_entry(log, session.created_at, ERROR, "process", session.failure);
	return 0;
}

static int add_sessions(struct log_query *log, struct error *err)
{
	for (struct page page = { .limit = SESSIONS_PER_BATCH };; fiber_share()) {
		scoped(records) batch = { 0 };
		if (sessions_list(log->call->services->sessions, &log->call->caller,
				  log->sandbox_id.text, "", &page, &batch, err) < 0)
			return -1;
		if (!batch.count)
			return 0;
		const struct session *sessions = batch.items;
		for (size_t i = 0; i < batch.count; i++)
			if (add_session(log, &sessions[i], err) < 0)
				return -1;
		text_copy(page.after, sessions[batch.count - 1].id);
	}
}

/* A sandbox's operations outlive it for a while, and its sessions do not. */
static int gather(struct log_query *log, struct error *err)
{
	const char *name = e2b_param(log->call, 0);
	log->limit = ENTRIES_MAX;
	if (e2b_query_number(log->call, "limit", &log->limit, err) < 0)
		return -1;
	log->limit = lesser(log->limit, ENTRIES_MAX);
	if (!e2b_parse_id(name, "sbx_", &log->sandbox_id))
		return e2b_refuse_sandbox(name, err);

	log->entries = xzalloc(2 * (size_t)ENTRIES_MAX * sizeof(*log->entries));
	bool has_operations = false;
	if (add_operations(log, &has_operations, err) < 0)
		return -1;
	if (add_sessions(log, err) < 0) {
		if (err->kind != ERR_NOT_FOUND)
			return -1;
		if (!has_operations)
			return e2b_refuse_sandbox(name, err);
	}
	sort_and_cut(log);
	return 0;
}

static json_t *entry_views(const struct log_query *log)
{
	json_t *views = json_array();
	for (size_t i = 0; i < log->count; i++)
		json_array_append(views, log->entries[i].view);
	return views;
}

/* E2B's CLI reads each line as JSON. */
static json_t *line_view(const json_t *entry)
{
	json_auto_t *line = json_copy(json_object_get(entry, "fields"));
	json_object_set(line, "level", json_object_get(entry, "level"));
	json_object_set(line, "message", json_object_get(entry, "message"));
	scoped(buffer) text = { 0 };
	json_write(line, &text);
	return json_pack("{sO ss}", "timestamp", json_object_get(entry, "timestamp"), "line",
			 buffer_text(&text));
}

int e2b_log_lines(struct e2b_call *call, struct error *err)
{
	scoped(log_query) log = { call, .latest = INT64_MAX };
	if (e2b_query_number(call, "start", &log.earliest, err) < 0 || gather(&log, err) < 0)
		return -1;
	json_t *lines = json_array();
	for (size_t i = 0; i < log.count; i++)
		json_array_append_new(lines, line_view(log.entries[i].view));
	return e2b_reply(call, 200,
			 json_pack("{so so}", "logs", lines, "logEntries", entry_views(&log)));
}

static int read_level(const char *name, enum level *level, struct error *err)
{
	for (*level = DEBUG; *name && !text_equal(name, level_names[*level]); (*level)++)
		if (*level == ERROR)
			return error_set(err, ERR_INVALID,
					 "level must be debug, info, warn or error");
	return 0;
}

static int read_filter(struct log_query *log, struct error *err)
{
	const char *query = log->call->query;
	scoped(buffer) direction = { 0 }, level = { 0 };
	if (query_get(query, "direction", &direction, err) < 0 ||
	    query_get(query, "level", &level, err) < 0 ||
	    query_get(query, "search", &log->search, err) < 0 ||
	    read_level(buffer_text(&level), &log->least_level, err) < 0)
		return -1;
	if (!text_among(buffer_text(&direction), STRINGS("", "forward", "backward")))
		return error_set(err, ERR_INVALID, "direction must be forward or backward");
	log->is_backward = text_equal(buffer_text(&direction), "backward");
	int64_t *cursor = log->is_backward ? &log->latest : &log->earliest;
	return e2b_query_number(log->call, "cursor", cursor, err);
}

int e2b_log_entries(struct e2b_call *call, struct error *err)
{
	scoped(log_query) log = { call, .latest = INT64_MAX };
	if (read_filter(&log, err) < 0 || gather(&log, err) < 0)
		return -1;
	return e2b_reply(call, 200, json_pack("{so}", "logs", entry_views(&log)));
}
