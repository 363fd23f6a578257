/* Feeds a process's standard input, or a guest stream. Bytes are addressed by offset, so a request
 * that is repeated writes nothing twice. */
#pragma once

#include "agent/loop.h"
#include "base/bytes.h"

struct input {
	struct source pipe;
	uint64_t written;
	struct buffer kept;
	struct bytes waiting; /* the part of `kept` that the pipe has not taken yet */
	bool close_after;
	uint32_t tag; /* the request that `waiting` came with */
};

void input_init(struct input *input, int fd);
void input_close(struct input *input);
void input_feed(struct input *input, uint32_t tag, struct bytes request);
