#include "server/single_role.h"

#include "base/clock.h"
#include "server/metrics.h"

#define TIMER_TICK 200
#define POOLS_REVIEWED_EVERY SECONDS(1)

static void write_metrics(void *parts, struct buffer *out)
{
	metrics_write_server(parts, "all", out);
	metrics_write_machine(parts, out);
}

int single_role_open(struct parts *parts, struct db *db, struct node *node,
		     const struct server_options *options, struct error *err)
{
	const struct role_parts role = {
		.db = db,
		.node = node,
		.peers = peers_none(),
		.handoff = handoff_new_local(node),
		.publisher = image_publisher_none(),
		.secret_usage = secret_usage_new(db, node),
		.secret_sync = secret_sync_new_local(),
		.change_poll_ms = NEVER,
		.retries_failed_steps = true,
	};
	if (parts_open(parts, &role, options, err) < 0)
		return -1;
	parts->services.nodes = nodes_new_local(db, node, parts->runners);
	parts->services.relay = relay_none();
	parts->services.write_metrics = write_metrics;
	parts->services.metrics_context = parts;
	return 0;
}

int single_role_start(struct parts *parts, const struct digest *seed, struct error *err)
{
	if (templates_publish_seed(&parts->templates, seed, err) < 0 ||
	    parts_keep_records(parts, 0, err) < 0)
		return -1;
	return parts_run_sandboxes(parts, TIMER_TICK, POOLS_REVIEWED_EVERY, err);
}
