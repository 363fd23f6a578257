/* Opens listening and connected sockets. */
#pragma once

#include "net/stream.h"

/* `host:port` or `[v6]:port`. */
struct endpoint {
	char host[256];
	char port[6];
};
int endpoint_parse(const char *text, const char *default_port, struct endpoint *endpoint,
		   struct error *err);
bool endpoint_is_loopback(const struct endpoint *endpoint);

/* Blocks to resolve the host. `endpoint` becomes the address and port that were bound. */
int tcp_listen(struct endpoint *endpoint, struct error *err);
struct stream *tcp_accept(int listener, struct error *err); /* err->number says why not */
struct stream *tcp_connect(const struct endpoint *endpoint, int64_t deadline, struct error *err);

/* `dir` may be hostile: only a socket directly in it is connected to, never a link. */
struct stream *unix_connect_at(int dir, const char *name, struct error *err);
