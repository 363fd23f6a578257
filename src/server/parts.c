#include "server/parts.h"

#include "base/fiber.h"
#include "base/log.h"
#include "control/sandboxes/execution/executor.h"
#include "control/sandboxes/hibernation.h"
#include "control/sessions/clients.h"
#include "control/sessions/environment.h"
#include "control/webhooks/sender.h"
#include "store/tables/retention.h"
#include "store/tables/upgrade.h"

#define HOUSEKEEPING_EVERY MINUTES(10)

static void review_connections(void *context)
{
	struct parts *parts = context;
	connections_review(parts->sessions.connections, NULL);
}

static void kick_runner(void *runners, const char *sandbox_id)
{
	runners_kick(runners, sandbox_id);
}

static void make_accounts(struct parts *parts)
{
	parts->accounts =
		(struct accounts){ parts->db, parts->role.peers, review_connections, parts };
	parts->quotas = (struct quotas){ parts->db };
	parts->guest_calls = (struct guest_calls){ parts->db, parts->started_at };
}

static int open_egress(struct parts *parts, const struct server_options *options, struct error *err)
{
	struct db *db = parts->db;
	parts->policies = (struct policies){ db, options->profiles, options->eligible };
	if (policies_check_profiles(&parts->policies, err) < 0)
		return -1;
	/* Opening the authority proves the master key, so it comes before anything is sealed. */
	const struct authority *authority = authority_open(db, &options->master_key, err);
	if (!authority)
		return -1;
	db->sealing_key = options->master_key.bytes;
	if (upgrade_seal_columns(db, err) < 0)
		return -1;
	parts->audit = audit_log_open(db, parts->role.peers, parts->role.audit_lag_ms, err);
	if (!parts->audit)
		return -1;
	parts->secrets =
		(struct secrets){ db, &options->master_key, parts->role.secret_usage,
				  parts->role.secret_sync, options->aws_credentials != NULL };
	parts->egress = egress_contexts_new(db, parts->notifier, &parts->policies);
	parts->minter = minter_new(&(struct mint_parts){ db, &options->master_key, &parts->policies,
							 options->aws_credentials });
	parts->gateways = (struct gateways){
		.contexts = parts->egress,
		.authority = authority,
		.audit = parts->audit,
		.lender = { parts->egress, &parts->secrets, parts->minter, parts->audit },
		.approvals = { db, options->ask_timeout_ms },
	};
	return 0;
}

static void make_volumes(struct parts *parts)
{
	const char *node_id = parts->role.handoff->node_id;
	parts->volumes =
		(struct volumes){ parts->db, volume_keeper_new(parts->db, parts->node, node_id) };
}

static void make_history(struct parts *parts, const struct server_options *options)
{
	parts->histories = (struct histories){ parts->db, options->history_kept_ms };
	parts->events = event_log_new(parts->db, parts->notifier);
	parts->webhooks = (struct webhooks){ parts->db, &parts->policies, parts->events };
}

static void make_templates(struct parts *parts)
{
	parts->images = images_new(parts->db, parts->node, parts->role.publisher);
	parts->collector = collector_new(parts->db, parts->images, parts->role.peers);
	parts->templates = (struct templates){ parts->db, &parts->policies, parts->collector };
}

static void make_sessions(struct parts *parts)
{
	struct transcripts *transcripts = transcripts_new(&parts->sandboxes, parts->egress);
	parts->sessions = (struct sessions){
		.db = parts->db,
		.node = parts->node,
		.accounts = &parts->accounts,
		.sandboxes = &parts->sandboxes,
		.attachments = attachments_new(parts->db, parts->node, &parts->sandboxes,
					       parts->egress, transcripts),
		.connections =
			connections_new(parts->db, parts->node, &parts->sandboxes, parts->egress),
		.transcripts = transcripts,
	};
	parts->watchers = watchers_new(parts->db, parts->sessions.connections);
	parts->neighbours =
		(struct neighbours){ parts->db, parts->egress, parts->sessions.connections };
}

