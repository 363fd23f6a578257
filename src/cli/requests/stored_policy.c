#include "cli/requests/stored_policy.h"

#include "cli/requests/policy.h"
#include "cli/requests/policy_warnings.h"

int stored_policy_read(struct stored_policy *stored, struct error *err)
{
	struct path path = path_of("/v1/sandboxes/%s/network-policy", stored->id.text);
	scoped(client_response) response = { 0 };
	json_decref(take(stored->policy));
	struct client_request request = { "GET", path.text };
	if (client_open(stored->client, &request, &response, err) < 0)
		return -1;
	const char *etag = h1_get(&response.head, "ETag");
	text_copy(stored->etag, etag ? etag : "");
	return client_read_json(&response, &stored->policy, err);
}

int stored_policy_write(const struct stored_policy *stored, struct error *err)
{
	struct path route = path_of("/v1/sandboxes/%s", stored->id.text);
	const char *mode = stored->policy ? "set" : "inherit_template_default";
	json_auto_t *body =
		json_pack("{s{ss sO*}}", "network_policy", "mode", mode, "policy", stored->policy);
	struct client_request request = { "PATCH", route.text, body,
					  .if_match = stored->etag[0] ? stored->etag : NULL };
	return client_operate(stored->client, &request, &(struct id){ 0 }, err);
}

int stored_policy_add(struct stored_policy *stored, const struct policy_flags *flags,
		      struct error *err)
{
	if (policy_add_flags(stored->client, flags, stored->policy, err) < 0)
		return -1;
	if (policy_store_more_secrets(stored->client, flags, stored->id.text, err) < 0)
		return -1;
	if (flags->secrets.count)
		warn_of_unreachable_secrets(stored->policy);
	return 0;
}
