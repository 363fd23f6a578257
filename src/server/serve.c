/* `airlock serve` as far as it is root: it opens what the daemon could not, starts the launcher,
 * and gives up root before anything is read from the network. */
#include <errno.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/pidfd.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "base/alloc.h"
#include "base/log.h"
#include "build/words.h"
#include "control/accounts/accounts.h"
#include "http/tls.h"
#include "jail/privilege.h"
#include "net/socket.h"
#include "server/commands.h"
#include "server/daemon.h"
#include "server/data_dir.h"
#include "server/egress_setup.h"
#include "server/installed_files.h"
#include "server/key_files.h"
#include "server/service.h"
#include "wire/imager_protocol.h"
#include "wire/launcher_protocol.h"

#define NOBODY 65534

struct serve_flags {
	const char *data_dir, *listen, *domain, *tls_cert, *tls_key, *vmm, *accel;
	bool allow_emulation;
	uint64_t pool;
	struct part_flags parts;
	struct egress_flags egress;
	struct cluster_flags cluster;
	struct service_flags service;
};

static void read_flags(struct serve_flags *flags, struct local_options *node, char **argv)
{
	*flags = (struct serve_flags){
		.data_dir = DEFAULT_DATA_DIR,
		.listen = DEFAULT_LISTEN,
		.domain = "localhost",
		.vmm = "auto",
		.accel = "auto",
		.pool = 4,
		.cluster = { .lease = 15, .sweep_after = 3600 },
	};
	node->max_sandboxes = 1000;
	node->disk_reserve_mib = 1024;
	// clang-format off
	const struct flag own[] = {
		{ "data-dir", 0, "DIR", "Where everything is kept (default: " DEFAULT_DATA_DIR ")", .text = &flags->data_dir },
		{ "listen", 0, "HOST:PORT", "Where to serve (default: " DEFAULT_LISTEN ")", .text = &flags->listen },
		{ "domain", 0, "NAME", "Ports are at PORT-ID.NAME (default: localhost)",
		  .text = &flags->domain },
		{ "tls-cert", 0, "FILE", "Serve HTTPS with this PEM certificate chain", .text = &flags->tls_cert },
		{ "tls-key", 0, "FILE", "and this PEM key", .text = &flags->tls_key },
		{ "vmm", 0, "NAME", "auto, firecracker or qemu (default: auto)", .text = &flags->vmm },
		{ "accel", 0, "NAME", "auto, kvm or tcg, which is emulation (default: auto)", .text = &flags->accel },
		{ "allow-emulation", 0, NULL, "Emulate even when listening beyond loopback", .on = &flags->allow_emulation },
		{ "pool", 0, "N", "Spare sandboxes to keep warm; 0 for none (default: 4)",
		  .number = &flags->pool },
		{ "max-sandboxes", 0, "N", "How many may run at once (default: 1000)", .number = &node->max_sandboxes },
		{ "max-memory", 0, "SIZE", "Their memory in all (default: 7/8 of the host's)", .mib = &node->memory_mib },
		{ "disk-reserve", 0, "SIZE", "Free disk to keep (default: 1G)",
		  .mib = &node->disk_reserve_mib },
		{ "disk-iops", 0, "N", "Requests a second, per drive (default: no limit)", .number = &node->rates.disk_iops },
		{ "disk-bandwidth", 0, "SIZE", "Bytes a second, per drive (default: no limit)", .mib = &node->rates.disk_mib_per_s },
		{ "network-bandwidth", 0, "SIZE", "Bytes a second, each way; needs Firecracker", .mib = &node->rates.network_mib_per_s },
		{ 0 },
	};
	// clang-format on
	const struct usage usage = {
		.synopsis = "serve [FLAG...]",
		.about = "Runs the server. It starts as root, and gives that up.",
		.tables = { own, SERVICE_FLAGS(flags->service), EGRESS_FLAGS(flags->egress),
			    PART_FLAGS(flags->parts), CLUSTER_FLAGS(flags->cluster),
			    ENGINE_FLAGS(flags->cluster) },
		.from_environment = true,
	};
	flags_parse(&usage, argv);
}

static void add_shell_word(struct buffer *line, const char *word)
{
	bool plain = text_made_of(word, LETTERS DIGITS "_-./:=@,+", 1, SIZE_MAX);
	auto_free char *quoted = word_quote(word);
	buffer_printf(line, " %s", plain ? word : quoted);
}

static bool proxy_has_login(void)
{
	const char *url = getenv("AIRLOCK_UPSTREAM_PROXY");
	return url && strchr(url, '@');
}

static bool may_hold_secret(const char *variable)
{
	return text_after(variable, "AIRLOCK_TOKEN=") ||
	       text_after(variable, "AIRLOCK_DATABASE=") ||
	       text_after(variable, "AIRLOCK_REGISTRY_LOGIN=") ||
	       (text_after(variable, "AIRLOCK_UPSTREAM_PROXY=") && proxy_has_login());
}

