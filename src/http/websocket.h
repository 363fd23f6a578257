/* WebSocket (RFC 6455) on a stream, in either role. One fiber may receive while others send. */
#pragma once

#include "http/h1.h"
#include "net/stream.h"

#define WEBSOCKET_MESSAGE_MAX MIB(2)

enum websocket_status { WS_NORMAL = 1000, WS_POLICY_VIOLATION = 1008, WS_RESTART = 1012 };

struct websocket;

struct websocket *websocket_new(struct stream *stream, bool is_client); /* borrows the stream */
void websocket_free(struct websocket *socket);
DEFINE_OWNED(websocket, websocket_free);

struct websocket_message {
	bool is_binary;
	struct bytes data; /* valid until the next receive */
};

enum websocket_result { WS_FAILED = -1, WS_CLOSED /* in good order */, WS_MESSAGE };

/* A receive that times out can be repeated. */
enum websocket_result websocket_receive(struct websocket *socket, struct websocket_message *message,
					int64_t deadline, struct error *err);

/* Like websocket_receive, but times out only after `silence` without any input, even a ping. */
enum websocket_result websocket_next(struct websocket *socket, struct websocket_message *message,
				     int64_t silence, struct error *err);

/* Frames are queued until a flush, which waits while the peer is behind. */
void websocket_put(struct websocket *socket, struct websocket_message message);
void websocket_put_ping(struct websocket *socket);
void websocket_put_close(struct websocket *socket, enum websocket_status status);
int websocket_flush(struct websocket *socket, struct error *err);

/* For the process's exit: sends a close on every WebSocket that takes one without a wait. */
void websockets_close_all(enum websocket_status status);

int websocket_check_request(const struct h1_head *request, struct error *err);
bool websocket_is_accepted(const char *key, const struct h1_head *reply);
void websocket_accept_value(const char *key, struct buffer *value);
