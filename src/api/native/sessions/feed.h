/* A session's events on their way to a client, as server-sent events or WebSocket messages. */
#pragma once

#include "api/native/request.h"
#include "control/sessions/attachment.h"
#include "http/websocket.h"

struct feed {
	struct request *request;
	const char *session_id;
	struct websocket *socket; /* NULL for server-sent events */
	struct buffer out;
	size_t unflushed;
	bool client_gone, client_is_leaving;

	uint64_t after;      /* the last output that the client has */
	bool foreign_cursor; /* it named a place that we cannot go back to */
	bool has_started;    /* the process, so that input can go to it */
	struct waitq started;
};

void feed_clear(struct feed *feed);

/* Takes `fields`. Id 0 is none; a WebSocket has no ids. */
void feed_put(struct feed *feed, const char *type, uint64_t id, json_t *fields);
void feed_put_output(struct feed *feed, uint64_t id, uint64_t seq,
		     const struct output_piece *chunk);
void feed_put_attached(struct feed *feed);
void feed_put_error(struct feed *feed, const char *code, const struct error *err);
void feed_put_closed(struct feed *feed, const char *reason);
void feed_put_heartbeat(struct feed *feed);
void feed_flush(struct feed *feed);

/* In session_events.c: everything from `attached` to `closed`. */
void feed_follow(struct feed *feed, struct attachment *attachment);
