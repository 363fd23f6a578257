/* The process that serves one share to the guest's kernel, by passing its FUSE requests on to the
 * share's server (wire/share_protocol.h). It is not part of the agent, which would wait for itself
 * if it ever touched the share.
 *
 * The kernel caches names, attributes and pages for as long as the server reports no change. */
#pragma once

#include "base/bytes.h"

/* Runs in a child of the agent. `request` is the daemon's AGENT_OPEN_SHARE. */
_Noreturn void share_client_run(int control, struct bytes request);