static void make_executor(struct parts *parts, struct sandbox_clients *clients)
{
	struct db *db = parts->db;
	struct node *node = parts->node;
	const char *node_id = parts->role.handoff->node_id;
	parts->runners =
		runners_new(executor_step, &parts->executor, parts->role.retries_failed_steps);
	parts->operations = (struct operations){ db, parts->runners, parts->notifier, node_id };
	parts->checkpoints = checkpoints_new(&parts->operations);
	parts->idleness = (struct idleness){ db, node, clients };
	parts->reclaimer = (struct reclaimer){ db, node, &parts->operations, &parts->idleness };
	parts->timers = (struct timers){ db, node, node_id, parts->runners, &parts->idleness };
	parts->executor = (struct executor){
		.db = db,
		.node = node,
		.handoff = parts->role.handoff,
		.runners = parts->runners,
		.notifier = parts->notifier,
		.timers = &parts->timers,
		.reclaimer = &parts->reclaimer,
		.clients = clients,
		.egress = parts->egress,
		.images = parts->images,
		.collector = parts->collector,
		.checkpoints = parts->checkpoints,
		.thinner = thinner_new(db, node, parts->collector),
		.started_at = parts->started_at,
	};
}

static void make_sandboxes(struct parts *parts, const struct server_options *options)
{
	parts->pools = pools_new(&(struct pools_options){
		.db = parts->db,
		.node = parts->node,
		.handoff = parts->role.handoff,
		.templates = &parts->templates,
		.peers = parts->role.peers,
		.seed_spares = options->pool_size,
	});
	parts->sandboxes = (struct sandboxes){
		.db = parts->db,
		.node = parts->node,
		.handoff = parts->role.handoff,
		.operations = &parts->operations,
		.reclaimer = &parts->reclaimer,
		.pools = parts->pools,
		.templates = &parts->templates,
		.policies = &parts->policies,
		.collector = parts->collector,
		.checkpoints = parts->checkpoints,
	};
	parts->storage = (struct storage){ parts->db, parts->node };
}

static void make_builds(struct parts *parts)
{
	parts->build_sandboxes = (struct build_sandboxes){
		.sandboxes = &parts->sandboxes,
		.images = parts->images,
		.secrets = &parts->secrets,
		.egress = parts->egress,
	};
	parts->uploads = uploads_new(parts->db, parts->node, parts->operations.node_id);
	parts->builds = builds_new(&(struct build_parts){
		.db = parts->db,
		.node = parts->node,
		.node_id = parts->operations.node_id,
		.templates = &parts->templates,
		.images = parts->images,
		.collector = parts->collector,
		.policies = &parts->policies,
		.audit = parts->audit,
		.sandboxes = &parts->sandboxes,
		.build_sandboxes = &parts->build_sandboxes,
		.connections = parts->sessions.connections,
	});
}

static void make_services(struct parts *parts, const struct server_options *options)
{
	struct broadcasts *broadcasts = broadcasts_new(&parts->sessions);
	parts->replays = (struct replays){ &parts->sessions, broadcasts };
	parts->differ = (struct differ){ &parts->build_sandboxes, parts->sessions.connections };
	parts->services = (struct services){
		.accounts = &parts->accounts,
		.quotas = &parts->quotas,
		.guest_calls = &parts->guest_calls,
		.policies = &parts->policies,
		.secrets = &parts->secrets,
		.audit = parts->audit,
		.histories = &parts->histories,
		.events = parts->events,
		.webhooks = &parts->webhooks,
		.volumes = &parts->volumes,
		.templates = &parts->templates,
		.builds = parts->builds,
		.uploads = parts->uploads,
		.sandboxes = &parts->sandboxes,
		.operations = &parts->operations,
		.notifier = parts->notifier,
		.pools = parts->pools,
		.storage = &parts->storage,
		.sessions = &parts->sessions,
		.attachments = parts->sessions.attachments,
		.broadcasts = broadcasts,
		.replays = &parts->replays,
		.differ = &parts->differ,
		.connections = parts->sessions.connections,
		.watchers = parts->watchers,
		.sandbox_tokens = sandbox_tokens_new(parts->db, &options->master_key),
		.node = parts->node,
		.domain = options->domain,
		.metrics_token = &options->metrics_token,
	};
}

