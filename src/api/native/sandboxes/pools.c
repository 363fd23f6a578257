/* Routes for warm pools. */
#include "control/sandboxes/pools.h"

#include "api/native/paging.h"
#include "api/native/route.h"
#include "api/native/schemas.h"
#include "base/file.h"
#include "control/common/limits.h"

// clang-format off
static const struct schema pool_schema = { TYPE_VIEW, "WarmPool",
	"Spare sandboxes of one template and size, which are prepared ahead of a create.", FIELDS(
	{ "id", STRING, "The pool's id, which it has only if its origin is `api`.", NULLABLE },
	{ "origin", CHOICE("flag", "api", "demand"),
	  "Whether a flag of the server, this API or recent creates made the pool." },
	{ "template_name", STRING, "The template's name." },
	{ "tag", STRING, "The tag that the pool follows, if any.", NULLABLE },
	{ "content_hash", STRING, "The hash of the variant that it holds now.", NULLABLE },
	{ "enabled", BOOLEAN, "Whether the server keeps it filled." },
	{ "vcpu", INTEGER, "The vCPUs of each spare." },
	{ "memory_mib", INTEGER, "The memory of each spare, in MiB." },
	{ "disk_mib", INTEGER, "The disk of each spare, in MiB." },
	{ "target_ready_slots", INTEGER, "How many warm spares the server aims for." },
	{ "ready_slots", INTEGER, "How many spares are warm." },
	{ "warming_slots", INTEGER, "How many spares are being warmed." },
	{ "standby_slots", INTEGER,
	  "How many spares are loaded but have never run, for a create that finds no warm one." },
	{ "claimed_slots", INTEGER, "How many creates have found a warm spare." },
	{ "misses", INTEGER, "How many creates have found none." },
) };

static const struct schema pools_schema = { TYPE_VIEW, "WarmPools", "A page of warm pools.",
	FIELDS(PAGE_FIELDS(&pool_schema)) };
// clang-format on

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

static int list_pools(struct request *request, struct error *err)
{
	json_auto_t *views = json_array();
	if (pools_visit(request->services->pools, add_view, views, err) < 0)
		return -1;
	return reply_page_of_array(request, "pools", views, err);
}

struct pool_body {
	const char *name, *hash;
	bool is_enabled;
	struct resources size;
	int64_t target;
};

// clang-format off
static const struct schema settings_schema = { TYPE_STRICT_OBJECT, "WarmPoolSettings",
	"What a warm pool is to hold.", FIELDS(
	{ "template_name", STRING,
	  "The template, as NAME or NAME:TAG.", REQUIRED, INTO(pool_body, name) },
	{ "content_hash", STRING,
	  "Keeps the pool on this variant of the template.", INTO(pool_body, hash) },
	{ "enabled", BOOLEAN,
	  "Whether the server keeps the pool filled.", .preset = "true",
	  INTO(pool_body, is_enabled) },
	{ "vcpu", &vcpu_schema,
	  "The vCPUs of each spare.", CHECK_SHAPE_ONLY, INTO(pool_body, size.vcpu) },
	{ "memory_mib", &memory_mib_schema,
	  "The memory of each spare, in MiB.", CHECK_SHAPE_ONLY, INTO(pool_body, size.memory_mib) },
	{ "disk_mib", &disk_mib_schema,
	  "The disk of each spare, in MiB.", CHECK_SHAPE_ONLY, INTO(pool_body, size.disk_mib) },
	{ "target_ready_slots", &pool_target_schema,
	  "How many warm spares to keep.", REQUIRED, INTO(pool_body, target) },
	{ "refill_per_tick", RANGE(1, INT32_MAX),
	  "Has no effect, since spares are warmed one at a time." },
	{ "max_warming_slots", RANGE(1, INT32_MAX),
	  "Has no effect, since spares are warmed one at a time." },
) };
// clang-format on

static int put_pool(struct request *request, struct error *err)
{
	struct pool_body body = { .size = { UNSET, UNSET, UNSET } };
	if (request_read_body(request, &body, err) < 0)
		return -1;
	struct path pinned = path_of("%.300s@%.100s", body.name, body.hash ? body.hash : "");
	struct template_ref ref;
	if (template_ref_parse(body.hash ? pinned.text : body.name, &ref, err) < 0)
		return -1;
	struct pool_status pool = { .settings = { .size = body.size,
						  .target = body.target,
						  .is_enabled = body.is_enabled } };
	if (pools_put(request->services->pools, &request->caller, &ref, &pool, err) < 0)
		return -1;
	return reply_json(request, 200, pool_view(&pool));
}

static int delete_pool(struct request *request, struct error *err)
{
	if (pools_delete(request->services->pools, request->params[0], err) < 0)
		return -1;
	return reply_ok(request);
}

// clang-format off
static const struct route routes[] = {
	{ "PUT", ADMIN "/v1/warm-pools", ADMIN_KEY, put_pool,
	  DOC("putWarmPool", "Keep spares of a template in one size"),
	  BODY(&settings_schema), REPLY(200, "The pool.", &pool_schema) },
	{ "GET", ADMIN "/v1/warm-pools", ADMIN_KEY, list_pools,
	  DOC("listWarmPools", "List warm pools, including those that the server sizes itself"),
	  .details = "Without `limit`, the reply has all of them.",
	  .is_paged = true, REPLY(200, "A page of the list.", &pools_schema) },
	{ "DELETE", ADMIN "/v1/warm-pools/{pool_}", ADMIN_KEY, delete_pool,
	  DOC("deleteWarmPool", "Delete a warm pool"),
	  REPLY(200, "The pool is deleted, and its spares will go.", &ok_schema) },
};
// clang-format on

const struct route_table pool_routes = { "Warm pools", routes, COUNT(routes) };