static int explain_sudo(const struct strings *arguments)
{
	scoped(buffer) line = { 0 };
	/* sudo drops our variables, and a secret has no place on a command line, which it logs. */
	for (char **variable = environ; *variable; variable++)
		if (text_after(*variable, "AIRLOCK_") && !may_hold_secret(*variable))
			add_shell_word(&line, *variable);
	add_shell_word(&line, own_program().text);
	add_shell_word(&line, "serve");
	for (size_t i = 0; i < arguments->count; i++)
		add_shell_word(&line, arguments->items[i]);
	fprintf(stderr,
		"airlock: the server needs root to build cells, and gives it up at once. Run:\n\n  "
		"sudo%s\n",
		buffer_text(&line));
	if (getenv("AIRLOCK_DATABASE") || getenv("AWS_ACCESS_KEY_ID"))
		fputs("\nwith `sudo -E`, so that it gets the database's and the bucket's "
		      "variables.\n",
		      stderr);
	else if (proxy_has_login())
		fputs("\nwith `sudo -E`, so that it gets AIRLOCK_UPSTREAM_PROXY.\n", stderr);
	return 1;
}

static int open_vmms(const struct serve_flags *flags, struct local_options *node, struct error *err)
{
	bool any_vmm = text_equal(flags->vmm, "auto"), any_accel = text_equal(flags->accel, "auto");
	node->try_kvm = any_accel || text_equal(flags->accel, "kvm");
	node->try_emulation = any_accel || text_equal(flags->accel, "tcg");
	if (!node->try_kvm && !node->try_emulation)
		return error_set(err, ERR_INVALID, "--accel is auto, kvm or tcg, not '%s'",
				 flags->accel);
	for (const struct vmm_driver *const *driver = vmm_drivers; *driver; driver++) {
		if (!any_vmm && !text_equal(flags->vmm, (*driver)->name))
			continue;
		struct vmm_program *program = &node->programs[node->program_count++];
		struct path path;
		program->driver = *driver;
		program->fd = find_vmm(&flags->parts, *driver, &path, &program->why_missing) < 0
				      ? -1
				      : open_part(&path, &program->why_missing);
	}
	if (node->program_count)
		return 0;
	return error_set(err, ERR_INVALID, "--vmm is auto, firecracker or qemu, not '%s'",
			 flags->vmm);
}

static int open_guest(const struct part_flags *parts, struct daemon_setup *setup, struct error *err)
{
	int *fds[GUEST_PART_COUNT] = {
		&setup->node.kernel,
		&setup->node.initramfs,
		&setup->node.modules,
		&setup->seed_image,
	};
	for (enum guest_part part = 0; part < GUEST_PART_COUNT; part++) {
		struct path path;
		*fds[part] =
			find_guest_part(parts, part, &path, err) < 0 ? -1 : open_part(&path, err);
		if (*fds[part] < 0)
			return -1;
	}
	return 0;
}

static bool peers_are_remote(const struct daemon_setup *setup)
{
	struct endpoint own;
	return setup->cluster.db && (endpoint_parse(setup->cluster.membership.self.address, NULL,
						    &own, &(struct error){ 0 }) < 0 ||
				     !endpoint_is_loopback(&own));
}

static int open_listener(const struct serve_flags *flags, struct daemon_setup *setup,
			 struct error *err)
{
	setup->options.domain = flags->domain;
	if (!text_made_of(flags->domain, "abcdefghijklmnopqrstuvwxyz" DIGITS ".-", 1, 200) ||
	    strchr(".-", flags->domain[0]))
		return error_set(err, ERR_INVALID,
				 "--domain must be a host name in lower case, not '%s'",
				 flags->domain);
	if (!flags->tls_cert != !flags->tls_key)
		return error_set(err, ERR_INVALID, "--tls-cert and --tls-key go together");
	setup->tls =
		flags->tls_cert ? tls_server_context(flags->tls_cert, flags->tls_key, err) : NULL;
	if (flags->tls_cert && !setup->tls)
		return -1;
	struct endpoint endpoint;
	if (endpoint_parse(flags->listen, NULL, &endpoint, err) < 0)
		return -1;
	setup->listener = tcp_listen(&endpoint, err);
	if (setup->listener < 0)
		return -1;
	bool loopback = endpoint_is_loopback(&endpoint);
	setup->node.emulation_allowed =
		flags->allow_emulation || (loopback && !peers_are_remote(setup));
	if (!loopback && !setup->tls && !has_role(setup, ROLE_NODE))
		log_warning("listening beyond loopback without TLS: API keys cross the network in "
			    "the clear");

	const char *host = text_equal(endpoint.host, "0.0.0.0") ? "127.0.0.1"
			   : text_equal(endpoint.host, "::")    ? "::1"
								: endpoint.host;
	bool bracketed = strchr(host, ':');
	text_print(setup->url, "%s://%s%s%s:%s", setup->tls ? "https" : "http",
		   bracketed ? "[" : "", host, bracketed ? "]" : "", endpoint.port);
	return 0;
}

