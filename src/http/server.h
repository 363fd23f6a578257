/* An HTTP/1.1 server with a fiber per connection. It bounds connections, sizes and waits; what a
 * request means is the handler's business. */
#pragma once

#include <openssl/types.h>

#include "http/h1.h"

struct http_server;
struct http_call;

struct http_handlers {
	/* Must reply. Its fiber is interrupted if the client goes away, once it has asked for that.
	 */
	void (*serve)(struct http_call *call, void *context);
	/* Must reply to what could not be read as a request. */
	void (*refuse)(struct http_call *call, const struct error *why, void *context);
};

/* Takes the listening socket, also on failure. `tls` may be NULL. */
struct http_server *http_server_start(int listener, SSL_CTX *tls,
				      const struct http_handlers *handlers, void *context,
				      struct error *err);

const struct h1_head *http_call_head(const struct http_call *call);
/* The body stays valid until it is dropped or the handler returns. */
int http_call_body(struct http_call *call, size_t max, struct bytes *body, struct error *err);
void http_call_drop_body(struct http_call *call);
void http_call_interrupt_on_hangup(struct http_call *call);

void http_add_field(struct http_call *call, const char *name, const char *value);
void http_reply(struct http_call *call, int status, const char *content_type, struct bytes body);

/* A reply of unknown length. The head goes out with the first write. */
void http_begin_stream(struct http_call *call, int status, const char *content_type);
int http_write_stream(struct http_call *call, struct bytes data, struct error *err);
