/* The route that shows a sandbox's network policy. */
#include "control/egress/policies.h"

#include "api/native/handlers.h"
#include "control/sandboxes/sandboxes.h"

int get_network_policy(struct request *request, struct error *err)
{
	scoped(sandbox) sandbox = { 0 };
	if (sandboxes_get(request->services->sandboxes, &request->caller, request->params[0],
			  &sandbox, err) < 0)
		return -1;
	http_add_field(request->call, "ETag", policies_tag(sandbox.network_policy).text);
	return reply_json(request, 200, policies_with_defaults(sandbox.network_policy));
}
