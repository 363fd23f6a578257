/* Sends the daemon the events for the audit log. Reporting never waits. */
#pragma once

#include "policy/verdict.h"
#include "wire/gateway_protocol.h"

/* The texts may be NULL, and so may the verdict of a failure. */
struct report {
	enum report_kind kind;
	const struct destination *to;
	const char *method, *path;
	const struct verdict *verdict;
	const char *secret_name, *secret_id;
};

void report_allowed(const struct report *report);
/* Records a denial or, if the host could not be reached, an allowed attempt that failed. */
void report_failure(const struct report *report, const struct error *why);
