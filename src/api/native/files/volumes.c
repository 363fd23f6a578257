/* Routes for volumes. Their files have the routes of a sandbox's, in files.c and transfers.c. */
#include "control/volumes/volumes.h"

#include "api/native/query.h"
#include "api/native/route.h"
#include "api/native/sandboxes/operations.h"
#include "api/native/schemas.h"
#include "control/common/limits.h"

#define PAGE_SIZE_MAX 1000

struct create_body {
	struct volume_request volume;
	int64_t size_gib;
};

// clang-format off
static const struct schema volume_schema = { TYPE_VIEW, "Volume",
	"A folder that outlives sandboxes, and that they can share.", FIELDS(
	{ "id", UUID, "The volume's id." },
	{ "name", STRING, "Its name, which stands for its id in paths and in mounts." },
	{ "scope", &scope_view_schema, "The project and user whose sandboxes may mount it." },
	{ "size_mib", INTEGER, "Its limit, if it has one.", NULLABLE },
	{ "used_bytes", INTEGER,
	  "What counts against the limit. In a list it may be 15 seconds old." },
	{ "node_id", STRING,
	  "In a cluster, the node that it keeps its sandboxes on, if any.", NULLABLE },
	{ "created_at", TIME, "When it was created." },
	{ "updated_at", TIME, "When its limit last changed." },
	{ "sandbox_ids", ARRAY_OF(&sandbox_id_schema),
	  "Up to 100 of the sandboxes that have it mounted. A list leaves this out.", OPTIONAL },
) };

static json_t *volume_view(const struct volume *volume)
{
	return json_pack("{ss ss s{so so} so sI so so so}",
		"id", volume->id,
		"name", volume->name,
		"scope",
			"project", json_text_or_null(volume->scope.project),
			"user", json_text_or_null(volume->scope.user),
		"size_mib", json_int_or_null(volume->size_mib),
		"used_bytes", (json_int_t)volume->used_bytes,
		"node_id", json_text_or_null(volume->node_id),
		"created_at", json_time_or_null(volume->created_at),
		"updated_at", json_time_or_null(volume->updated_at));
}

static const struct schema create_schema = { TYPE_STRICT_OBJECT, FIELDS(
	{ "name", &volume_name_schema,
	  "A name for it, which is no UUID and does not begin with `.` or `-`. By default it is its id.",
	  INTO(create_body, volume.name) },
	{ "size_mib", &volume_size_schema,
	  "Its limit. By default it has none, unless the organisation has `max_volume_mib`.",
	  INTO(create_body, volume.size_mib) },
	{ "size_gib", RANGE(1, VOLUME_MIB_MAX / 1024),
	  "Its limit, in place of `size_mib`.", INTO(create_body, size_gib) },
	{ "type", CHOICE("ebs"), "Present for SPACE's clients. Every volume is a folder." },
	{ "scope", STRICT_OBJECT(
		{ "project", &scope_name_schema,
		  "Only sandboxes of this project.", INTO(create_body, volume.scope.project) },
		{ "user", &scope_name_schema,
		  "Only sandboxes of this user.", INTO(create_body, volume.scope.user) },
	  ), "The sandboxes that may mount it. By default it has the key's scope." },
) };
// clang-format on

static int create_volume(struct request *request, struct error *err)
{
	struct create_body body = { 0 };
	if (request_read_body(request, &body, err) < 0)
		return -1;
	if (body.size_gib && body.volume.size_mib)
		return error_field(err, "size_gib", "give size_mib or size_gib, not both");
	if (body.size_gib)
		body.volume.size_mib = 1024 * body.size_gib;
	struct operation operation;
	if (volumes_create(request->services->volumes, &request->caller, &request->idempotency,
			   &body.volume, &operation, err) < 0)
		return -1;
	return reply_volume_operation(request, &operation);
}

static int delete_volume(struct request *request, struct error *err)
{
	struct operation operation;
	if (volumes_delete(request->services->volumes, &request->caller, &request->idempotency,
			   request->params[0], &operation, err) < 0)
		return -1;
	return reply_volume_operation(request, &operation);
}

static int reply_volume(struct request *request, const struct volume *volume, struct error *err)
{
	scoped(strings) users = { 0 };
	if (volumes_list_users(request->services->volumes, &request->caller, volume, &users, err) <
	    0)
		return -1;
	json_t *view = volume_view(volume), *ids = json_array();
	for (size_t i = 0; i < users.count; i++)
		json_array_append_new(ids, json_string(users.items[i]));
	json_object_set_new(view, "sandbox_ids", ids);
	return reply_json(request, 200, view);
}

