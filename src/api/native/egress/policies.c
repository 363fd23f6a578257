/* The route that shows a sandbox's network policy. */
#include "control/egress/policies.h"

#include "api/native/route.h"
#include "control/sandboxes/sandboxes.h"
#include "policy/schemas.h"

static int get_network_policy(struct request *request, struct error *err)
{
	scoped(sandbox) sandbox = { 0 };
	if (sandboxes_get(request->services->sandboxes, &request->caller, request->params[0],
			  &sandbox, err) < 0)
		return -1;
	http_add_field(request->call, "ETag", policies_tag(sandbox.network_policy).text);
	return reply_json(request, 200, policies_with_defaults(sandbox.network_policy));
}

// clang-format off
static const struct route routes[] = {
	{ "GET", SANDBOX "/network-policy", KEY, get_network_policy,
	  DOC("getNetworkPolicy", "Get a sandbox's network policy"),
	  REPLY(200, "The policy, with an ETag.", &network_policy_schema) },
};
// clang-format on

const struct route_table policy_routes = { "Sandboxes", routes, COUNT(routes) };
