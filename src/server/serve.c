#include "server/serve.h"

#include <inttypes.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "base/duration.h"
#include "base/log.h"
#include "command/print.h"
#include "control/accounts/accounts.h"
#include "http/tls.h"
#include "jail/privilege.h"
#include "net/socket.h"
#include "server/daemon.h"
#include "server/data_dir.h"
#include "server/egress_setup.h"
#include "server/helpers.h"
#include "server/installed_files.h"
#include "server/key_files.h"
#include "server/service.h"
#include "server/storage.h"
#include "server/sudo_hint.h"
#include "wire/fileserver_protocol.h"
#include "wire/imager_protocol.h"
#include "wire/launcher_protocol.h"

#define NOBODY 65534

struct serve_flags {
	const char *data_dir, *listen, *domain, *tls_cert, *tls_key, *vmm, *accel, *storage;
	const char *volume_dir, *keep_history;
	bool allow_emulation;
	uint64_t pool;
	struct installed_paths paths;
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
		.storage = "auto",
		.keep_history = "30d",
		.pool = 4,
		.cluster = { .lease = 15, .sweep_after = 3600 },
	};
	node->max_sandboxes = 1000;
	node->disk_reserve_mib = 1024;
	// clang-format off
	const struct flag own[] = {
		{ "data-dir", 0, "DIR", "Where everything is kept (default: " DEFAULT_DATA_DIR ")", .text = &flags->data_dir },
		{ "storage", 0, "NAME", STORAGE_CHOICES ": whether disks go in a loop file (default: auto)", .text = &flags->storage },
		{ "volume-dir", 0, "DIR", "Where volumes are kept; in a cluster, a shared file system (default: the data folder)", .text = &flags->volume_dir },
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
		{ "keep-history", 0, "TIME", "How long a deleted sandbox's history stays (default: 30d)", .text = &flags->keep_history },
		{ "max-sandboxes", 0, "N", "How many may run at once (default: 1000)", .number = &node->max_sandboxes },
		{ "max-memory", 0, "SIZE", "Their memory in all (default: 7/8 of the host's)", .mib = &node->memory_mib },
		{ "max-sandbox-cpus", 0, "N", "The vCPUs of one (default: twice the host's CPUs)", .number = &node->largest.vcpu },
		{ "max-sandbox-memory", 0, "SIZE", "The memory of one (default: what fits in --max-memory)", .mib = &node->largest.memory_mib },
		{ "max-sandbox-disk", 0, "SIZE", "The disk of one (default: the host's, and at least 128G)", .mib = &node->largest.disk_mib },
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
			    INSTALLED_PATH_FLAGS(flags->paths), CLUSTER_FLAGS(flags->cluster),
			    STORAGE_FLAGS(flags->cluster) },
		.from_environment = true,
	};
	flags_parse(&usage, argv);
}

/* A VMM that is missing is no error yet, since another may work. */
static void open_vmm(const struct installed_paths *paths, const struct vmm_driver *driver,
		     struct vmm_program *program)
{
	struct path path;
	program->driver = driver;
	program->fd = -1;
	if (find_vmm(paths, driver, &path, &program->why_missing) == 0)
		program->fd = open_installed_file(&path, &program->why_missing);
}

static int open_vmms(const struct serve_flags *flags, struct local_options *node, struct error *err)
{
	node->try_kvm = text_among(flags->accel, STRINGS("auto", "kvm"));
	node->try_emulation = text_among(flags->accel, STRINGS("auto", "tcg"));
	if (!node->try_kvm && !node->try_emulation)
		return error_set(err, ERR_INVALID, "--accel is auto, kvm or tcg, not '%s'",
				 flags->accel);
	for (const struct vmm_driver *const *driver = vmm_drivers; *driver; driver++)
		if (text_among(flags->vmm, STRINGS("auto", (*driver)->name)))
			open_vmm(&flags->paths, *driver, &node->programs[node->program_count++]);
	if (!node->program_count)
		return error_set(err, ERR_INVALID, "--vmm is auto, firecracker or qemu, not '%s'",
				 flags->vmm);
	return 0;
}

