/* Serves a guest's HTTP connection, one exchange for each request. */
#pragma once

#include "gateway/flow.h"

void proxy_http1(const struct flow *flow);
void proxy_http2(const struct flow *flow);
