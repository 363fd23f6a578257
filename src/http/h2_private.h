/* What the connection and its streams share. */
#pragma once

#include <nghttp2/nghttp2.h>
#include <uthash.h>

#include "base/fiber.h"
#include "http/h2.h"

struct h2_stream {
	struct channel channel;
	struct h2 *h2;
	int32_t id;
	bool has_owner; /* who will call h2_channel_close */
	bool closed;    /* as far as the protocol goes */
	bool refused;
	struct fiber *on_reset;
	struct waitq changed;
	UT_hash_handle hh;

	struct envelope *arriving; /* the head or trailers whose fields are coming in */
	struct envelope *heads[8]; /* that are complete and unread, oldest first */
	struct envelope *trailers;
	size_t head_count, arriving_bytes;
	struct buffer cookie;        /* the cookie fields of `arriving`, joined */
	struct buffer in, last_read; /* of the body */
	bool cookie_is_sensitive, head_done, in_ended;

	struct buffer out;
	size_t out_sent;
	const struct envelope *out_trailers;
	bool out_ending, out_ended;
};

struct h2 {
	nghttp2_session *session;
	struct stream *stream;
	const char *scheme;
	h2_acceptor *accept; /* NULL in a client */
	void *context;
	struct h2_stream *streams; /* by id */
	unsigned fibers, channels;
	bool dead;
	struct waitq has_output, changed;
};

void h2_set_callbacks(nghttp2_session_callbacks *callbacks);

struct h2_stream *h2_stream_new(struct h2 *h2);
void h2_stream_set_id(struct h2_stream *stream, int32_t id);
struct h2_stream *h2_stream_find(struct h2 *h2, int32_t id);
void h2_stream_announce_end(struct h2_stream *stream); /* to its owner's fibers */
void h2_stream_free(struct h2_stream *stream);