static int add_environment(void *context, const char *sandbox_id, struct strings *env,
			   struct error *err)
{
	struct parts *parts = context;
	return environment_add_by_id(parts->db, parts->egress, sandbox_id, env, err);
}

static int find_mounts(void *context, const char *sandbox_id, struct volume_mounts *mounts,
		       struct error *err)
{
	struct parts *parts = context;
	return mounts_find_for_node(parts->db, parts->volumes.keeper, sandbox_id, mounts, err);
}

int parts_open(struct parts *parts, const struct role_parts *role,
	       const struct server_options *options, struct error *err)
{
	parts->role = *role;
	parts->db = role->db;
	parts->node = role->node;
	parts->started_at = wall_ms();
	parts->notifier = notifier_new(role->peers, role->change_poll_ms);
	make_accounts(parts);
	if (open_egress(parts, options, err) < 0)
		return -1;
	make_history(parts, options);
	make_volumes(parts);
	make_templates(parts);
	make_sessions(parts);
	make_executor(parts,
		      sandbox_clients_new(parts->sessions.attachments, parts->sessions.connections,
					  parts->sessions.transcripts));
	make_sandboxes(parts, options);
	make_builds(parts);
	make_services(parts, options);

	gateways_serve(&parts->gateways, &parts->node_owner);
	parts->node_owner.on_change = kick_runner;
	parts->node_owner.change_context = parts->runners;
	parts->node_owner.environment = add_environment;
	parts->node_owner.environment_context = parts;
	parts->node_owner.mounts = find_mounts;
	parts->node_owner.mounts_context = parts;
	parts->node_owner.dial_neighbour = neighbours_dial;
	parts->node_owner.neighbour_context = &parts->neighbours;
	parts->node->ops->attach(parts->node, &parts->node_owner);
	return 0;
}

static void wipe_secrets_forever(void *arg)
{
	struct parts *parts = arg;
	while (fiber_sleep(HOUSEKEEPING_EVERY)) {
		egress_contexts_wipe_secrets(parts->egress);
		minter_drop_expired(parts->minter);
		secret_usage_drop_absent(parts->secrets.usage);
	}
}

int parts_run_sandboxes(struct parts *parts, int64_t tick_ms, int64_t pool_review_ms,
			struct error *err)
{
	parts->timers.tick_ms = tick_ms;
	if (fiber_spawn(wipe_secrets_forever, parts, err) < 0 ||
	    timers_start(&parts->timers, err) < 0 ||
	    operations_kick(&parts->operations, ON_NODE_ACTIVE, err) < 0 ||
	    builds_recover(parts->builds, err) < 0 || uploads_start(parts->uploads, err) < 0)
		return -1;
	if (transcripts_start(parts->sessions.transcripts, err) < 0)
		return -1;
	if (volume_keeper_start(parts->volumes.keeper, err) < 0)
		return -1;
	return pools_start(parts->pools, pool_review_ms, err);
}

static void purge_forever(void *arg)
{
	const struct parts *parts = arg;
	do {
		struct error err;
		if (retention_purge(parts->db, wall_ms(), parts->histories.kept_ms, &err) < 0)
			log_warning("purge old records: %s", err.text);
	} while (fiber_sleep(HOUSEKEEPING_EVERY));
}

int parts_keep_records(struct parts *parts, int64_t collector_pause_ms, struct error *err)
{
	if (fiber_spawn(purge_forever, parts, err) < 0)
		return -1;
	if (audit_log_keep_bounded(parts->audit, err) < 0)
		return -1;
	if (event_log_start(parts->events, err) < 0)
		return -1;
	const char *server_id = parts->operations.node_id;
	if (webhook_sender_start(&parts->webhooks, *server_id ? server_id : LOCAL_NODE, err) < 0)
		return -1;
	return collector_start(parts->collector, collector_pause_ms, err);
}

int parts_hibernate(struct parts *parts, struct error *err)
{
	pools_close(parts->pools);
	return hibernate_all(&parts->operations, err);
}

void parts_stop(struct parts *parts)
{
	builds_save_logs(parts->builds);
	runners_stop(parts->runners);
	minter_stop(parts->minter);
	transcripts_store_all(parts->sessions.transcripts);
	audit_log_flush(parts->audit);
}
