/* Copies bytes both ways, each as fast as its reader takes them, until both have ended. */
#pragma once

#include "net/stream.h"

/* Moves what it can from `in` to `out`. What it leaves in `in` comes again, with more. */
typedef int relay_filter(void *state, struct bytes *in, struct buffer *out, struct error *err);

/* Any of it may be NULL. */
struct relay_options {
	relay_filter *filter; /* sees what goes to the client */
	void *state;
	uint64_t *bytes_passed;
};

void relay(struct stream *client, struct stream *server, struct relay_options options);
