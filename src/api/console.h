/* Serves the web console's files, which are built into the binary. */
#pragma once

#include "api/services.h"
#include "http/server.h"

/* False, with nothing read or sent, if the request is not for one of them. */
bool console_serve(struct http_call *call, const struct services *services);
