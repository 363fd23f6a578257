/* Hands each request on the server's one port to the API that it is for. */
#pragma once

#include "http/server.h"

/* Their context is the struct services. */
extern const struct http_handlers every_api;
