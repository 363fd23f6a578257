/* Copies bytes both ways, each as fast as its reader takes them, until both have ended. */
#pragma once

#include "net/stream.h"

/* Moves what it can from `in` to `out`. What it leaves in `in` comes again, with more. */
typedef int relay_filter(void *state, struct bytes *in, struct buffer *out, struct error *err);

/* The filter, which may be NULL, sees what goes to the guest. */
void relay(struct stream *guest, struct stream *origin, relay_filter *filter, void *state);
