/* Routes for an organisation's quota. */
#include "control/accounts/quotas.h"

#include "api/native/route.h"

// clang-format off
#define QUOTA_FIELD(name, about, member) \
	{ name, RANGE(0, INT32_MAX), about, NULLABLE, INTO(amounts, member) }
#define QUOTA_FIELDS                                                                 \
	QUOTA_FIELD("max_sandboxes", "The most sandboxes in any state.", sandboxes), \
	QUOTA_FIELD("max_running", "The most sandboxes in memory.", running),        \
	QUOTA_FIELD("max_vcpu", "The most vCPUs of sandboxes in memory.", vcpu),     \
	QUOTA_FIELD("max_memory_mib", "The most MiB of sandboxes in memory.", memory_mib), \
	QUOTA_FIELD("max_volumes", "The most volumes.", volumes),                    \
	QUOTA_FIELD("max_volume_mib", "The most MiB of all volumes' limits together.", volume_mib)

static const struct schema settings_schema = { TYPE_STRICT_OBJECT, "QuotaSettings",
	"An organisation's limits. Null or absent means no limit.", FIELDS(QUOTA_FIELDS, ) };

static const struct schema quota_schema = { TYPE_VIEW, "Quota",
	"An organisation's limits, and what it uses. Null means no limit.", FIELDS(
	QUOTA_FIELDS,
	{ "used", VIEW(
		{ "sandboxes", INTEGER, "The number of sandboxes in any state." },
		{ "running", INTEGER, "The number of sandboxes in memory." },
		{ "vcpu", INTEGER, "The vCPUs of those in memory." },
		{ "memory_mib", INTEGER, "The MiB of those in memory." },
		{ "volumes", INTEGER, "The number of volumes." },
		{ "volume_mib", INTEGER, "Their limits together. One without a limit counts as used." },
	  ), "What counts against the limits." },
) };
// clang-format on

static json_t *limit_view(int64_t most)
{
	return most == NO_LIMIT ? json_null() : json_integer(most);
}

static int get_quota(struct request *request, struct error *err)
{
	struct quota quota;
	struct amounts used;
	if (quotas_get(request->services->quotas, request->params[0], &quota, &used, err) < 0)
		return -1;
	// clang-format off
	return reply_json(request, 200, json_pack("{so so so so so so s{sI sI sI sI sI sI}}",
		"max_sandboxes", limit_view(quota.most.sandboxes),
		"max_running", limit_view(quota.most.running),
		"max_vcpu", limit_view(quota.most.vcpu),
		"max_memory_mib", limit_view(quota.most.memory_mib),
		"max_volumes", limit_view(quota.most.volumes),
		"max_volume_mib", limit_view(quota.most.volume_mib),
		"used",
			"sandboxes", (json_int_t)used.sandboxes,
			"running", (json_int_t)used.running,
			"vcpu", (json_int_t)used.vcpu,
			"memory_mib", (json_int_t)used.memory_mib,
			"volumes", (json_int_t)used.volumes,
			"volume_mib", (json_int_t)used.volume_mib));
	// clang-format on
}

static int put_quota(struct request *request, struct error *err)
{
	struct amounts most = NO_LIMITS;
	if (request_read_body(request, &most, err) < 0 ||
	    quotas_set(request->services->quotas, request->params[0], &most, err) < 0)
		return -1;
	return get_quota(request, err);
}

// clang-format off
static const struct route routes[] = {
	{ "GET", ADMIN "/v1/orgs/{}/quota", ADMIN_KEY, get_quota,
	  DOC("getQuota", "Get an organisation's quota, and what it uses"),
	  REPLY(200, "The quota.", &quota_schema) },
	{ "PUT", ADMIN "/v1/orgs/{}/quota", ADMIN_KEY, put_quota,
	  DOC("putQuota", "Replace an organisation's quota"),
	  BODY(&settings_schema), REPLY(200, "The quota.", &quota_schema) },
};
// clang-format on

const struct route_table quota_routes = { "Organisations and API keys", routes, COUNT(routes) };
