#include "server/node_role.h"

#include "api/front.h"
#include "api/ingress/forward.h"
#include "base/metrics.h"
#include "cluster/cluster_peers.h"
#include "cluster/nodes.h"
#include "cluster/secret_sync.h"
#include "server/metrics.h"

/* A node gets no notice of changes, and seldom waits for another node's sandbox. */
#define CHANGES_POLLED_EVERY 250
#define TIMER_TICK SECONDS(1)
/* A thousand nodes that poll keep the database busy, so these only make up for lost notices. */
#define LEASES_PER_POOL_REVIEW 2
#define LEASES_PER_TIMER_POLL 4
#define LEASES_A_COPY_IS_KEPT 2

static void write_metrics(void *context, struct buffer *out)
{
	struct node_role *role = context;
	bool is_draining =
		role->membership->self.is_draining || runners_are_draining(role->parts.runners);
	metrics_write_server(&role->parts, role_names[ROLE_NODE], out);
	gauge_write("airlock_node_draining", "1 if this node is giving its sandboxes away.",
		    is_draining, out);
	metrics_write_machine(&role->parts, out);
}

static json_t *write_report(void *context)
{
	struct node_role *role = context;
	return report_write(&role->reporter);
}

static void on_rejoin(void *context)
{
	struct node_role *role = context;
	reconciler_check_all(&role->reconciler);
}

static void on_drain_change(void *context)
{
	struct node_role *role = context;
	ticker_hasten(&role->drainer.rounds);
}

static int open_parts(struct node_role *role, struct node *node,
		      const struct server_options *options, struct error *err)
{
	struct db *db = role->membership->db;
	struct secret_usage *usage = secret_usage_new(db, node);
	role->handoff.handoff = node_handoff_of(&role->membership->self);
	const struct role_parts own = {
		.db = db,
		.node = node,
		.peers = peers_of_node(role->membership->notices, &role->reconciler.tidying),
		.handoff = &role->handoff.handoff,
		.publisher = inventory_publisher(role->inventory),
		.secret_usage = usage,
		.secret_sync = secret_sync_new_in_cluster(db, usage),
		.change_poll_ms = CHANGES_POLLED_EVERY,
		.audit_lag_ms = 2 * AUDIT_WRITTEN_EVERY,
		.retries_failed_steps = true,
	};
	return parts_open(&role->parts, &own, options, err);
}

static void wire_neighbours(struct node_role *role, struct fleet *fleet)
{
	struct parts *parts = &role->parts;
	role->orphans = (struct orphans){ parts->db, fleet, parts->notifier, parts->collector,
					  role->membership->notices };
	role->locator = (struct locator){ parts->db, fleet, &role->orphans, &parts->sandboxes };
	role->neighbour_links = (struct neighbour_links){
		.locator = &role->locator,
		.master_key = parts->secrets.master_key,
		.own_node_id = role->membership->self.id,
	};
	neighbour_links_init(&role->neighbour_links);
	parts->neighbours.router = &role->neighbour_links.router;
}