static int start_launcher(const struct path *program, const struct data_dir *dir,
			  struct daemon_setup *setup, struct error *err)
{
	int ends[2];
	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
		return error_sys(err, "start the launcher");
	setup->node.launcher = ends[0];
	/* This and the lock were opened after the guest's files, so neither is number 3 or 4. */
	auto_fd int its_end = ends[1];
	posix_spawn_file_actions_t files;
	posix_spawn_file_actions_init(&files);
	posix_spawn_file_actions_adddup2(&files, its_end, LAUNCHER_SOCKET_FD);
	posix_spawn_file_actions_adddup2(&files, dir->lock, LAUNCHER_LOCK_FD);
	posix_spawn_file_actions_addchdir_np(&files, "/");
	pid_t pid;
	errno = posix_spawn(&pid, program->text, &files, NULL,
			    (char **)STRINGS(program->text, path_of("%u", dir->slot).text),
			    environ);
	posix_spawn_file_actions_destroy(&files);
	setup->launcher_pidfd = errno ? -1 : pidfd_open(pid, 0);
	if (setup->launcher_pidfd < 0)
		return error_sys(err, "start %s", program->text);
	return 0;
}

/* It keeps nothing, and needs no root. */
static int prepare_api(const struct serve_flags *flags, struct daemon_setup *setup,
		       struct error *err)
{
	scoped(buffer) key = { 0 };
	if (!flags->egress.master_key)
		return error_set(err, ERR_INVALID, "this role needs --master-key FILE");
	if (flags->cluster.admin_key &&
	    read_secret_file("--admin-key", flags->cluster.admin_key, &key, err) < 0)
		return -1;
	if (key.len &&
	    !text_made_of(text_after(buffer_text(&key), API_KEY_PREFIX), LOWER_HEX, 64, 64))
		return error_set(err, ERR_INVALID,
				 "--admin-key: a key is " API_KEY_PREFIX
				 " and 64 hex digits in lower case");
	text_copy(setup->admin_key.text, buffer_text(&key));
	if (egress_setup_rules(&flags->egress, &setup->options, err) < 0 ||
	    read_master_key(flags->egress.master_key, NULL, &setup->options.master_key, err) < 0 ||
	    open_listener(flags, setup, err) < 0)
		return -1;
	if (geteuid() == 0)
		return privilege_drop(NOBODY, err);
	return 0;
}

static int prepare_machine(const struct serve_flags *flags, struct daemon_setup *setup,
			   struct error *err)
{
	bool is_node = setup->cluster.db;
	struct path launcher;
	struct data_dir dir = { 0 };
	if (open_vmms(flags, &setup->node, err) < 0 ||
	    find_own_program("airlock-launcher", &launcher, err) < 0 ||
	    open_own_program(IMAGER_PROGRAM, &setup->node.imager, err) < 0 ||
	    egress_setup_read(&flags->egress, setup, err) < 0 ||
	    open_guest(&flags->parts, setup, err) < 0 || open_listener(flags, setup, err) < 0 ||
	    data_dir_open(&dir, flags->data_dir, err) < 0 ||
	    start_launcher(&launcher, &dir, setup, err) < 0 ||
	    (!is_node && (data_dir_load_token(&dir, err) < 0 ||
			  data_dir_share_token(&dir, flags->service.token_group, err) < 0 ||
			  read_master_key(flags->egress.master_key, &dir,
					  &setup->options.master_key, err) < 0)) ||
	    data_dir_announce(&dir, setup->url, err) < 0)
		return -1;
	setup->admin_key = dir.admin_key;
	explicit_bzero(&dir.admin_key, sizeof(dir.admin_key));
	return data_dir_enter(&dir, err);
}

static int prepare(const struct serve_flags *flags, struct daemon_setup *setup, struct error *err)
{
	struct rlimit files;
	if (getrlimit(RLIMIT_NOFILE, &files) == 0)
		setrlimit(RLIMIT_NOFILE, &(struct rlimit){ files.rlim_max, files.rlim_max });
	umask(022);
	setup->options.pool_size = lesser(flags->pool, CELLS_MAX);
	if (service_setup(&flags->service, &setup->options.metrics_token, err) < 0 ||
	    cluster_setup_read(&flags->cluster, &setup->cluster, err) < 0)
		return -1;
	return (has_role(setup, ROLE_API) ? prepare_api : prepare_machine)(flags, setup, err);
}

int serve_main(char **argv)
{
	scoped(strings) arguments = { 0 };
	strings_add_all(&arguments, (const char *const *)argv);
	static struct daemon_setup setup;
	static struct serve_flags flags;
	read_flags(&flags, &setup.node, argv);
	if (geteuid() != 0 && !text_equal(flags.cluster.role, role_names[ROLE_API]))
		return explain_sudo(&arguments);
	struct error err;
	if (prepare(&flags, &setup, &err) == 0)
		return daemon_run(&setup);
	if (!text_equal(flags.service.log_format, "json"))
		return fail(&err, 1);
	log_error("%s", err.text);
	return 1;
}
