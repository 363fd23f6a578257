#include "server/daemon.h"

#include <inttypes.h>
#include <malloc.h>
#include <signal.h>
#include <sys/stat.h>

#include "api/front.h"
#include "api/ingress/names.h"
#include "api/native/api.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/log.h"
#include "base/signals.h"
#include "base/subprocess.h"
#include "control/egress/fetch.h"
#include "http/websocket.h"
#include "server/api_role.h"
#include "server/cluster_entry.h"
#include "server/node_identity.h"
#include "server/node_role.h"
#include "server/service.h"
#include "server/single_role.h"
#include "store/sql/sqlite.h"
#include "store/tables/migrations.h"

#define CLUSTER_AWAITED_AT_SHUTDOWN MINUTES(1)

struct daemon {
	struct daemon_setup *setup;
	struct db *db;
	struct node *node; /* NULL on an API server */
	struct digest seed;
	struct strings images;

	/* One of these three roles is in use. The two pointers are NULL until it is open. */
	struct parts single;
	struct node_role as_node;
	struct api_role as_api;
	struct parts *parts;
	const struct services *services;

	struct fiber *main;
	bool start_has_ended, is_stopping, has_failed;
	struct waitq start_ended;
};

/* Logs the error, and has the main fiber stop the server. */
static void fail_daemon(struct daemon *daemon, const struct error *err)
{
	if (daemon->is_stopping)
		return;
	log_error("%s", err->text);
	daemon->has_failed = true;
	fiber_interrupt(daemon->main);
}

/* Without root we cannot start another helper, so we leave that to whoever started us. */
static void watch_helper(struct daemon *daemon, int pidfd, const char *name)
{
	struct error err;
	owned(watch) helper = watch_new(pidfd, &err);
	if (helper && watch_readable(helper, NEVER))
		error_set(&err, ERR_INTERNAL, "the %s has exited", name);
	fail_daemon(daemon, &err);
}

static void watch_launcher(void *arg)
{
	struct daemon *daemon = arg;
	watch_helper(daemon, daemon->setup->launcher_pidfd, "launcher");
}

static void watch_resizer(void *arg)
{
	struct daemon *daemon = arg;
	watch_helper(daemon, daemon->setup->resizer_pidfd, "resizer");
}

static int share_seed(void *arg, struct error *err)
{
	struct daemon *daemon = arg;
	return node_role_share_seed(&daemon->as_node, &daemon->seed, err);
}

static int list_images(void *arg, struct error *err)
{
	struct daemon *daemon = arg;
	return image_list_in_use(daemon->db, &daemon->images, err);
}

static void close_installed_files(struct local_options *options)
{
	fd_close(&options->kernel);
	fd_close(&options->initramfs);
	fd_close(&options->modules);
	fd_close(&options->imager);
	fd_close(&options->fileserver);
	for (size_t i = 0; i < options->program_count; i++)
		fd_close(&options->programs[i].fd);
}

static int prepare_node(struct daemon *daemon, struct error *err)
{
	struct local_options *options = &daemon->setup->node;
	if (retry_while_unavailable("list the images", list_images, daemon, err) < 0 ||
	    local_node_prepare(daemon->node, options, daemon->seed.hex, &daemon->images, err) < 0)
		return -1;
	strings_clear(&daemon->images);
	close_installed_files(options);

	if (has_role(daemon->setup, ROLE_NODE)) {
		if (retry_while_unavailable("put the seed in the bucket", share_seed, daemon, err) <
		    0)
			return -1;
		membership_report_now(&daemon->setup->cluster.membership);
	}
	pools_review_soon(daemon->parts->pools);
	return 0;
}

static void become_ready(void *arg)
{
	struct daemon *daemon = arg;
	struct error err;
	if (prepare_node(daemon, &err) < 0) {
		fail_daemon(daemon, &err);
		return;
	}
	struct node_info info;
	node_describe(daemon->node, &info);
	bool kvm = text_equal(info.accelerator, "kvm");
	log_line(kvm ? "info" : "warning", "%s", isolation_summary(kvm));
	log_info("ready at %s", daemon->setup->url);
}

/* A sandbox counts as recorded unless the database is sure that it is not. */
static bool is_recorded(void *db, const char *sandbox_id)
{
	scoped(sandbox) sandbox = { 0 };
	struct error err;
	return sandbox_find(db, sandbox_id, &sandbox, &err) == 0 || err.kind != ERR_NOT_FOUND;
}

static void use_parts(struct daemon *daemon, struct parts *parts)
{
	daemon->parts = parts;
	daemon->services = &parts->services;
}

static int adopt_admin_key(struct daemon *daemon, struct error *err)
{
	struct secret *key = &daemon->setup->admin_key;
	if (key->text[0] && accounts_adopt_admin_key(&daemon->parts->accounts, key->text, err) < 0)
		return -1;
	explicit_bzero(key, sizeof(*key));
	return 0;
}

