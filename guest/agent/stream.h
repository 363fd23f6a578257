/* Two-way byte streams for the daemon: to a port of this guest, or to a process of the file
 * service. Bytes are addressed by offset, so a conduit outlives a break in the link. */
#pragma once

#include "base/bytes.h"

void conduit_open(uint32_t tag, struct bytes request);
void conduit_pull(uint32_t tag, struct bytes request);
void conduit_push(uint32_t tag, struct bytes request);
void conduit_close(uint32_t tag, struct bytes request);
void conduits_keep_only(uint32_t tag, struct bytes request);
void conduits_void_requests(void);
