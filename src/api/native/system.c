/* Routes about the server itself. */
#include "api/native/handlers.h"
#include "control/accounts/accounts.h"

/* The build makes these from openapi.json and llms.txt. */
extern unsigned char openapi_json[], llms_txt[];
extern unsigned int openapi_json_len, llms_txt_len;

int get_openapi(struct request *request, struct error *err)
{
	http_reply(request->call, 200, "application/json",
		   bytes_of(openapi_json, openapi_json_len));
	return 0;
}

int get_guide(struct request *request, struct error *err)
{
	http_reply(request->call, 200, "text/plain; charset=utf-8",
		   bytes_of(llms_txt, llms_txt_len));
	return 0;
}

int get_health(struct request *request, struct error *err)
{
	return reply_json(request, 200, json_pack("{ss}", "status", "ok"));
}

int get_readiness(struct request *request, struct error *err)
{
	struct node_info node;
	node_describe(request->services->node, &node);
	if (!node.ready)
		return error_set(err, ERR_UNAVAILABLE, "%s", node.why_not_ready);
	if (!node.has_room)
		return error_set(err, ERR_CAPACITY, "the server has no room for another sandbox");
	return reply_json(request, 200, json_pack("{ss}", "status", "ready"));
}

// clang-format off
static json_t *own_key_view(const struct api_key *key)
{
	return json_pack("{ss so ss sb so so}",
		"id", key->id,
		"name", json_text(key->name),
		"org_id", key->org_id,
		"admin", key->admin != 0,
		"project", json_text_or_null(key->scope.project),
		"user", json_text_or_null(key->scope.user));
}

static json_t *system_view(const struct node_info *node, const struct api_key *key)
{
	bool has_kvm = text_equal(node->accelerator, "kvm");
	return json_pack("{ss sb ss? ss? ss? ss? so}",
		"version", AIRLOCK_VERSION,
		"ready", node->ready,
		"vmm", node->vmm,
		"vmm_version", node->vmm_version,
		"accelerator", node->accelerator,
		"isolation", node->ready ? isolation_summary(has_kvm) : NULL,
		"key", own_key_view(key));
}
// clang-format on

int get_system(struct request *request, struct error *err)
{
	struct api_key key = { 0 };
	if (accounts_get_own_key(request->services->accounts, &request->caller, &key, err) < 0)
		return -1;
	struct node_info node;
	node_describe(request->services->node, &node);
	return reply_json(request, 200, system_view(&node, &key));
}
