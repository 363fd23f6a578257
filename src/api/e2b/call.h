/* One call to E2B's API. A handler that returns -1 has sent nothing, unless it has begun a stream;
 * its error is sent for it. */
#pragma once

#include "api/common.h"
#include "api/router.h"
#include "api/services.h"
#include "base/file.h"
#include "store/tables/sandboxes/sandboxes.h"

#define ENVD_VERSION "0.6.13" /* from which SDKs tell what they may ask for */
#define ENVD_PORT 49983
#define DEFAULT_USER "user"
#define KEY_REVOKED "the API key is revoked"
#define SANDBOX_GONE "The sandbox was not found" /* SDKs look for these words */

struct e2b_call {
	struct http_call *http;
	const struct h1_head *head;
	const struct services *services;
	struct caller caller;
	const char *request_id;
	const char *query;
	struct router router;
	json_t *body;
	bool client_lacks_dns;

	/* Of a call to envd or to a port. */
	struct id sandbox_id;
	const struct sandbox *sandbox;
	struct buffer user;
	bool is_named_by_login, is_signed, is_streaming;
	int64_t deadline, keepalive_ms, sent_at;
};

typedef int e2b_handler(struct e2b_call *call, struct error *err);

void e2b_call_clear(struct e2b_call *call);
const char *e2b_param(const struct e2b_call *call, size_t index);

/* Refuses any member that is not `known`, unless it is empty. */
int e2b_check_members(const json_t *object, const char *const *known, struct error *err);
int e2b_read_body(struct e2b_call *call, const char *const *known, struct error *err);

/* These leave the value as it is if it is absent. */
int e2b_query_number(const struct e2b_call *call, const char *name, int64_t *number,
		     struct error *err);
int e2b_read_memory(const json_t *body, int64_t *mib, struct error *err);

int e2b_check_key(const struct e2b_call *call, struct error *err); /* that it is still good */

int e2b_reply(struct e2b_call *call, int status, json_t *body); /* takes it, or NULL; returns 0 */
int e2b_reply_status(struct e2b_call *call, int status, const char *message);
void e2b_reply_error(struct e2b_call *call, const struct error *err);
int e2b_refuse_route(struct e2b_call *call, const char *path);

/* As E2B's proxy answers; the second, when a sandbox could not be reached. */
void e2b_reply_unreachable(struct e2b_call *call, const char *message);
void e2b_reply_absence(struct e2b_call *call, const struct error *err);

const char *e2b_domain(const struct e2b_call *call, struct path *storage);

/* E2B knows only running and paused sandboxes. It is NULL for the rest, which count as gone. */
const char *e2b_state(const struct sandbox *sandbox);
bool e2b_parse_id(const char *text, const char *prefix, struct id *id);
int e2b_refuse_sandbox(const char *name, struct error *err); /* as not found */
int e2b_find_sandbox(struct e2b_call *call, const char *name, struct sandbox *sandbox,
		     struct error *err);
