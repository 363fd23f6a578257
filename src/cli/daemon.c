#include "cli/daemon.h"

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
#include "build/builds.h"
#include "build/fetch.h"
#include "cli/enrolment.h"
#include "cli/roles.h"
#include "cli/service.h"
#include "control/accounts.h"
#include "control/images.h"
#include "control/pools.h"
#include "control/templates.h"
#include "http/websocket.h"
#include "store/builds.h"

#define CLUSTER_AWAITED_AT_SHUTDOWN MINUTES(1)

struct daemon {
	struct daemon_setup *setup;
	struct db *db;
	struct node *node;
	struct control *control;
	struct http_server *server;
	struct digest seed;
	struct strings images;
	struct fiber *main;
	bool has_started, stopping, failed;
	struct waitq start_ended;
};

static void give_up(struct daemon *daemon, const struct error *err)
{
	if (daemon->stopping)
		return;
	log_error("%s", err->text);
	daemon->failed = true;
	fiber_interrupt(daemon->main);
}

/* Without root we cannot start another launcher, so we leave that to whoever started us. */
static void watch_launcher(void *arg)
{
	struct daemon *daemon = arg;
	struct error err;
	owned(watch) launcher = watch_new(daemon->setup->launcher_pidfd, &err);
	if (launcher && watch_readable(launcher, NEVER))
		error_set(&err, ERR_INTERNAL, "the launcher has exited");
	give_up(daemon, &err);
}

static int share_seed(void *arg, struct error *err)
{
	struct daemon *daemon = arg;
	return images_share_seed(daemon->control, &daemon->seed, err);
}

static int list_images(void *arg, struct error *err)
{
	struct daemon *daemon = arg;
	return image_list_in_use(daemon->db, &daemon->images, err);
}

static void prepare_node(void *arg)
{
	struct daemon *daemon = arg;
	struct local_options *options = &daemon->setup->node;
	struct error err;
	if (keep_trying("list the images", list_images, daemon, &err) < 0 ||
	    local_node_prepare(daemon->node, options, daemon->seed.hex, &daemon->images, &err) <
		    0 ||
	    (daemon->setup->cluster.db &&
	     keep_trying("put the seed in the bucket", share_seed, daemon, &err) < 0)) {
		give_up(daemon, &err);
		return;
	}
	strings_clear(&daemon->images);
	pools_review_soon();
	membership_report_now(daemon->control);
	fd_close(&options->kernel);
	fd_close(&options->initramfs);
	fd_close(&options->modules);
	fd_close(&options->imager);
	for (size_t i = 0; i < options->program_count; i++)
		fd_close(&options->programs[i].fd);

	struct node_info info;
	control_describe_node(daemon->control, &info);
	bool kvm = text_equal(info.accelerator, "kvm");
	log_line(kvm ? "info" : "warning", "%s", isolation_summary(kvm));
	log_info("ready at %s", daemon->setup->url);
}

static bool is_recorded(void *db, const char *sandbox_id)
{
	scoped(sandbox) sandbox = { 0 };
	struct error err;
	return sandbox_find(db, sandbox_id, &sandbox, &err) == 0 || err.kind != ERR_NOT_FOUND;
}

static int open_public_port(struct daemon *daemon, struct error *err)
{
	struct daemon_setup *setup = daemon->setup;
	explicit_bzero(&setup->admin_key, sizeof(setup->admin_key));
	SSL_CTX *tls =
		setup->tls
			? setup->tls
			: control_open_own_tls(daemon->control,
					       wildcard_domain_of(setup->control.domain).text, err);
	daemon->server =
		!tls ? NULL
		     : http_server_start(setup->listener, tls, setup->tls ? ONLY_TLS : TLS_OR_PLAIN,
					 &every_api, daemon->control, err);
	return daemon->server ? 0 : -1;
}

static int open_node(struct daemon *daemon, struct error *err)
{
	struct daemon_setup *setup = daemon->setup;
	setup->node.is_recorded = is_recorded;
	setup->node.context = daemon->db;
	daemon->node = local_node_open(&setup->node, err);
	if (!daemon->node || local_node_import_image(setup->seed_image, &daemon->seed, err) < 0)
		return -1;
	fd_close(&setup->seed_image);
	fd_close(&setup->node.gateway.program);
	const struct gateway_options *egress = &setup->node.gateway;
	if (fetch_configure(&egress->resolvers, buffer_bytes(&egress->roots), &egress->proxy,
			    egress->proxy_login.len ? buffer_text(&egress->proxy_login) : NULL,
			    err) < 0)
		return -1;
	daemon->control = control_open(daemon->db, daemon->node, &setup->control, err);
	if (!daemon->control || builds_open(daemon->control, err) < 0)
		return -1;
	return fiber_spawn(watch_launcher, daemon, err);
}