/* Without --tls-cert, the server issues itself a certificate for loopback and its domain. */
static SSL_CTX *open_own_tls(struct daemon *daemon, struct error *err)
{
	const struct server_options *options = &daemon->setup->options;
	struct port_name domain = wildcard_domain_of(options->domain);
	const struct authority *own =
		authority_open_for_server(daemon->db, &options->master_key, domain.text, err);
	if (!own)
		return NULL;
	daemon->parts->services.own_certificate = authority_root(own);
	return authority_tls_context(own);
}

static int open_public_port(struct daemon *daemon, struct error *err)
{
	struct daemon_setup *setup = daemon->setup;
	SSL_CTX *tls = setup->tls ? setup->tls : open_own_tls(daemon, err);
	if (!tls)
		return -1;
	enum http_privacy privacy = setup->tls ? ONLY_TLS : TLS_OR_PLAIN;
	if (!http_server_start(setup->listener, tls, privacy, &every_api, &daemon->parts->services,
			       err))
		return -1;
	return 0;
}

static int configure_fetching(const struct daemon_setup *setup, struct error *err)
{
	const struct gateway_options *egress = &setup->node.gateway;
	const char *login = egress->proxy_login.len ? buffer_text(&egress->proxy_login) : NULL;
	return fetch_configure(&egress->resolvers, buffer_bytes(&egress->roots), &egress->proxy,
			       login, err);
}

static int open_node(struct daemon *daemon, const char *id, struct error *err)
{
	struct daemon_setup *setup = daemon->setup;
	setup->node.id = id;
	setup->node.is_recorded = is_recorded;
	setup->node.context = daemon->db;
	daemon->node = local_node_open(&setup->node, err);
	if (!daemon->node || local_node_import_image(setup->seed_image, &daemon->seed, err) < 0)
		return -1;
	fd_close(&setup->seed_image);
	fd_close(&setup->node.gateway.program);
	return configure_fetching(setup, err);
}

static int start_first_sandbox(struct daemon *daemon, struct error *err)
{
	if (fiber_spawn(watch_launcher, daemon, err) < 0)
		return -1;
	if (daemon->setup->resizer_pidfd >= 0 && fiber_spawn(watch_resizer, daemon, err) < 0)
		return -1;
	log_info("listening at %s; starting a first sandbox", daemon->setup->url);
	return fiber_spawn(become_ready, daemon, err);
}

/* With a new database, the start would sweep away the images that the old one names. */
static int check_database_is_there(struct error *err)
{
	struct stat status;
	if (!local_node_has_run())
		return 0;
	if (stat(SQLITE_FILE, &status) == 0 && status.st_size > 0)
		return 0;
	return error_set(err, ERR_PRECONDITION,
			 "private/state/" SQLITE_FILE
			 " in the data folder is missing or empty; put "
			 "it back, or move the data folder away to start afresh");
}

static int start_alone(struct daemon *daemon, struct error *err)
{
	if (node_identity_exists())
		return error_set(err, ERR_PRECONDITION,
				 "this data folder is a node's; start it with --role node");
	if (check_database_is_there(err) < 0)
		return -1;
	daemon->db = sqlite_open(SQLITE_FILE, err);
	if (!daemon->db || db_migrate(daemon->db, err) < 0 ||
	    open_node(daemon, LOCAL_NODE, err) < 0)
		return -1;
	struct parts *parts = &daemon->single;
	if (single_role_open(parts, daemon->db, daemon->node, &daemon->setup->options, err) < 0)
		return -1;
	use_parts(daemon, parts);
	if (adopt_admin_key(daemon, err) < 0 || single_role_start(parts, &daemon->seed, err) < 0 ||
	    open_public_port(daemon, err) < 0)
		return -1;
	return start_first_sandbox(daemon, err);
}

static int start_as_node(struct daemon *daemon, struct error *err)
{
	struct daemon_setup *setup = daemon->setup;
	struct cluster_setup *cluster = &setup->cluster;
	daemon->db = cluster->db;
	if (!http_server_start(setup->listener, setup->tls, setup->tls ? ONLY_TLS : ONLY_PLAIN,
			       &native_probes, &daemon->services, err))
		return -1;
	SSL_CTX *identity = enter_as_node(setup, err);
	if (!identity || open_node(daemon, cluster->membership.self.id, err) < 0)
		return -1;
	struct node_role *role = &daemon->as_node;
	role->cache.size_mib = cluster->cache_mib;
	if (node_role_open(role, &cluster->membership, daemon->node, cluster->remote,
			   &setup->options, err) < 0)
		return -1;
	use_parts(daemon, &role->parts);
	if (node_role_start(role, cluster->peer_listener, identity, err) < 0)
		return -1;
	return start_first_sandbox(daemon, err);
}

