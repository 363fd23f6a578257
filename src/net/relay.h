/* Copies bytes both ways, each as fast as its reader takes them, until both have ended. */
#pragma once

#include "net/stream.h"

/* Moves what it can from `in` to `out`. Bytes that it leaves in `in` are offered again once more
 * have arrived. */
typedef int relay_filter(void *state, struct bytes *in, struct buffer *out, struct error *err);

/* Each member is optional. */
struct relay_options {
	relay_filter *filter; /* sees what goes to the client */
	void *state;
	uint64_t *bytes_passed;
};

void relay(struct stream *client, struct stream *server, struct relay_options options);