/* With a new database, the start would sweep away the images that the old one names. */
static int check_database_is_there(struct error *err)
{
	struct stat status;
	if (!local_node_has_run() || (stat(SQLITE_FILE, &status) == 0 && status.st_size))
		return 0;
	return error_set(err, ERR_PRECONDITION,
			 "private/state/" SQLITE_FILE
			 " in the data folder is missing or empty; put "
			 "it back, or move the data folder away to start afresh");
}

static int start_alone(struct daemon *daemon, struct error *err)
{
	if (is_enrolled())
		return error_set(err, ERR_PRECONDITION,
				 "this data folder is a node's; start it with --role node");
	if (check_database_is_there(err) < 0)
		return -1;
	daemon->db = sqlite_open(SQLITE_FILE, err);
	if (!daemon->db || db_migrate(daemon->db, err) < 0 || open_node(daemon, err) < 0 ||
	    accounts_adopt_admin_key(daemon->control, daemon->setup->admin_key.text, err) < 0 ||
	    templates_publish_seed(daemon->control, &daemon->seed, err) < 0)
		return -1;
	return open_public_port(daemon, err);
}

static int start_as_node(struct daemon *daemon, struct error *err)
{
	struct daemon_setup *setup = daemon->setup;
	daemon->db = setup->cluster.db;
	if (!http_server_start(setup->listener, setup->tls, setup->tls ? ONLY_TLS : ONLY_PLAIN,
			       &native_probes, &daemon->control, err))
		return -1;
	SSL_CTX *identity = role_join_as_node(setup, err);
	if (!identity || open_node(daemon, err) < 0)
		return -1;
	daemon->server = http_server_start(setup->cluster.peer_listener, identity, TLS_FROM_A_PROXY,
					   &every_api, daemon->control, err);
	return daemon->server ? 0 : -1;
}

static int start_as_api(struct daemon *daemon, struct error *err)
{
	daemon->control = role_start_api(daemon->setup, err);
	if (!daemon->control || open_public_port(daemon, err) < 0)
		return -1;
	log_info("ready at %s", daemon->setup->url);
	return 0;
}

static int start(struct daemon *daemon, struct error *err)
{
	if (has_role(daemon->setup, ROLE_API))
		return start_as_api(daemon, err);
	if ((has_role(daemon->setup, ROLE_NODE) ? start_as_node : start_alone)(daemon, err) < 0 ||
	    pools_start(daemon->control, err) < 0)
		return -1;
	log_info("listening at %s; starting a first sandbox", daemon->setup->url);
	return fiber_spawn(prepare_node, daemon, err);
}

static void start_or_give_up(void *arg)
{
	struct daemon *daemon = arg;
	struct error err;
	if (start(daemon, &err) < 0)
		give_up(daemon, &err);
	daemon->has_started = true;
	waitq_wake(&daemon->start_ended);
}

static int ask_systemd(void *answer, struct error *err)
{
	struct path systemctl;
	if (program_find("systemctl", &systemctl)) /* its exit status is 0 only for "running" */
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

static int serve(void *arg)
{
	struct daemon *daemon = arg;
	daemon->main = fiber_self();
	signals_catch((const int[]){ SIGINT, SIGTERM, SIGHUP, SIGPWR, 0 });
	struct error err;
	/* A member may wait long for its cluster, and must heed signals meanwhile. */
	if (!daemon->setup->cluster.db)
		start_or_give_up(daemon);
	else if (fiber_spawn(start_or_give_up, daemon, &err) < 0)
		give_up(daemon, &err);
	if (!daemon->failed)
		service_announce_start();
	int signal_number = signals_next(NEVER);
	fiber_clear_interrupt();
	/* At a shutdown, a node may have been started only to suspend its sandboxes. */
	if (signal_number == SIGPWR && !daemon->has_started)
		waitq_wait(&daemon->start_ended, deadline_in(CLUSTER_AWAITED_AT_SHUTDOWN));
	if (daemon->control && daemon->node && signal_number &&
	    (daemon->setup->cluster.drains_on_exit || host_is_going_down(signal_number))) {
		log_info("%s; suspending sandboxes", daemon->setup->cluster.drains_on_exit
							     ? "leaving the cluster"
							     : "the host is going down");
		if (control_drain(daemon->control, &err) < 0)
			log_error("%s", err.text);
		else
			membership_end(daemon->control);
		fiber_clear_interrupt();
	}

	daemon->stopping = true;
	websockets_close_all(WS_RESTART);
	if (daemon->control) {
		builds_save_logs();
		control_stop(daemon->control);
	}
	uint64_t running = daemon->node ? local_node_leave(daemon->node) : 0;
	if (running)
		log_info("stopped; %" PRIu64
			 " sandboxes run on, and the next start takes them over",
			 running);
	else if (!daemon->failed)
		log_info("stopped");
	return daemon->failed;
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
