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

/* The next piece of a body, valid until the stream is read again. Empty at its end. */
int http_read_some(struct stream *stream, struct h1_body *body, struct bytes *data,
		   int64_t deadline, struct error *err);
int http_read_all(struct stream *stream, struct h1_body *body, size_t max, struct buffer *out,
		  int64_t deadline, struct error *err);

struct http_request {
	const char *method, *target, *host;
	struct bytes fields;      /* from h1_put_field */
	const char *content_type; /* NULL for no body */
	struct bytes body;
	/* Or else it makes the body, of any length. */
	int (*produce)(void *context, const struct byte_sink *body, struct error *);
	void *context;
};

/* Sends it, and reads the head of the final response. A produced body puts the deadline off by the
 * time that it takes. */
int http_ask(struct stream *stream, const struct http_request *request, struct h1_head *response,
	     int64_t deadline, struct error *err);

/* Has a proxy connect the stream onward. `login` is USER:PASSWORD, or NULL. */
int http_open_tunnel(struct stream *stream, const struct endpoint *origin, const char *login,
		     int64_t deadline, struct error *err);
