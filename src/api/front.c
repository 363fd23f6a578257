#include "api/front.h"

#include "api/console.h"
#include "api/e2b/api.h"
#include "api/mcp/api.h"
#include "api/native/api.h"

static void serve(struct http_call *call, void *services)
{
	if (!e2b_serve(call, services) && !mcp_serve(call, services) &&
	    !console_serve(call, services))
		native_api.serve(call, services);
}

static void refuse(struct http_call *call, const struct error *why, void *services)
{
	native_api.refuse(call, why, services);
}

const struct http_handlers every_api = { serve, refuse };
