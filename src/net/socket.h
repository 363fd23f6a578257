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
int endpoint_resolve(struct endpoint *endpoint, struct error *err); /* to an address; it blocks */

/* Blocks to resolve the host. `endpoint` becomes the address and port that were bound. */
int tcp_listen(struct endpoint *endpoint, struct error *err);
struct stream *tcp_accept(int listener, struct error *err); /* err->errnum says why not */
struct stream *tcp_connect(const struct endpoint *endpoint, int64_t deadline, struct error *err);

/* `type` is SOCK_STREAM or SOCK_DGRAM, and the host must be an address. The stream is there from
 * the first packet on, so that it can be reset while it still connects. */
struct stream *dial_begin(const struct endpoint *endpoint, int type, struct error *err);
int dial_finish(struct stream *stream, int64_t deadline, struct error *err);

/* Whether this machine would deliver to itself what is sent there. True when in doubt. */
bool address_is_own(uint32_t address);

int unix_listen(const char *path, struct error *err); /* replaces what is there */

/* `dir` may be hostile: only a socket directly in it is connected to, never a link. */
struct stream *unix_connect_at(int dir, const char *name, struct error *err);

/* For a peer on our own network: its silence ends the connection within seconds. If it `is_prompt`,
 * so does its not taking what was sent. */
void tcp_expect_presence(struct stream *stream, bool is_prompt);
