/* A line in the log, and counts, for every request. Neither holds a request's path, query or
 * fields, any of which may be a secret: only the pattern of its route. */
#pragma once

#include "api/services.h"
#include "http/server.h"

void access_log_open(bool logs_requests);
void access_log_write_metrics(struct buffer *out);

void access_log_note_caller(struct http_call *call, const struct caller *caller);
void access_log_note_sandbox(struct http_call *call, const char *id); /* if it is a sandbox's */

#define ROUTE_OF_PORTS "(port)" /* whatever goes to a guest's port by its name */
