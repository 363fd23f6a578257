#include "server/api_role.h"

#include "api/relay/to_nodes.h"
#include "cluster/api_handoff.h"
#include "cluster/cluster_peers.h"
#include "cluster/fleet_node.h"
#include "cluster/nodes.h"
#include "cluster/secret_sync.h"
#include "server/metrics.h"

#define CHANGES_POLLED_EVERY SECONDS(1) /* in case a notice is lost */
#define COLLECTOR_PAUSE 500             /* or a whole cluster's deletes would keep it running */

static void write_metrics(void *parts, struct buffer *out)
{
	metrics_write_server(parts, role_names[ROLE_API], out);
	metrics_write_cluster(parts, out);
}

static int open_parts(struct api_role *role, struct fleet *fleet,
		      const struct server_options *options, struct error *err)
{
	struct db *db = role->membership->db;
	const char *id = role->membership->self.id;
	struct node *node = fleet_node_new(fleet, id);
	struct secret_usage *usage = secret_usage_new(db, node);
	const struct role_parts own = {
		.db = db,
		.node = node,
		.peers = peers_of_api_server(role->membership->notices),
		.handoff = api_handoff_new(id, &role->orphans),
		.publisher = image_publisher_none(),
		.secret_usage = usage,
		.secret_sync = secret_sync_new_in_cluster(db, usage),
		.change_poll_ms = CHANGES_POLLED_EVERY,
		.audit_lag_ms = 2 * AUDIT_WRITTEN_EVERY,
		.retries_failed_steps =
			false, /* the node, or the reaper, finds the work by itself */
	};
	return parts_open(&role->parts, &own, options, err);
}

static void wire_cluster(struct api_role *role, struct fleet *fleet)
{
	struct parts *parts = &role->parts;
	role->orphans = (struct orphans){ parts->db, fleet, parts->notifier, parts->collector,
					  role->membership->notices };
	role->locator = (struct locator){ parts->db, fleet, &role->orphans, &parts->sandboxes };
	role->inbox = (struct inbox){
		.operations = &parts->operations,
		.audit = parts->audit,
		.collector = parts->collector,
		.pools = parts->pools,
		.fleet = fleet,
		.membership = role->membership,
		.token = &role->token,
	};
	role->reaper = (struct reaper){
		.db = parts->db,
		.membership = role->membership,
		.fleet = fleet,
		.orphans = &role->orphans,
		.nodes_changed = &role->inbox.nodes_changed,
		.remote = role->remote,
		.sweep_after_ms = role->sweep_after_ms,
	};

	parts->services.nodes = nodes_new_in_cluster(parts->db, fleet, role->membership->notices);
	parts->services.relay = relay_to_nodes(&role->locator, role->links);
	parts->services.write_metrics = write_metrics;
	parts->services.metrics_context = parts;
}

int api_role_start(struct api_role *role, const struct server_options *options, struct error *err)
{
	struct membership *membership = role->membership;
	struct fleet *fleet = fleet_new(membership->db);
	membership->notices = notices_new();
	role->token = member_token_of(&options->master_key);
	role->links = node_links_open(fleet, role->identity, err);
	if (!role->links || open_parts(role, fleet, options, err) < 0)
		return -1;
	wire_cluster(role, fleet);
	const struct notices_setup sending = { membership->db, membership->self.id, fleet,
					       role->links,    role->identity,      &role->token };
	notices_start(membership->notices, &sending);

	if (parts_keep_records(&role->parts, COLLECTOR_PAUSE, err) < 0 ||
	    membership_begin(role->membership, &member_hooks_none, err) < 0)
		return -1;
	return reaper_start(&role->reaper, err);
}
