/* The guest's shares: volumes, and clients' local folders. Each is a FUSE mount that a process of
 * its own serves (client/client.h). That process outlives its connections, which are guest streams.
 */
#pragma once

#include "agent/shares/control.h"

/* Hands a connection to the share that the request names, and mounts that if it is new. It takes
 * the descriptors. Returns -1 with errno set. */
int shares_connect(struct bytes request, int fds[CONNECTION_FDS]);

void shares_await(uint32_t tag, struct bytes request);
void shares_keep_volumes(uint32_t tag, struct bytes request);
void shares_forget_requests(void);
bool shares_have_volumes(void);
