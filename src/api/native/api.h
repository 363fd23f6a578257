/* The native API: SPACE's, with additions. It translates HTTP into calls on `control`. Its
 * routes are rows of tables (route.h), from which /openapi.json is generated. */
#pragma once

#include "http/server.h"

/* Their context is the struct services. */
extern const struct http_handlers native_api;

/* Only /healthz, /readyz and /metrics. Their context is where the struct services will be, once
 * there is one. */
extern const struct http_handlers native_probes;
