/* The order in which audit records give up detail, so that more events can share one. No I/O. */
#pragma once

#include "store/tables/egress/audit.h"

/* The numbers are stored, as bits of a record's `dropped`. */
enum audit_detail {
	DETAIL_TIMES, /* of the events between the first and the last */
	DETAIL_PATH,
	DETAIL_REASON,
	DETAIL_PORT,
	DETAIL_METHOD,
	DETAIL_HOST,
	DETAIL_RULE,
	DETAIL_SECRET,
	DETAIL_COUNT,
};
extern const char *const audit_detail_names[DETAIL_COUNT];

/* What a guest can vary at will goes first. Every level keeps the kind, the decision and a standard
 * method, so the last has only so many different records. */
enum audit_level {
	LEVEL_WHOLE,
	LEVEL_ENDPOINT, /* no path or reason */
	LEVEL_HOST,     /* no port or unusual method either */
	LEVEL_RULE,     /* no host either: what is left comes from the policy */
	LEVEL_DECISION, /* no rule or secret either */
};

void audit_reduce(struct audit_record *record, enum audit_level level);

/* Records with equal keys may be merged. This replaces what `key` holds. */
void audit_key(const struct audit_record *record, struct buffer *key);
void audit_merge(struct audit_record *into, const struct audit_record *other);

bool audit_is_allowed(const struct audit_record *record);
int64_t audit_last_time(const struct audit_record *record);
