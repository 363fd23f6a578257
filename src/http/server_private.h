/* What a server's connections and its calls share. */
#pragma once

#include "http/server.h"

struct http_server {
	struct watch *listener;
	SSL_CTX *tls;
	enum http_privacy privacy;
	const struct http_handlers *handlers;
	void *context;
	size_t connection_count, connections_max;
	size_t body_bytes; /* that all calls together hold */
	/* Connections that wait for a request, oldest first. A full server evicts them. */
	struct connection *waiting;
};

struct connection {
	struct http_server *server;
	struct stream *stream;
	struct connection *prev, *next;
	bool is_secure, is_in_process, is_waiting;
};

struct http_call {
	struct connection *connection;
	struct h1_head head;
	struct buffer body;
	struct buffer fields, out; /* of the reply */
	bool keep_alive, continued, streaming, chunked, broken;
	uint64_t left;           /* of a reply of known length */
	struct h1_channel taken; /* see http_call_take */
	struct http_record record;
};

/* These run a handler, and then tell the observer. The first returns whether the connection can
 * take another request. */
bool http_call_serve(struct http_call *call);
void http_call_refuse(struct http_call *call, const struct error *why);

void http_call_clear(struct http_call *call);
