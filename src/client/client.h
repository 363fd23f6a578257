/* A client of the native API. Any number of fibers may share one. */
#pragma once

#include "base/file.h"
#include "base/flow.h"
#include "base/id.h"
#include "base/json.h"
#include "http/message.h"
#include "http/websocket.h"

struct client;

struct client *client_new(const char *url, const char *api_key, const char *ca_file,
			  struct error *err);

/* A client that gets its connections from `connect`, and dials nothing itself. */
typedef struct stream *client_connector(void *context, struct error *);
struct client *client_over(client_connector *connect, void *context, const char *api_key);

void client_free(struct client *client);
DEFINE_OWNED(client, client_free);

const char *client_api_key(const struct client *client);
struct path client_url(const struct client *client);

struct client_request {
	const char *method, *path;

	/* At most one of these three gives the body. All are borrowed. */
	json_t *json;
	struct bytes raw;
	int (*produce)(void *context, const struct byte_sink *body, struct error *);
	void *context;

	const char *token;      /* instead of the API key */
	const char *socket_key; /* asks for an upgrade to a WebSocket */
	const char *last_event_id, *if_match, *idempotency_key;
	int64_t timeout; /* for the reply's head; 0 for the default */
	bool wait;       /* for the operation, as long as the server allows */
};

struct client_response {
	struct stream *stream;
	struct h1_head head;
	struct websocket *socket;
};
void client_response_clear(struct client_response *response);

/* Sends the request, and leaves the body of a successful response to be read. */
int client_open(struct client *client, const struct client_request *request,
		struct client_response *response, struct error *err);

struct byte_source client_body(struct client_response *response);
int client_open_socket(struct client *client, const char *path, const char *token,
		       struct client_response *response, struct error *err);

/* For a reply that lacks a field that we need. It yields -1, as error_set does. */
#define error_foreign_reply(err) error_set(err, ERR_INTERNAL, "the reply is not Airlock's")

/* True if the server is away or busy, or the sandbox is asleep and may be woken. */
bool client_may_retry(const struct error *err);

/* Sends the request and parses the reply, which is dropped if `reply` is NULL. */
int client_call(struct client *client, const struct client_request *request, json_t **reply,
		struct error *err);

/* Short forms of client_call. `body` is borrowed, and may be NULL. */
int client_get(struct client *client, const char *path, json_t **reply, struct error *err);
int client_post(struct client *client, const char *path, json_t *body, json_t **reply,
		struct error *err);
int client_delete(struct client *client, const char *path, struct error *err);

int client_read_json(struct client_response *response, json_t **json, struct error *err);

/* Collects the items of every page of a list. */
int client_list(struct client *client, const char *path, json_t **items, struct error *err);

/* Waits for an operation, and fails if that fails. */
int client_await(struct client *client, const char *operation_id, struct error *err);

/* For a route that answers 202: waits for the operation, and fails if that fails. `sandbox_id`
 * is set as soon as the server has accepted the request. */
int client_operate(struct client *client, const struct client_request *request,
		   struct id *sandbox_id, struct error *err);
