/* Guest streams: byte streams to a guest's ports and to its file service, all carried by the one
 * link to its agent. Each has at most one pull and one push under way, so a stalled stream holds
 * up no other. Streams carry on across a pause or a snapshot, and end with the VMM. */
#pragma once

#include "node/guest/link.h"

/* Returns the caller's end. `link` is NULL for a sandbox that has no VMM. */
struct stream *guest_stream_open(struct guest_link *link, uint16_t port, struct error *err);
