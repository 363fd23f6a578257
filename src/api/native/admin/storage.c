/* Routes for what takes the nodes' disk space. */
#include "api/native/query.h"
#include "api/native/route.h"

// clang-format off
static const char *const kind_names[SPACE_KIND_COUNT] = {
	"sandboxes", "snapshots", "templates", "build_cache", "spares", "other",
};

static const struct schema item_schema = { TYPE_VIEW, "StorageItem",
	"The disk space of one sandbox, snapshot, template or entry of the build cache.", FIELDS(
	{ "id", STRING, "Its id. A cache entry and a deleted template have a digest." },
	{ "name", STRING, "Its name or label.", NULLABLE },
	{ "state", STRING,
	  "A sandbox's or a snapshot's state. It is `deleted` for a template whose image stays "
	  "only because sandboxes or snapshots use it.", NULLABLE },
	{ "org_id", STRING, "Its organisation, or null if all share it.", NULLABLE },
	{ "size_bytes", INTEGER, "The blocks that it refers to." },
	{ "exclusive_bytes", INTEGER, "The part of that size which deleting it would free." },
	{ "shared_bytes", INTEGER, "The rest, which something else holds too." },
) };

static const struct schema kind_schema = { TYPE_VIEW, "StorageKind",
	"The disk space of all things of one kind on a node.", FIELDS(
	{ "count", INTEGER, "How many have files on the node." },
	{ "size_bytes", INTEGER, "The blocks that they refer to, each counted once." },
	{ "exclusive_bytes", INTEGER,
	  "The part of that size which deleting all of them would free." },
	{ "shared_bytes", INTEGER, "The rest, which something else holds too." },
	{ "items", ARRAY_OF(&item_schema),
	  "Each of them, if the query asks for that. Spares and other files are not listed.",
	  OPTIONAL },
) };

static const struct schema file_system_schema = { TYPE_VIEW, "FileSystem",
	"A file system that holds a node's files, by its own account.", FIELDS(
	{ "folder", STRING,
	  "The first of the node's folders that lies on it, such as `machines`, or else `state`." },
	{ "type", STRING, "Its type, such as `btrfs`, if Airlock knows it.", NULLABLE },
	{ "size_bytes", INTEGER, "Its size." },
	{ "used_bytes", INTEGER, "The part that is in use." },
	{ "available_bytes", INTEGER, "The part that can still be written." },
	{ "counted_bytes", INTEGER, "How much of the node's `size_bytes` lies on it." },
) };

static const struct schema node_storage_schema = { TYPE_VIEW, "NodeStorage",
	"What takes one node's disk space.", FIELDS(
	{ "id", STRING, "The node's id. A server on one machine is the node `local`." },
	{ "complete", BOOLEAN,
	  "False if the node had too much to measure in 30 seconds, and has left some out." },
	{ "size_bytes", INTEGER, "The blocks of all the kinds below, each counted once." },
	{ "sandboxes", &kind_schema, "Sandboxes' disks and memory, without their images." },
	{ "snapshots", &kind_schema, "Snapshots and checkpoints, without their images." },
	{ "templates", &kind_schema, "Templates' images, and their booted copies." },
	{ "build_cache", &kind_schema, "Cached build steps, with the images that they need." },
	{ "spares", &kind_schema,
	  "The warm pools' spares. Only the admin route has this and the next two.", OPTIONAL },
	{ "other", &kind_schema,
	  "Kernels, VMMs, uploads, and whatever is being made or deleted.", OPTIONAL },
	{ "file_systems", ARRAY_OF(&file_system_schema), "The node's file systems.", OPTIONAL },
) };

static const struct schema storage_schema = { TYPE_VIEW, "Storage", "What takes disk space.",
	FIELDS(
	{ "nodes", ARRAY_OF(&node_storage_schema), "The figures of each node." },
	{ "missing_nodes", ARRAY_OF(STRING), "The ids of the nodes that have given no figures." },
) };

static json_t *use_view(const struct space_use *use)
{
	return json_pack("{sI sI sI}",
		"size_bytes", (json_int_t)use->bytes,
		"exclusive_bytes", (json_int_t)use->exclusive_bytes,
		"shared_bytes", (json_int_t)(use->bytes - use->exclusive_bytes));
}

static json_t *item_view(const struct storage_item *item, const struct space_use *use)
{
	json_t *view = json_pack("{ss so so so}",
		"id", item->id,
		"name", json_text_or_null(item->name),
		"state", json_text_or_null(item->state),
		"org_id", json_text_or_null(item->org_id));
	json_object_update_new(view, use_view(use));
	return view;
}

static json_t *file_system_view(const struct space_file_system *file_system)
{
	return json_pack("{ss ss? sI sI sI sI}",
		"folder", file_system->folder,
		"type", file_system->type,
		"size_bytes", (json_int_t)file_system->size_bytes,
		"used_bytes", (json_int_t)file_system->used_bytes,
		"available_bytes", (json_int_t)file_system->available_bytes,
		"counted_bytes", (json_int_t)file_system->counted_bytes);
}
// clang-format on

