#include "api/native/sandboxes/snapshot_space.h"

#include "base/log.h"
#include "store/tables/sandboxes/snapshots.h"

/* A node measures for 10 seconds at most. */
#define NODES_TIMEOUT SECONDS(15)

/* A damaged file must not fail the list, in which a user looks for the snapshot to delete. */
static json_t *measure_here(const struct request *request, const struct records *snapshots)
{
	json_t *bytes_by_id = json_object();
	scoped(space_survey) survey = { 0 };
	struct error err;
	if (storage_measure_snapshots(request->services->storage, snapshots, &survey, &err) < 0) {
		log_for_request("warning", request->id, "%s", err.text);
		return bytes_by_id;
	}
	const struct snapshot *all = snapshots->items;
	for (size_t i = 0; i < snapshots->count; i++) {
		const struct space_holder *holder = &survey.holders[i];
		if (all[i].state == SNAPSHOT_READY && holder->is_measured)
			json_object_set_new(bytes_by_id, all[i].id,
					    json_integer((json_int_t)holder->use.exclusive_bytes));
	}
	return bytes_by_id;
}

static void add_page(const json_t *page, json_t *bytes_by_id)
{
	const json_t *snapshots = json_object_get(page, "data");
	for (size_t i = 0; i < json_array_size(snapshots); i++) {
		const json_t *snapshot = json_array_get(snapshots, i);
		const char *id = json_get_text(snapshot, "id");
		const json_t *bytes = json_object_get(snapshot, "exclusive_bytes");
		if (!id || !json_is_integer(bytes))
			continue;
		json_int_t sum = json_get_int(bytes_by_id, id) + json_integer_value(bytes);
		json_object_set_new(bytes_by_id, id, json_integer(sum));
	}
}

json_t *snapshots_exclusive_bytes(struct request *request, const struct records *snapshots,
				  struct error *err)
{
	struct relay *relay = request->services->relay;
	json_auto_t *pages = json_object();
	int64_t deadline = deadline_in(NODES_TIMEOUT);
	enum relayed relayed = relay->ops->ask_all(relay, request->call, deadline, pages, err);
	if (relayed == RELAY_FAILED)
		return NULL;
	if (relayed == SERVE_HERE)
		return measure_here(request, snapshots);
	json_t *bytes_by_id = json_object();
	const char *node_id;
	json_t *page;
	json_object_foreach(pages, node_id, page)
		add_page(page, bytes_by_id);
	return bytes_by_id;
}
