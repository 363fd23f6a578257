/* Guest streams: byte streams to a guest's ports, its file service and its shares, all carried by
 * the one link to its agent. Each has at most one pull and one push under way, so a stalled stream
 * holds up no other. Streams carry on across a pause or a snapshot, and end with the VMM. */
#pragma once

#include "node/guest/link.h"

/* Returns the caller's end. `link` is NULL for a sandbox that has no VMM. */
struct stream *guest_stream_open(struct guest_link *link, uint16_t port, struct error *err);

/* Opens a stream with a call that lacks only the stream's id. It takes `peer`, also on failure. */
struct guest_stream *guest_stream_open_with(struct guest_link *link, struct agent_call *open,
					    struct stream *peer, struct error *err);
void guest_stream_free(struct guest_stream *stream); /* NULL is fine */

/* Both copy between the guest and the peer until either has ended, and then free the stream. */
void guest_stream_copy(struct guest_stream *stream);
int guest_stream_copy_in_background(struct guest_stream *stream, struct error *err);