static bool is_counted(const struct space_holder *holder, enum space_kind kind)
{
	return holder->kind == kind && holder->has_files && holder->is_measured;
}

static json_t *items_view(const struct storage_items *found, enum space_kind kind)
{
	json_t *views = json_array();
	for (size_t i = 0; i < found->count; i++) {
		const struct space_holder *holder = &found->survey.holders[i];
		if (is_counted(holder, kind))
			json_array_append_new(views, item_view(&found->items[i], &holder->use));
		fiber_share();
	}
	return views;
}

static json_t *kind_view(const struct storage_items *found, enum space_kind kind, bool with_items)
{
	json_int_t count = 0;
	for (size_t i = 0; i < found->survey.holder_count; i++)
		count += is_counted(&found->survey.holders[i], kind);
	json_t *view = json_pack("{sI}", "count", count);
	json_object_update_new(view, use_view(&found->survey.kinds[kind]));
	if (with_items)
		json_object_set_new(view, "items", items_view(found, kind));
	return view;
}

static void add_host_figures(const struct storage_items *found, json_t *view)
{
	for (enum space_kind kind = SPACE_SPARES; kind < SPACE_KIND_COUNT; kind++)
		json_object_set_new(view, kind_names[kind], kind_view(found, kind, false));
	json_t *file_systems = json_array();
	for (size_t i = 0; i < found->survey.file_system_count; i++)
		json_array_append_new(file_systems,
				      file_system_view(&found->survey.file_systems[i]));
	json_object_set_new(view, "file_systems", file_systems);
}

static json_t *node_view(const char *id, const struct storage_items *found, bool with_items)
{
	json_t *view = json_pack("{ss sb sI}", "id", id, "complete", found->survey.is_complete,
				 "size_bytes", (json_int_t)found->survey.total_bytes);
	for (enum space_kind kind = 0; kind < SPACE_SPARES; kind++)
		json_object_set_new(view, kind_names[kind], kind_view(found, kind, with_items));
	if (found->survey.covers_host)
		add_host_figures(found, view);
	return view;
}

static int reply_storage(struct request *request, json_t *nodes, json_t *missing)
{
	return reply_json(request, 200,
			  json_pack("{so so}", "nodes", nodes, "missing_nodes", missing));
}

static int reply_for_cluster(struct request *request, json_t *replies)
{
	json_t *nodes = json_array(), *missing = json_array();
	const char *id;
	json_t *reply;
	json_object_foreach(replies, id, reply) {
		if (json_array_extend(nodes, json_object_get(reply, "nodes")) < 0)
			json_array_append_new(missing, json_string(id));
	}
	return reply_storage(request, nodes, missing);
}

enum { OF_CALLER, OF_HOST };

static int reply_for_this_node(struct request *request, bool with_items, struct error *err)
{
	owned(storage_report) report = storage_report(request->services->storage, &request->caller,
						      request->route->argument == OF_HOST, err);
	if (!report)
		return -1;
	struct node_info node;
	node_describe(request->services->node, &node);
	json_t *view = node_view(node.id, storage_report_items(report), with_items);
	return reply_storage(request, json_pack("[o]", view), json_array());
}

struct storage_query {
	bool with_items;
};

// clang-format off
static const struct schema query_schema = { TYPE_OBJECT, FIELDS(
	{ "items", BOOLEAN, "Also lists each sandbox, snapshot, template and cache entry.",
	  INTO(storage_query, with_items) },
) };
// clang-format on

static int get_storage(struct request *request, struct error *err)
{
	struct storage_query query = { 0 };
	if (request_read_query(request, &query, err) < 0)
		return -1;
	struct relay *relay = request->services->relay;
	json_auto_t *replies = json_object();
	int64_t deadline = deadline_in(STORAGE_WAIT_MAX);
	enum relayed relayed = relay->ops->ask_all(relay, request->call, deadline, replies, err);
	if (relayed == RELAY_FAILED)
		return -1;
	if (relayed == RELAYED)
		return reply_for_cluster(request, replies);
	return reply_for_this_node(request, query.with_items, err);
}

// clang-format off
static const struct route routes[] = {
	{ "GET", "/v1/storage", KEY, get_storage, OF_CALLER,
	  DOC("getStorage", "Get the disk space that the key's sandboxes, snapshots and templates take"),
	  .details = "Each call reads where every file lies on the disk, which can take seconds.",
	  .query = &query_schema, REPLY(200, "The figures.", &storage_schema) },
	{ "GET", ADMIN "/v1/storage", ADMIN_KEY, get_storage, OF_HOST,
	  DOC("getHostStorage", "Get the disk space of all organisations, and what is left"),
	  .query = &query_schema, REPLY(200, "The figures.", &storage_schema) },
};
// clang-format on

const struct route_table storage_routes = { "Disk space", routes, COUNT(routes) };
