/* Routes that open and close ports, and the ways in to them. */
#pragma once

#include "api/native/request.h"

/* Serves a request to a port's host name, which is never the API's. */
struct grant;
int connect_by_name(struct request *request, struct grant *grant, struct error *err);
