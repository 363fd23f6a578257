#include "store/tables/egress/audit_detail.h"

const char *const audit_detail_names[DETAIL_COUNT] = {
	[DETAIL_TIMES] = "times", [DETAIL_PATH] = "path",     [DETAIL_REASON] = "reason",
	[DETAIL_PORT] = "port",   [DETAIL_METHOD] = "method", [DETAIL_HOST] = "host",
	[DETAIL_RULE] = "rule",   [DETAIL_SECRET] = "secret",
};

/* A lookup's method is its record type. */
static bool is_standard(const char *method)
{
	return text_among(method, STRINGS("GET", "HEAD", "POST", "PUT", "PATCH", "DELETE",
					  "OPTIONS", "CONNECT", "TRACE", "A", "AAAA"));
}

static void drop_text(struct audit_record *record, char *text, enum audit_detail detail)
{
	if (*text)
		record->dropped |= 1 << detail;
	*text = 0;
}

void audit_reduce(struct audit_record *record, enum audit_level level)
{
	if (level >= LEVEL_ENDPOINT) {
		record->who.step = 0; /* a summary spans steps */
		drop_text(record, record->path, DETAIL_PATH);
		drop_text(record, record->reason, DETAIL_REASON);
	}
	if (level >= LEVEL_HOST && record->port) {
		record->dropped |= 1 << DETAIL_PORT;
		record->port = 0;
	}
	if (level >= LEVEL_HOST && !is_standard(record->method))
		drop_text(record, record->method, DETAIL_METHOD);
	if (level >= LEVEL_RULE)
		drop_text(record, record->host, DETAIL_HOST);
	if (level >= LEVEL_DECISION) {
		drop_text(record, record->rule, DETAIL_RULE);
		drop_text(record, record->secret_id, DETAIL_SECRET);
		drop_text(record, record->secret_name, DETAIL_SECRET);
	}
}

void audit_key(const struct audit_record *record, struct buffer *key)
{
	const char *const parts[] = {
		record->who.sandbox_id, record->kind,        record->decision, record->host,
		record->method,         record->path,        record->rule,     record->reason,
		record->secret_id,      record->secret_name,
	};
	buffer_drop(key, key->len);
	buffer_add_uint(key, 2, (uint64_t)record->port);
	FOREACH(part, parts)
		buffer_add(key, bytes_of(*part, strlen(*part) + 1));
	if (record->who.step)
		buffer_add_uint(key, 8, (uint64_t)record->who.step);
}

void audit_merge(struct audit_record *into, const struct audit_record *other)
{
	into->last_at = greater(audit_last_time(into), audit_last_time(other));
	into->created_at = lesser(into->created_at, other->created_at);
	into->events += other->events;
	into->dropped |= other->dropped;
}

bool audit_is_allowed(const struct audit_record *record)
{
	return text_equal(record->decision, "allow");
}

int64_t audit_last_time(const struct audit_record *record)
{
	return greater(record->created_at, record->last_at);
}
