/* Opens listening and connected sockets. */
#pragma once

#include "net/endpoint.h"
#include "net/stream.h"

/* Replaces the host by its address. This blocks the thread. */
int endpoint_resolve(struct endpoint *endpoint, struct error *err);

/* Blocks to resolve the host. `endpoint` becomes the address and port that were bound. */
int tcp_listen(struct endpoint *endpoint, struct error *err);
struct stream *tcp_accept(int listener, struct error *err); /* err->errnum says why not */
struct stream *tcp_connect(const struct endpoint *endpoint, int64_t deadline, struct error *err);

/* For a peer on our own network: ends the connection within seconds if the peer falls silent.
 * With `is_prompt`, the connection also ends if the peer stops taking what is sent. */
void tcp_expect_presence(struct stream *stream, bool is_prompt);

/* Connects in two steps, so that the stream can be reset while it is still connecting. `type` is
 * SOCK_STREAM or SOCK_DGRAM, and the host must be an address. */
struct stream *dial_begin(const struct endpoint *endpoint, int type, struct error *err);
int dial_finish(struct stream *stream, int64_t deadline, struct error *err);

int unix_listen(const char *path, struct error *err); /* replaces any file at `path` */

/* `dir` may be hostile: only a socket directly in it is connected to, never a link. */
struct stream *unix_connect_at(int dir, const char *name, struct error *err);
