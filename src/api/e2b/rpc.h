/* The Connect protocol with JSON, as envd speaks it. */
#pragma once

#include "api/e2b/call.h"

#define RPC_MESSAGE_MAX MIB(16) /* of a request that is no stream */

/* The messages of a request that is a stream. Zero is the start. */
struct rpc_reader {
	struct bytes rest;
};

/* 1 with the next in `call->body`, 0 at the end. */
int rpc_read(struct e2b_call *call, struct rpc_reader *reader, struct error *err);

/* Reads the one message of a call that is answered with a stream, and its time limits. */
int rpc_read_request(struct e2b_call *call, struct error *err);

void rpc_frame(struct buffer *frames, struct bytes json);
int rpc_send_frames(struct e2b_call *call, struct bytes frames, struct error *err);
int rpc_send(struct e2b_call *call, json_t *message, struct error *err); /* takes it */

/* Wait for something to send until this deadline, and then call rpc_idle, which ends a call whose
 * time is up and keeps any other alive. */
int64_t rpc_wait_deadline(const struct e2b_call *call);
int rpc_idle(struct e2b_call *call, const char *keepalive, struct error *err);
int rpc_time_is_up(struct error *err);

void rpc_end_stream(struct e2b_call *call, const struct error *err); /* NULL if all went well */
void rpc_reply_error(struct e2b_call *call, const struct error *err);