static int get_volume(struct request *request, struct error *err)
{
	struct volumes *volumes = request->services->volumes;
	struct volume volume;
	if (volumes_get(volumes, &request->caller, request->params[0], &volume, err) < 0)
		return -1;
	/* A volume that cannot be reached shows its usage as last recorded. */
	volume_keeper_measure(volumes->keeper, &volume, &(struct error){ 0 });
	return reply_volume(request, &volume, err);
}

struct resize_body {
	int64_t size_mib;
};

// clang-format off
static const struct schema resize_schema = { TYPE_STRICT_OBJECT, FIELDS(
	{ "size_mib", RANGE(0, VOLUME_MIB_MAX), "The new limit, or 0 for none.", REQUIRED,
	  INTO(resize_body, size_mib) },
) };
// clang-format on

static int resize_volume(struct request *request, struct error *err)
{
	struct resize_body body = { 0 };
	struct volume volume;
	if (request_read_body(request, &body, err) < 0 ||
	    volumes_resize(request->services->volumes, &request->caller, request->params[0],
			   body.size_mib, &volume, err) < 0)
		return -1;
	return reply_volume(request, &volume, err);
}

struct list_query {
	const char *name, *after;
	int64_t limit;
};

// clang-format off
static const struct schema list_query_schema = { TYPE_OBJECT, FIELDS(
	{ "name", STRING, "Lists only volumes with this name.", INTO(list_query, name) },
	{ "after", LENGTH(1, ID_SIZE - 1), "The `next_after` of the page before.", EMPTY_IS_ABSENT,
	  INTO(list_query, after) },
	{ "limit", RANGE(1, PAGE_SIZE_MAX), "The most volumes on the page.", .preset = "100",
	  INTO(list_query, limit) },
) };

static const struct schema list_schema = { TYPE_VIEW, FIELDS(
	{ "volumes", ARRAY_OF(&volume_schema), "The volumes on this page, the oldest first." },
	{ "next_after", STRING, "The `after` for the next page, or null on the last.", NULLABLE },
) };
// clang-format on

/* This list has SPACE's form of a page, which no other list has. */
static int list_volumes(struct request *request, struct error *err)
{
	struct list_query query = { "", "" };
	if (request_read_query(request, &query, err) < 0)
		return -1;
	struct page page = { .limit = query.limit + 1 };
	text_copy(page.after, query.after);
	scoped(records) found = { 0 };
	if (volumes_list(request->services->volumes, &request->caller, query.name, &page, &found,
			 err) < 0)
		return -1;
	const struct volume *volumes = found.items;
	size_t shown = lesser(found.count, (size_t)query.limit);
	json_t *views = json_array();
	for (size_t i = 0; i < shown; i++)
		json_array_append_new(views, volume_view(&volumes[i]));
	const char *next = found.count > shown ? volumes[shown - 1].id : NULL;
	return reply_json(request, 200,
			  json_pack("{so ss?}", "volumes", views, "next_after", next));
}

// clang-format off
static const struct route routes[] = {
	{ "POST", "/v1/volumes", KEY, create_volume, .served_at = AT_NEW_VOLUME,
	  DOC("createVolume", "Create a volume"), HEADERS(IDEMPOTENCY_KEY),
	  OPTIONAL_BODY(&create_schema), REPLY(202, "The volume exists.", &volume_operation_schema) },
	{ "GET", "/v1/volumes", KEY, list_volumes,
	  DOC("listVolumes", "List volumes"), .query = &list_query_schema,
	  REPLY(200, "A page of the list.", &list_schema) },
	{ "GET", VOLUME, KEY, get_volume, .served_at = AT_VOLUME,
	  DOC("getVolume", "Get a volume"), REPLY(200, "The volume.", &volume_schema) },
	{ "PATCH", VOLUME, KEY, resize_volume, .served_at = AT_VOLUME,
	  DOC("resizeVolume", "Change a volume's limit"),
	  BODY(&resize_schema), REPLY(200, "The volume.", &volume_schema) },
	{ "DELETE", VOLUME, KEY, delete_volume,
	  DOC("deleteVolume", "Delete a volume that no sandbox has mounted"), HEADERS(IDEMPOTENCY_KEY),
	  REPLY(202, "The volume is gone, and its files are being erased.", &volume_operation_schema) },
};
// clang-format on

const struct route_table volume_routes = { "Volumes", routes, COUNT(routes) };
