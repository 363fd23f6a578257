/* Reads HTTP/1.1 messages from a stream, and sends requests. */
#pragma once

#include "base/flow.h"
#include "http/h1.h"
#include "net/socket.h"
#include "net/stream.h"

int http_read_request(struct stream *stream, struct h1_head *head, int64_t deadline,
		      struct error *err);

int http_read_response(struct stream *stream, bool to_head_request, struct h1_head *head,
		       int64_t deadline, struct error *err); /* interim ones too */

/* Reads the next piece of a body. `data` is valid until the stream is read again, and empty at the
 * end of the body. */
int http_read_some(struct stream *stream, struct h1_body *body, struct bytes *data,
		   int64_t deadline, struct error *err);
int http_read_all(struct stream *stream, struct h1_body *body, size_t max, struct buffer *out,
		  int64_t deadline, struct error *err);

struct http_request {
	const char *method, *target, *host;
	struct bytes fields;      /* from h1_put_field */
	const char *content_type; /* NULL for no body */
	struct bytes body;
	/* If set, this writes the body, which is sent in chunks, and `body` stays empty. */
	int (*produce)(void *context, const struct byte_sink *body, struct error *);
	void *context;
};

/* Sends the request, and reads the head of the final response. The time that it takes to send a
 * produced body does not count against the deadline. */
int http_ask(struct stream *stream, const struct http_request *request, struct h1_head *response,
	     int64_t deadline, struct error *err);

/* Asks a proxy to CONNECT the stream to `origin`. `login` is USER:PASSWORD, or NULL. */
int http_open_tunnel(struct stream *stream, const struct endpoint *origin, const char *login,
		     int64_t deadline, struct error *err);
