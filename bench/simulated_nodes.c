/* Many nodes of a cluster in one process, for `make bench ARGS=placement`. Each is the daemon's own
 * parts and API, on a machine that starts a sandbox at once and runs nothing. */
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>

#include "base/alloc.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/log.h"
#include "cluster/joining.h"
#include "node/machine/capacity.h"
#include "node/null_node.h"
#include "node/storage/artifacts.h"
#include "server/node_role.h"
#include "store/sql/postgres.h"

#define NODES_MAX 10000
#define SPARES 2
#define REFILL_MS 150

/* While this file exists, each node audits requests, for the organisation whose id it holds. */
#define AUDIT_SWITCH "auditing"
#define REQUESTS_PER_MS 1
#define AUDIT_TICK_MS 50

struct simulated {
	struct node node;
	uint64_t running, claimed;
	int64_t refilled_at;

	struct membership membership;
	struct node_role role;
};

static struct simulated *simulated_of(struct node *node)
{
	return container_of(node, struct simulated, node);
}

static void describe(struct node *node, struct node_info *info)
{
	uint64_t running = simulated_of(node)->running,
		 cost = capacity_cost_mib(vmm_driver_named("qemu"), &default_vm_size);
	*info = (struct node_info){ .id = simulated_of(node)->membership.self.id,
				    .ready = true,
				    .vmm = "qemu",
				    .vmm_version = "10.0.2",
				    .accelerator = "kvm",
				    .cpu = "simulated",
				    .memory_mib = 1000 * cost,
				    .promised_mib = running * cost,
				    .max_sandboxes = 1000,
				    .sandboxes = running,
				    .has_room = true };
}

static int inspect(struct node *node, const char *sandbox, struct node_report *report,
		   struct error *err)
{
	*report = (struct node_report){ NODE_RUNNING, .vmm = "qemu", .accelerator = "kvm",
					.cpu = { "simulated" } };
	return 0;
}

static void count_spares(struct node *node, const struct spare_order *order,
			 struct spare_counts *counts)
{
	const struct simulated *simulated = simulated_of(node);
	uint64_t owed = (uint64_t)greater(simulated->refilled_at - now_ms(), 0),
		 warming = (owed + REFILL_MS - 1) / REFILL_MS;
	*counts = (struct spare_counts){ SPARES - warming, warming, 1, simulated->claimed };
}

static bool claim(struct node *node, const struct spare_order *order, struct id *id)
{
	struct simulated *simulated = simulated_of(node);
	struct spare_counts counts;
	count_spares(node, order, &counts);
	if (!counts.ready)
		return false;
	simulated->claimed++;
	simulated->refilled_at = greater(simulated->refilled_at, now_ms()) + REFILL_MS;
	*id = id_new("sbx_");
	return true;
}

static int reserve(struct node *node, const char *sandbox, const struct vm_size *size,
		   struct error *err)
{
	simulated_of(node)->running++;
	return 0;
}

static int create(struct node *node, const char *sandbox, const struct node_source *source,
		  struct error *err)
{
	return 0;
}

/* It keeps no list of sandboxes, and a node asks twice for each that it destroys. */
static int change(struct node *node, const char *sandbox, enum node_change what, struct error *err)
{
	if (what != NODE_DESTROY)
		return error_set(err, ERR_INVALID, "that is not simulated");
	return 0;
}

static struct node_ops simulated_ops(void)
{
	struct node_ops ops = null_node_ops;
	ops.describe = describe;
	ops.inspect = inspect;
	ops.count_spares = count_spares;
	ops.claim = claim;
	ops.reserve = reserve;
	ops.create = create;
	ops.change = change;
	return ops;
}

struct simulation {
	const char *database, *bucket, *join_token;
	uint64_t first, count, running;

	struct simulated *nodes;
	struct node_ops ops;
	struct server_options options;
	struct remote_store *remote;
	struct digest seed;
};

