/* Two-way byte streams for the daemon: to a port of this guest, to a process of the file
 * service, or to the client of a share. Bytes are addressed by offset, so a guest stream outlives a
 * break in the link. */
#pragma once

#include "base/bytes.h"

void guest_stream_open(uint32_t tag, struct bytes request);
void guest_stream_pull(uint32_t tag, struct bytes request);
void guest_stream_push(uint32_t tag, struct bytes request);
void guest_stream_close(uint32_t tag, struct bytes request);
void guest_streams_keep_only(uint32_t tag, struct bytes request);
void guest_streams_forget_requests(void);