static int open_guest(const struct installed_paths *paths, struct daemon_setup *setup,
		      struct error *err)
{
	int *fds[GUEST_FILE_COUNT] = {
		&setup->node.kernel,
		&setup->node.initramfs,
		&setup->node.modules,
		&setup->seed_image,
	};
	for (enum guest_file file = 0; file < GUEST_FILE_COUNT; file++) {
		struct path path;
		if (find_guest_file(paths, file, &path, err) < 0)
			return -1;
		*fds[file] = open_installed_file(&path, err);
		if (*fds[file] < 0)
			return -1;
	}
	return 0;
}

static bool peers_are_remote(const struct daemon_setup *setup)
{
	if (!setup->cluster.db)
		return false;
	const char *address = setup->cluster.membership.self.address;
	struct endpoint own;
	if (endpoint_parse(address, NULL, &own, &(struct error){ 0 }) < 0)
		return true;
	return !endpoint_is_loopback(&own);
}

static int check_domain(const char *domain, struct error *err)
{
	if (!text_made_of(domain, "abcdefghijklmnopqrstuvwxyz" DIGITS ".-", 1, 200) ||
	    strchr(".-", domain[0]))
		return error_set(err, ERR_INVALID,
				 "--domain must be a host name in lower case, not '%s'", domain);
	return 0;
}

static int load_certificate(const struct serve_flags *flags, struct daemon_setup *setup,
			    struct error *err)
{
	if (!flags->tls_cert && !flags->tls_key)
		return 0;
	if (!flags->tls_cert || !flags->tls_key)
		return error_set(err, ERR_INVALID, "--tls-cert and --tls-key go together");
	setup->tls = tls_server_context(flags->tls_cert, flags->tls_key, err);
	return setup->tls ? 0 : -1;
}

/* A server that listens on every address is reached over loopback. */
static void set_url(struct daemon_setup *setup, const struct endpoint *endpoint)
{
	const char *scheme = setup->tls ? "https" : "http";
	const char *host = endpoint->host;
	if (text_equal(host, "0.0.0.0"))
		host = "127.0.0.1";
	else if (text_equal(host, "::"))
		host = "::1";
	if (strchr(host, ':'))
		text_print(setup->url, "%s://[%s]:%s", scheme, host, endpoint->port);
	else
		text_print(setup->url, "%s://%s:%s", scheme, host, endpoint->port);
}

static int open_listener(const struct serve_flags *flags, struct daemon_setup *setup,
			 struct error *err)
{
	struct endpoint endpoint;
	if (check_domain(flags->domain, err) < 0 || load_certificate(flags, setup, err) < 0 ||
	    endpoint_parse(flags->listen, NULL, &endpoint, err) < 0)
		return -1;
	setup->listener = tcp_listen(&endpoint, err);
	if (setup->listener < 0)
		return -1;
	setup->options.domain = flags->domain;
	if (!duration_parse(flags->keep_history, &setup->options.history_kept_ms))
		return error_set(err, ERR_INVALID,
				 "--keep-history takes a time such as 1s, 12h or 30d");
	set_url(setup, &endpoint);

	bool is_loopback = endpoint_is_loopback(&endpoint);
	setup->node.emulation_allowed =
		flags->allow_emulation || (is_loopback && !peers_are_remote(setup));
	if (!is_loopback && !setup->tls && !has_role(setup, ROLE_NODE))
		log_warning("listening beyond loopback without TLS: API keys cross the network in "
			    "the clear");
	return 0;
}

static int read_admin_key(const char *path, struct secret *key, struct error *err)
{
	if (!path)
		return 0;
	scoped(buffer) text = { 0 };
	if (read_secret_file("--admin-key", path, &text, err) < 0)
		return -1;
	const char *digits = text_after(buffer_text(&text), API_KEY_PREFIX);
	if (!text_made_of(digits, LOWER_HEX, 64, 64))
		return error_set(err, ERR_INVALID,
				 "--admin-key: a key is " API_KEY_PREFIX
				 " and 64 hex digits in lower case");
	text_copy(key->text, buffer_text(&text));
	return 0;
}

/* An API server has no data folder, and needs no root. */
static int prepare_api(const struct serve_flags *flags, struct daemon_setup *setup,
		       struct error *err)
{
	if (!flags->egress.master_key)
		return error_set(err, ERR_INVALID, "this role needs --master-key FILE");
	if (read_admin_key(flags->cluster.admin_key, &setup->admin_key, err) < 0 ||
	    egress_setup_settings(&flags->egress, setup, err) < 0 ||
	    read_master_key(flags->egress.master_key, NULL, &setup->options.master_key, err) < 0 ||
	    open_listener(flags, setup, err) < 0)
		return -1;
	if (geteuid() == 0)
		return privilege_drop(NOBODY, err);
	return 0;
}

