/* The audit log: counts events in memory, and writes them out a few times a second. */
#pragma once

#include "control/control.h"
#include "store/audit_shares.h"

struct audit_log;

struct audit_log *audit_log_open(struct control *control, struct error *err);
void audit_log_flush(struct audit_log *log);
void audit_log_hear(struct audit_log *log); /* that more has been written */
bool audit_log_is_failing(const struct audit_log *log);

/* It never waits. */
void audit_log_add(struct audit_log *log, const struct audit_subject *who,
		   const struct egress_event *event);

/* Waits until what has happened so far can be found. */
void audit_catch_up(struct control *control);

/* If nothing matches, it waits until the deadline for something that does. */
int audit_query(struct control *control, const struct caller *caller,
		const struct audit_filter *filter, const struct page *page, int64_t deadline,
		struct records *records, struct error *err);