static int start_as_api(struct daemon *daemon, struct error *err)
{
	struct daemon_setup *setup = daemon->setup;
	struct api_role *role = &daemon->as_api;
	daemon->db = setup->cluster.db;
	role->identity = enter_as_api_server(setup, &role->inbox, err);
	if (!role->identity)
		return -1;
	role->membership = &setup->cluster.membership;
	role->remote = setup->cluster.remote;
	role->sweep_after_ms = setup->cluster.sweep_after_ms;
	if (configure_fetching(setup, err) < 0)
		return -1;
	if (api_role_start(role, &setup->options, err) < 0)
		return -1;
	use_parts(daemon, &role->parts);
	if (adopt_admin_key(daemon, err) < 0 || open_public_port(daemon, err) < 0)
		return -1;
	log_info("ready at %s", setup->url);
	return 0;
}

static int start(struct daemon *daemon, struct error *err)
{
	if (has_role(daemon->setup, ROLE_API))
		return start_as_api(daemon, err);
	if (has_role(daemon->setup, ROLE_NODE))
		return start_as_node(daemon, err);
	return start_alone(daemon, err);
}

static void start_or_fail(void *arg)
{
	struct daemon *daemon = arg;
	struct error err;
	if (start(daemon, &err) < 0)
		fail_daemon(daemon, &err);
	daemon->start_has_ended = true;
	waitq_wake(&daemon->start_ended);
}

static int ask_systemd(void *answer, struct error *err)
{
	struct path systemctl;
	/* The exit status is ignored, because it is 0 only for "running". */
	if (program_find("systemctl", &systemctl))
		subprocess_run(STRINGS(systemctl.text, "is-system-running"), answer, err);
	return 0;
}

/* A restart of the server and a shutdown of the host both come as SIGTERM. */
static bool host_is_going_down(int signal_number)
{
	scoped(buffer) answer = { 0 };
	if (signal_number == SIGTERM)
		fiber_offload(ask_systemd, &answer, &(struct error){ 0 });
	return signal_number == SIGPWR || text_after(buffer_text(&answer), "stopping");
}

static void hibernate_if_asked(struct daemon *daemon, int signal_number)
{
	struct cluster_setup *cluster = &daemon->setup->cluster;
	if (!cluster->drains_on_exit && !host_is_going_down(signal_number))
		return;
	log_info("%s; suspending sandboxes",
		 cluster->drains_on_exit ? "leaving the cluster" : "the host is going down");
	struct error err;
	if (parts_hibernate(daemon->parts, &err) < 0)
		log_error("%s", err.text);
	else if (has_role(daemon->setup, ROLE_NODE))
		membership_end(&cluster->membership);
	fiber_clear_interrupt();
}

static void stop(struct daemon *daemon)
{
	daemon->is_stopping = true;
	websockets_close_all(WS_RESTART);
	if (daemon->parts)
		parts_stop(daemon->parts);
	uint64_t running = daemon->node ? local_node_leave(daemon->node) : 0;
	if (running)
		log_info("stopped; %" PRIu64
			 " sandboxes run on, and the next start takes them over",
			 running);
	else if (!daemon->has_failed)
		log_info("stopped");
}

static int serve(void *arg)
{
	struct daemon *daemon = arg;
	daemon->main = fiber_self();
	signals_catch((const int[]){ SIGINT, SIGTERM, SIGHUP, SIGPWR, 0 });
	struct error err;
	/* A member may wait long for its cluster, and must handle signals meanwhile. */
	if (!daemon->setup->cluster.db)
		start_or_fail(daemon);
	else if (fiber_spawn(start_or_fail, daemon, &err) < 0)
		fail_daemon(daemon, &err);
	if (!daemon->has_failed)
		service_notify_ready();

	int signal_number = signals_next(NEVER);
	fiber_clear_interrupt();
	/* At a shutdown, a node may have been started only to suspend its sandboxes. */
	if (signal_number == SIGPWR && !daemon->start_has_ended)
		waitq_wait(&daemon->start_ended, deadline_in(CLUSTER_AWAITED_AT_SHUTDOWN));
	if (daemon->parts && daemon->node && signal_number)
		hibernate_if_asked(daemon, signal_number);
	stop(daemon);
	return daemon->has_failed ? 1 : 0;
}

int daemon_run(struct daemon_setup *setup)
{
	static struct daemon daemon;
	daemon.setup = setup;
	/* Commits must not queue behind a few long copies. */
	setenv("UV_THREADPOOL_SIZE", "32", false);
	/* Otherwise the heap would shrink and grow with each piece of a transfer. */
	mallopt(M_TRIM_THRESHOLD, MIB(16));
	mallopt(M_MMAP_THRESHOLD, MIB(4));
	return fiber_run(serve, &daemon);
}