/* A single machine keeps its admin key and its master key in the data folder. */
static int load_own_keys(const struct serve_flags *flags, struct data_dir *dir,
			 struct daemon_setup *setup, struct error *err)
{
	if (data_dir_load_token(dir, err) < 0 ||
	    data_dir_share_token(dir, flags->service.token_group, err) < 0 ||
	    read_master_key(flags->egress.master_key, dir, &setup->options.master_key, err) < 0)
		return -1;
	setup->admin_key = dir->admin_key;
	explicit_bzero(&dir->admin_key, sizeof(dir->admin_key));
	return 0;
}

static int open_storage(const struct serve_flags *flags, enum storage_choice choice,
			const struct data_dir *dir, struct daemon_setup *setup, struct error *err)
{
	scoped(loopfs) fs = LOOPFS_CLOSED;
	setup->resizer_pidfd = -1;
	if (storage_open(dir, choice, setup->node.disk_reserve_mib, &fs, err) < 0)
		return -1;
	if (fs.root < 0)
		return 0;
	return resizer_start(dir, &fs, flags->service.log_format, setup, err);
}

/* A ceiling below the default size would refuse every plain create, and every build. */
static int check_ceiling(const char *flag, uint64_t mib, uint64_t default_mib, struct error *err)
{
	if (mib && mib < default_mib)
		return error_set(err, ERR_INVALID,
				 "%s must be at least %" PRIu64 "M, which a sandbox has by default",
				 flag, default_mib);
	return 0;
}

static int check_ceilings(const struct vm_size *largest, struct error *err)
{
	const struct vm_size *usual = &default_vm_size;
	if (check_ceiling("--max-sandbox-memory", largest->memory_mib, usual->memory_mib, err) < 0)
		return -1;
	return check_ceiling("--max-sandbox-disk", largest->disk_mib, usual->disk_mib, err);
}

/* For the roles that run sandboxes: a single machine, and a node. */
static int prepare_machine(const struct serve_flags *flags, struct daemon_setup *setup,
			   struct error *err)
{
	enum storage_choice storage;
	if (storage_choice_parse(flags->storage, &storage, err) < 0 ||
	    check_ceilings(&setup->node.largest, err) < 0 ||
	    open_vmms(flags, &setup->node, err) < 0 ||
	    open_own_program(IMAGER_PROGRAM, &setup->node.imager, err) < 0 ||
	    open_own_program(FILESERVER_PROGRAM, &setup->node.fileserver, err) < 0 ||
	    egress_setup_read(&flags->egress, setup, err) < 0 ||
	    open_guest(&flags->paths, setup, err) < 0 || open_listener(flags, setup, err) < 0)
		return -1;

	struct data_dir dir = { 0 };
	if (data_dir_open(&dir, flags->data_dir, err) < 0)
		return -1;
	setup->node.has_volume_dir = flags->volume_dir;
	if (launcher_start(&dir, flags->volume_dir, setup, err) < 0)
		return -1;
	if (open_storage(flags, storage, &dir, setup, err) < 0)
		return -1;
	if (!has_role(setup, ROLE_NODE) && load_own_keys(flags, &dir, setup, err) < 0)
		return -1;
	if (data_dir_write_url(&dir, setup->url, err) < 0)
		return -1;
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
	if (has_role(setup, ROLE_API))
		return prepare_api(flags, setup, err);
	return prepare_machine(flags, setup, err);
}

int serve_main(char **argv)
{
	scoped(strings) arguments = { 0 };
	strings_add_all(&arguments, (const char *const *)argv);
	static struct daemon_setup setup;
	static struct serve_flags flags;
	read_flags(&flags, &setup.node, argv);
	if (geteuid() != 0 && !text_equal(flags.cluster.role, role_names[ROLE_API])) {
		print_sudo_hint(&arguments);
		return 1;
	}

	struct error err;
	if (prepare(&flags, &setup, &err) == 0)
		return daemon_run(&setup);
	if (!text_equal(flags.service.log_format, "json"))
		return fail(&err, 1);
	log_error("%s", err.text);
	return 1;
}
