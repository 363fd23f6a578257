/* Routes that show a sandbox's network policy, and show and set a template's. */
#include "control/policies.h"

#include "api/native/handlers.h"
#include "control/sandboxes.h"

int get_network_policy(struct request *request, struct error *err)
{
	scoped(sandbox) sandbox = { 0 };
	if (sandboxes_get(request->control, &request->caller, request->params[0], &sandbox, err) <
	    0)
		return -1;
	http_add_field(request->call, "ETag", policies_tag(sandbox.network_policy).text);
	return reply_json(request, 200, policies_with_defaults(sandbox.network_policy));
}

int get_template(struct request *request, struct error *err)
{
	json_auto_t *policy = policies_of_template(request->control, request->params[0], err);
	if (!policy)
		return -1;
	return reply_json(request, 200,
			  json_pack("{ss so}", "name", request->params[0], "network_policy",
				    policies_with_defaults(policy)));
}

int update_template(struct request *request, struct error *err)
{
	json_t *policy = NULL;
	if (request_read_strict_json(request, STRINGS("network_policy"), err) < 0 ||
	    member_required(request->body, "network_policy", err) < 0 ||
	    member_of_type(request->body, "network_policy", JSON_OBJECT, &policy, err) < 0 ||
	    policies_set_for_template(request->control, request->params[0], policy, err) < 0)
		return -1;
	return get_template(request, err);
}