static int write_seed(const struct digest *seed, struct error *err)
{
	if (folder_ensure(AT_FDCWD, ARTIFACTS, 0700, err) < 0)
		return -1;
	auto_fd int artifacts = open(ARTIFACTS, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (artifacts < 0)
		return error_sys(err, "open " ARTIFACTS);
	return file_replace(artifacts, seed->hex, bytes_of_text("seed"), 0600, err);
}

static int start_node(struct simulation *all, size_t number, struct error *err)
{
	struct simulated *one = &all->nodes[number];
	one->node.ops = &all->ops;
	one->running = all->running;
	struct db *db = postgres_open(all->database, err);
	if (!db)
		return -1;
	one->membership = (struct membership){ db,
					       { .role = ROLE_NODE, .version = AIRLOCK_VERSION },
					       SECONDS(15) };

	struct endpoint address = { "127.0.0.1", "0" };
	int listener = tcp_listen(&address, err);
	if (listener < 0)
		return -1;
	struct member *self = &one->membership.self;
	text_print(self->id, "node_00000000-0000-0000-0000-%012zu", all->first + number);
	text_print(self->name, "node-%zu", all->first + number);
	text_print(self->address, "%s:%s", address.host, address.port);

	struct node_role *role = &one->role;
	if (node_role_open(role, &one->membership, &one->node, all->remote, &all->options, err) < 0)
		return -1;
	SSL_CTX *identity = joining_as_node(db, &all->options.master_key, self->id, err);
	if (!identity)
		return -1;
	if (node_role_share_seed(role, &all->seed, err) < 0)
		return -1;
	return node_role_start(role, listener, identity, err);
}

static int start_all(struct simulation *all, struct error *err)
{
	struct db *db = postgres_open(all->database, err);
	if (!db)
		return -1;
	all->ops = simulated_ops();
	all->options = (struct server_options){
		.domain = "localhost",
		.pool_size = SPARES,
		.profiles = json_object(),
		.eligible = json_array(),
	};
	struct master_key *key = &all->options.master_key;
	struct blobs *blobs = s3_open(all->bucket, err);
	if (!blobs || joining_ask(db, all->join_token, key, err) < 0)
		return -1;
	all->remote = remote_store_open(blobs, bytes_of(key->bytes, sizeof(key->bytes)));
	all->seed = digest_of(bytes_of_text("seed"));
	if (write_seed(&all->seed, err) < 0)
		return -1;
	all->nodes = xzalloc(all->count * sizeof(*all->nodes));
	for (size_t number = 0; number < all->count; number++)
		if (start_node(all, number, err) < 0)
			return error_wrap(err, "start node %zu", number);
	return 0;
}

/* Every request has a path of its own, so that no two are counted as one. */
static void audit_requests(struct simulated *node, const char *org_id, int64_t from, int64_t to)
{
	struct audit_log *log = node->role.parts.audit;
	if (audit_log_is_failing(log))
		log_warning("a secret would be refused");
	struct audit_subject who = { 0 };
	text_copy(who.org_id, org_id);
	text_print(who.sandbox_id, "sbx_%s", text_after(node->membership.self.id, "node_"));
	for (int64_t number = from * REQUESTS_PER_MS; number < to * REQUESTS_PER_MS; number++) {
		char path[32];
		text_print(path, "/items/%jd", (intmax_t)number);
		const struct egress_event request = {
			"http", true, "example.com", "GET", path, "example.com", "", "", "", 443, 1,
		};
		audit_log_add(log, &who, &request);
	}
}

static void audit_when_told(struct simulation *all)
{
	for (int64_t last = now_ms(); fiber_sleep(AUDIT_TICK_MS);) {
		int64_t now = now_ms();
		scoped(buffer) org_id = { 0 };
		if (file_read(AT_FDCWD, AUDIT_SWITCH, &org_id, &(struct error){ 0 }) == 0 &&
		    org_id.len)
			for (size_t number = 0; number < all->count; number++)
				audit_requests(&all->nodes[number], buffer_text(&org_id), last,
					       now);
		last = now;
	}
}

static int simulate(void *all)
{
	struct error err;
	if (start_all(all, &err) < 0) {
		log_error("%s", err.text);
		return 1;
	}
	log_info("every node has joined");
	audit_when_told(all);
	return 0;
}

int main(int argc, char **argv)
{
	static struct simulation all;
	if (argc == 4)
		all = (struct simulation){ getenv("AIRLOCK_DATABASE"), getenv("AIRLOCK_BLOBS"),
					   getenv("JOIN_TOKEN"),       strtoul(argv[1], NULL, 10),
					   strtoul(argv[2], NULL, 10), strtoul(argv[3], NULL, 10) };
	if (!all.database || !all.bucket || !all.join_token || !all.count ||
	    all.count > NODES_MAX) {
		fputs("usage: simulated-nodes FIRST_NUMBER NODES RUNNING_ON_EACH, in a folder of "
		      "its own, "
		      "with AIRLOCK_DATABASE, AIRLOCK_BLOBS and JOIN_TOKEN set\n",
		      stderr);
		return 2;
	}
	signal(SIGPIPE, SIG_IGN);
	return fiber_run(simulate, &all);
}
