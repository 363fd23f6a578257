/* The gateway's side of its link to the daemon, which may go away and come back. */
#pragma once

#include "policy/verdict.h"
#include "wire/gateway_protocol.h"

int daemon_start(int listener, struct error *err); /* returns once there is a policy */

/* `request` gets its tag here. Without a daemon it fails with ERR_CAPACITY, after a while. When
 * the daemon says to retry later, the error's number is in how many seconds. */
int daemon_ask(enum gateway_message type, struct buffer *request, struct buffer *answer,
	       struct error *err);

/* For the audit log. Texts may be NULL. It never waits. */
struct report {
	enum report_kind kind;
	const struct destination *to;
	const char *method, *path;
	const struct verdict *verdict;
	const char *secret_name, *secret_id;
};
bool reports_flow(void); /* the daemon is there, and keeps up with them */
/* Before each flow, request or lookup, so that a guest cannot outrun its own record. */
void reports_await_room(void);
void report_allowed(const struct report *report);
/* Records a denial if the error is one, and otherwise an allowed attempt that came to nothing. */
void report_failure(const struct report *report, const struct error *why);