static void wire_cluster(struct node_role *role, struct remote_store *remote)
{
	struct parts *parts = &role->parts;
	const struct member *self = &role->membership->self;
	struct fleet *fleet = fleet_new(parts->db);
	role->reporter =
		(struct reporter){ parts->node, role->inventory, parts->pools, parts->runners };
	role->handoff = (struct node_handoff){
		.handoff = role->handoff.handoff,
		.node = parts->node,
		.self = self,
		.runners = parts->runners,
		.fleet = fleet,
		.remote = remote,
		.inventory = role->inventory,
		.reporter = &role->reporter,
		.notices = role->membership->notices,
		.planned = &role->drainer.planned,
		.tidying = &role->reconciler.tidying,
	};
	role->inbox = (struct inbox){
		.operations = &parts->operations,
		.audit = parts->audit,
		.collector = parts->collector,
		.pools = parts->pools,
		.fleet = fleet,
		.membership = role->membership,
		.token = &role->token,
	};
	role->cache = (struct cache){
		.operations = &parts->operations,
		.remote = remote,
		.images = parts->images,
		.inventory = role->inventory,
		.size_mib = role->cache.size_mib,
		.kept_for_ms = LEASES_A_COPY_IS_KEPT * role->membership->lease_ms,
	};
	role->reconciler = (struct reconciler){
		.db = parts->db,
		.membership = role->membership,
		.operations = &parts->operations,
		.connections = parts->sessions.connections,
		.images = parts->images,
		.inventory = role->inventory,
		.key_revoked = &role->inbox.key_revoked,
		.cache = &role->cache,
	};
	role->copier = (struct copier){ &parts->operations, remote, .token = &role->token };
	role->drainer =
		(struct drainer){ parts->db, self, &parts->operations, fleet, &role->copier };
	wire_neighbours(role, fleet);

	parts->services.nodes = nodes_new_in_cluster(parts->db, fleet, role->membership->notices);
	parts->services.relay = relay_none();
	parts->services.write_metrics = write_metrics;
	parts->services.metrics_context = role;
}

int node_role_open(struct node_role *role, struct membership *membership, struct node *node,
		   struct remote_store *remote, const struct server_options *options,
		   struct error *err)
{
	role->membership = membership;
	membership->notices = notices_new();
	role->token = member_token_of(&options->master_key);
	role->inventory = inventory_new(remote);
	if (open_parts(role, node, options, err) < 0)
		return -1;
	wire_cluster(role, remote);
	return 0;
}

static void serve_member(struct http_call *call, void *context)
{
	struct node_role *role = context;
	if (inbox_serve(&role->inbox, call) || copy_ahead_serve(&role->copier, call))
		return;
	struct grant grant = { 0 };
	if (!neighbour_links_read_grant(&role->neighbour_links, http_call_head(call), &grant)) {
		every_api.serve(call, &role->parts.services);
		return;
	}
	struct error err;
	if (forward_connection(call, role->parts.sessions.connections, &grant, &err) < 0)
		http_reply(call, neighbour_links_status_of(&err), "text/plain",
			   bytes_of_text(err.text));
}

static void refuse_member(struct http_call *call, const struct error *why, void *context)
{
	struct node_role *role = context;
	every_api.refuse(call, why, &role->parts.services);
}

int node_role_start(struct node_role *role, int listener, SSL_CTX *identity, struct error *err)
{
	struct membership *membership = role->membership;
	struct fleet *fleet = role->locator.fleet;
	struct node_links *links = node_links_open(fleet, identity, err);
	if (!links)
		return -1;
	role->neighbour_links.links = role->copier.links = links;
	const struct notices_setup sending = { membership->db, membership->self.id, fleet, links,
					       identity,       &role->token };
	notices_start(membership->notices, &sending);

	const struct member_hooks hooks = { write_report, on_rejoin, on_drain_change, role };
	if (membership_begin(membership, &hooks, err) < 0 ||
	    reconciler_start(&role->reconciler, err) < 0 || drainer_start(&role->drainer, err) < 0)
		return -1;
	role->parts.timers.poll_ms = LEASES_PER_TIMER_POLL * membership->lease_ms;
	if (parts_run_sandboxes(&role->parts, TIMER_TICK,
				LEASES_PER_POOL_REVIEW * membership->lease_ms, err) < 0)
		return -1;
	static const struct http_handlers handlers = { serve_member, refuse_member };
	return http_server_start(listener, identity, TLS_FROM_A_PROXY, &handlers, role, err) ? 0
											     : -1;
}

int node_role_share_seed(struct node_role *role, const struct digest *seed, struct error *err)
{
	struct parts *parts = &role->parts;
	return inventory_share_seed(role->inventory, parts->images, &parts->templates, seed, err);
}
