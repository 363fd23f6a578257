/* The route for the server's metrics. */
#pragma once

#include "api/native/request.h"

/* Tells whether the request's bearer is the token for metrics, which is no API key. */
bool opens_metrics(const struct request *request);
