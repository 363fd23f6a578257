/* One call to the native API: what handlers read from it, and how they answer. A handler that
 * returns -1 has sent nothing, and its error is sent for it. */
#pragma once

#include "api/common.h"
#include "api/router.h"
#include "api/services.h"
#include "base/json.h"
#include "http/server.h"
#include "http/websocket.h"
#include "store/tables/accounts/accounts.h"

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
	const struct route *route;
	bool data_plane; /* its errors have another shape */
	json_t *body, *query_values;
};

void request_clear(struct request *request);
const char *request_last_param(const struct request *request);

/* Parses the body into `request->body`, checks it against the route's table, and reads it into the
 * struct at `out`, which borrows from the body. No body at all counts as {}. */
#define request_read_body(request, out, err) \
	request_read_body_sized(request, BODY_MAX, out, sizeof(*(out)), err)
/* Likewise for a body of up to `max` bytes, whose text keeps counting against the server's budget.
 */
#define request_read_large_body(request, max, out, err) \
	request_read_body_sized(request, max, out, sizeof(*(out)), err)
int request_read_body_sized(struct request *request, size_t max, void *out, size_t size,
			    struct error *err);

/* A token, wherever a client of the data plane may put it; or NULL. */
const char *request_find_token(struct request *request, bool only_if_it_looks_ours);

/* The deadline that `Prefer: wait=N` asks for. False, with the present, if it is not there. */
bool request_wait_deadline(struct request *request, int64_t *deadline);

int reply_json(struct request *request, int status, json_t *body); /* takes it; returns 0 */
int reply_ok(struct request *request);
int reply_no_content(struct request *request);
void reply_begin_events(struct request *request, int status); /* server-sent */
/* NULL after a failure, and then nothing more can be sent. */
struct websocket *reply_with_websocket(struct request *request, struct error *err);
void reply_error(struct request *request, const struct error *err);
json_t *error_details_object(const struct error *err); /* NULL if it has none */
