/* E2B's API: its management routes, what its in-guest daemon (envd) serves, and its way to a
 * guest's ports. It translates all three into calls on `control`. */
#pragma once

#include "api/services.h"
#include "http/server.h"

/* False, with nothing read or sent, if the request is not E2B's. */
bool e2b_serve(struct http_call *call, const struct services *services);
