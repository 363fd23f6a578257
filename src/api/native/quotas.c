/* Routes for an organisation's quota. */
#include "control/accounts/quotas.h"

#include "api/native/handlers.h"
#include "control/common/limits.h"

static json_t *limit_view(int64_t most)
{
	return most == NO_LIMIT ? json_null() : json_integer(most);
}

int get_quota(struct request *request, struct error *err)
{
	struct quota quota;
	struct amounts used;
	if (quotas_get(request->services->quotas, request->params[0], &quota, &used, err) < 0)
		return -1;
	// clang-format off
	return reply_json(request, 200, json_pack("{so so so so s{sI sI sI sI}}",
		"max_sandboxes", limit_view(quota.most.sandboxes),
		"max_running", limit_view(quota.most.running),
		"max_vcpu", limit_view(quota.most.vcpu),
		"max_memory_mib", limit_view(quota.most.memory_mib),
		"used",
			"sandboxes", (json_int_t)used.sandboxes,
			"running", (json_int_t)used.running,
			"vcpu", (json_int_t)used.vcpu,
			"memory_mib", (json_int_t)used.memory_mib));
	// clang-format on
}

static int read_limit(const json_t *body, const char *key, int64_t *most, struct error *err)
{
	*most = UNSET;
	if (member_int(body, key, most, err) < 0 ||
	    (*most != UNSET && check_range(key, *most, 0, INT32_MAX, err) < 0))
		return -1;
	*most = *most == UNSET ? NO_LIMIT : *most;
	return 0;
}

int put_quota(struct request *request, struct error *err)
{
	struct amounts most;
	if (request_read_strict_json(
		    request, STRINGS("max_sandboxes", "max_running", "max_vcpu", "max_memory_mib"),
		    err) < 0 ||
	    read_limit(request->body, "max_sandboxes", &most.sandboxes, err) < 0 ||
	    read_limit(request->body, "max_running", &most.running, err) < 0 ||
	    read_limit(request->body, "max_vcpu", &most.vcpu, err) < 0 ||
	    read_limit(request->body, "max_memory_mib", &most.memory_mib, err) < 0 ||
	    quotas_set(request->services->quotas, request->params[0], &most, err) < 0)
		return -1;
	return get_quota(request, err);
}
