/* One call to the native API: what handlers read from it, and how they answer. A handler that
 * returns -1 has sent nothing, and its error is sent for it. */
#pragma once

#include "api/common.h"
#include "api/router.h"
#include "api/services.h"
#include "base/json.h"
#include "http/server.h"
#include "store/tables/accounts.h"

#define BODY_MAX MIB(2)

struct request {
	struct http_call *call;
	const struct h1_head *head;
	const struct services *services;
	struct caller caller;
	const char *bearer;
	struct secret subprotocol_token;
	struct idempotency idempotency;
	char id[129];
	struct router router;
	const char *params[ROUTE_PARAMS_MAX]; /* the path's variable parts */
	char cursor_prefix[32];
	const char *query;
	long argument;   /* from the route, for a handler that serves several */
	bool data_plane; /* its errors have another shape */
	json_t *body;
};

/* Parses the body, a JSON object, into `request->body`. No body at all counts as {}. */
int request_read_json(struct request *request, struct error *err);

int request_read_large_json(struct request *request, size_t max, struct error *err);
int request_read_strict_json(struct request *request, const char *const *known, struct error *err);

/* 1 with the parameter's value, 0 if it is absent. A refusal reads "NAME must be MEANING". */
int request_query_number(const struct request *request, const char *name, uint64_t most,
			 const char *meaning, uint64_t *number, struct error *err);

/* A token, wherever a client of the data plane may put it; or NULL. */
const char *request_find_token(struct request *request, bool only_if_it_looks_ours);

/* The members `project` and `user`. */
int read_scope(const json_t *object, struct scope *scope, struct error *err);

/* Refuses members that SPACE knows and we cannot honour, rather than ignore them. */
int members_unsupported(const json_t *object, const char *const *keys, struct error *err);

/* The deadline that `Prefer: wait=N` asks for. False, with the present, if it is not there. */
bool request_wait_deadline(struct request *request, int64_t *deadline);

int reply_json(struct request *request, int status, json_t *body); /* takes it; returns 0 */
int reply_ok(struct request *request);
int reply_no_content(struct request *request);
void reply_begin_events(struct request *request, int status); /* server-sent */
void reply_error(struct request *request, const struct error *err);
json_t *error_details_object(const struct error *err); /* NULL if it has none */
