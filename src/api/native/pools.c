/* Routes for warm pools. */
#include "control/sandboxes/pools.h"

#include "api/native/handlers.h"
#include "api/native/paging.h"
#include "base/file.h"
#include "control/common/limits.h"

static json_t *pool_view(const struct pool_status *pool)
{
	static const char *const origins[] = {
		[POOL_BY_FLAG] = "flag", [POOL_BY_API] = "api", [POOL_BY_DEMAND] = "demand"
	};
	const struct warm_pool *settings = &pool->settings;
	// clang-format off
	return json_pack("{so ss ss so so sb sI sI sI sI sI sI sI sI sI}",
		"id", json_text_or_null(settings->id),
		"origin", origins[pool->origin],
		"template_name", settings->template_name,
		"tag", json_text_or_null(settings->tag),
		"content_hash", pool->variant.hex[0] ? json_sprintf("sha256:%s", pool->variant.hex) : json_null(),
		"enabled", settings->is_enabled != 0,
		"vcpu", (json_int_t)settings->size.vcpu,
		"memory_mib", (json_int_t)settings->size.memory_mib,
		"disk_mib", (json_int_t)settings->size.disk_mib,
		"target_ready_slots", (json_int_t)settings->target,
		"ready_slots", (json_int_t)pool->counts.ready,
		"warming_slots", (json_int_t)pool->counts.warming,
		"standby_slots", (json_int_t)pool->counts.standing_by,
		"claimed_slots", (json_int_t)pool->counts.claimed,
		"misses", (json_int_t)pool->counts.missed);
	// clang-format on
}

static void add_view(void *views, const struct pool_status *pool)
{
	json_array_append_new(views, pool_view(pool));
}

int list_pools(struct request *request, struct error *err)
{
	json_auto_t *views = json_array();
	if (pools_visit(request->services->pools, add_view, views, err) < 0)
		return -1;
	return reply_page_of_array(request, "pools", views, err);
}

static int read_reference(const json_t *body, struct template_ref *ref, struct error *err)
{
	const char *name = "", *hash = NULL;
	if (member_required(body, "template_name", err) < 0 ||
	    member_text(body, "template_name", &name, err) < 0 ||
	    member_text(body, "content_hash", &hash, err) < 0)
		return -1;
	return template_ref_parse(hash ? path_of("%.300s@%.100s", name, hash).text : name, ref,
				  err);
}

/* Spares are warmed one at a time, which is within any such limit. */
static int check_pace(const json_t *body, const char *key, struct error *err)
{
	int64_t most = 1;
	if (member_int(body, key, &most, err) < 0)
		return -1;
	return check_range(key, most, 1, INT32_MAX, err);
}

int put_pool(struct request *request, struct error *err)
{
	struct pool_status pool = { .settings.size = { UNSET, UNSET, UNSET } };
	struct warm_pool *wish = &pool.settings;
	struct template_ref ref;
	bool is_enabled = true;
	if (request_read_strict_json(request,
				     STRINGS("template_name", "content_hash", "enabled", "vcpu",
					     "memory_mib", "disk_mib", "target_ready_slots",
					     "refill_per_tick", "max_warming_slots"),
				     err) < 0)
		return -1;
	const json_t *body = request->body;
	if (read_reference(body, &ref, err) < 0 ||
	    member_bool(body, "enabled", &is_enabled, err) < 0 ||
	    member_int(body, "vcpu", &wish->size.vcpu, err) < 0 ||
	    member_int(body, "memory_mib", &wish->size.memory_mib, err) < 0 ||
	    member_int(body, "disk_mib", &wish->size.disk_mib, err) < 0 ||
	    member_required(body, "target_ready_slots", err) < 0 ||
	    member_int(body, "target_ready_slots", &wish->target, err) < 0 ||
	    check_pace(body, "refill_per_tick", err) < 0 ||
	    check_pace(body, "max_warming_slots", err) < 0)
		return -1;
	wish->is_enabled = is_enabled;
	if (pools_put(request->services->pools, &request->caller, &ref, &pool, err) < 0)
		return -1;
	return reply_json(request, 200, pool_view(&pool));
}

int delete_pool(struct request *request, struct error *err)
{
	if (pools_delete(request->services->pools, request->params[0], err) < 0)
		return -1;
	return reply_ok(request);
}
