#include "cli/daemon.h"

#include <inttypes.h>
#include <malloc.h>
#include <signal.h>

#include "api/front.h"
#include "api/ingress/names.h"
#include "base/fd.h"
#include "base/file.h"
#include "base/log.h"
#include "base/subprocess.h"
#include "build/builds.h"
#include "build/fetch.h"
#include "control/accounts.h"
#include "control/pools.h"
#include "control/templates.h"
#include "http/websocket.h"
#include "store/builds.h"

struct daemon {
	struct daemon_setup *setup;
	struct db *db;
	struct node *node;
	struct control *control;
	struct http_server *server;
	struct digest seed;
	struct fiber *main;
	bool stopping, failed;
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

static void prepare_node(void *arg)
{
	struct daemon *daemon = arg;
	struct local_options *options = &daemon->setup->node;
	scoped(strings) images = { 0 };
	struct error err;
	if (image_list_in_use(daemon->db, &images, &err) < 0 ||
	    local_node_prepare(daemon->node, options, daemon->seed.hex, &images, &err) < 0) {
		give_up(daemon, &err);
		return;
	}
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

static int start(struct daemon *daemon, struct error *err)
{
	struct daemon_setup *setup = daemon->setup;
	daemon->db = sqlite_open("airlock.db", err);
	if (!daemon->db || db_migrate(daemon->db, err) < 0)
		return -1;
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
	if (!daemon->control ||
	    accounts_adopt_admin_key(daemon->control, setup->admin_key.text, err) < 0 ||
	    templates_publish_seed(daemon->control, &daemon->seed, err) < 0 ||
	    builds_open(daemon->control, err) < 0 || pools_start(daemon->control, err) < 0)
		return -1;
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
	if (!daemon->server || fiber_spawn(watch_launcher, daemon, err) < 0)
		return -1;
	log_info("listening at %s; starting a first sandbox", setup->url);
	return fiber_spawn(prepare_node, daemon, err);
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
	if (start(daemon, &err) < 0)
		give_up(daemon, &err);
	int signal_number = signals_next(NEVER);
	fiber_clear_interrupt();
	if (daemon->control && host_is_going_down(signal_number)) {
		log_info("the host is going down; suspending sandboxes");
		if (control_drain(daemon->control, &err) < 0)
			log_error("%s", err.text);
		fiber_clear_interrupt();
	}

	daemon->stopping = true;
	websockets_close_all(WS_RESTART);
	if (daemon->control)
		control_stop(daemon->control);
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
	/* Transfers pass through the heap, which would otherwise shrink and grow with each piece.
	 */
	mallopt(M_TRIM_THRESHOLD, MIB(16));
	mallopt(M_MMAP_THRESHOLD, MIB(4));
	return fiber_run(serve, &daemon);
}
