/* An HTTP/1.1 server with a fiber per connection. It bounds connections, sizes and waits; what a
 * request means is the handler's business. */
#pragma once

#include <openssl/types.h>

#include "base/flow.h"
#include "base/id.h"
#include "http/h1.h"
#include "http/h1_channel.h"

struct http_server;
struct http_call;

/* Both handlers are required, and both must reply. */
struct http_handlers {
	/* Serves a request. */
	void (*serve)(struct http_call *call, void *context);
	/* Answers input that could not be read as a request. */
	void (*refuse)(struct http_call *call, const struct error *why, void *context);
};

enum http_privacy {
	ONLY_TLS,
	TLS_OR_PLAIN,
	ONLY_PLAIN,
	TLS_FROM_A_PROXY, /* so the client's own connection may have been plain */
};

/* Takes the listening socket, also on failure. */
struct http_server *http_server_start(int listener, SSL_CTX *tls, enum http_privacy privacy,
				      const struct http_handlers *handlers, void *context,
				      struct error *err);

/* A proxy of ours passes a request's id on in this field. The server removes the field, so that
 * neither a handler nor a guest sees it. */
#define REQUEST_ID_FIELD "Airlock-Request-Id"

/* What the access log and the metrics learn about a call. */
struct http_record {
	char id[129];
	int status; /* 0 if none was sent */
	int64_t began_us, answered_us;

	/* These are the handler's to fill in. */
	const char *route; /* a literal */
	bool is_internal;  /* between a cluster's members, and so neither logged nor counted */
	char org_id[ID_SIZE], key_id[ID_SIZE], sandbox_id[ID_SIZE];
};
struct http_record *http_call_record(struct http_call *call);

/* The observer is called at the end of each call to any server. */
typedef void http_observer(const struct h1_head *head, const struct http_record *record);
void http_observe(http_observer *observer);

const struct h1_head *http_call_head(const struct http_call *call);
/* The body stays valid until it is dropped or the handler returns. */
int http_call_body(struct http_call *call, size_t max, struct bytes *body, struct error *err);
void http_call_drop_body(struct http_call *call);
void http_call_interrupt_on_hangup(struct http_call *call);
void http_call_ignore_hangup(struct http_call *call);
bool http_call_is_secure(const struct http_call *call);

/* Opens a connection to this call's server, within the process and so without TLS. */
struct stream *http_call_loop_back(struct http_call *call, struct error *err);

/* Reads a body of any size, piece by piece. */
struct byte_source http_call_source(struct http_call *call);

void http_add_field(struct http_call *call, const char *name, const char *value);
void http_reply(struct http_call *call, int status, const char *content_type, struct bytes body);

/* A reply in pieces, of unknown or known length. The head goes out with the first write. */
void http_begin_stream(struct http_call *call, int status, const char *content_type);
void http_begin_sized(struct http_call *call, int status, const char *content_type,
		      uint64_t length);
int http_write_stream(struct http_call *call, struct bytes data, struct error *err);
/* Ends a reply in such a way that the client can tell that it is incomplete. */
void http_break_off(struct http_call *call);

/* For a handler that reads the body and frames the reply itself. The connection is used again if
 * the channel ends in good order. */
struct h1_channel *http_call_take(struct http_call *call);

/* Sends a head with the fields added so far. From then on the stream is the handler's. */
struct stream *http_call_switch(struct http_call *call, int status, struct error *err);
