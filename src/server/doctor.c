#include "server/doctor.h"

#include <errno.h>
#include <linux/magic.h>
#include <sched.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/mount.h>
#include <sys/vfs.h>
#include <sys/wait.h>

#include "base/subprocess.h"
#include "command/print.h"
#include "launcher/cgroup.h"
#include "loopfs/loopfs.h"
#include "server/data_dir.h"
#include "server/installed_files.h"
#include "wire/storage_layout.h"

#define COST_OF_COPYING \
	"each snapshot and each child of a fork takes as much time and room as its sandbox holds"

enum verdict { GOOD, NOTE, MISSING };

struct report {
	struct installed_paths paths;
	json_t *checks;
	bool is_healthy;
};

PRINTF(4, 5)
static void add(struct report *report, const char *name, enum verdict verdict, const char *format,
		...)
{
	static const char *const words[] = {
		[GOOD] = "ok", [NOTE] = "note", [MISSING] = "missing"
	};
	char detail[1024];
	va_list args;
	va_start(args, format);
	vsnprintf(detail, sizeof(detail), format, args);
	va_end(args);
	json_array_append_new(report->checks,
			      json_pack("{ss ss so}", "check", name, "status", words[verdict],
					"detail", json_text_or_null(detail)));
	if (verdict == MISSING)
		report->is_healthy = false;
}

static int enter_namespaces(void)
{
	if (unshare(CLONE_NEWPID | CLONE_NEWNS | CLONE_NEWNET | CLONE_NEWIPC | CLONE_NEWUTS) < 0)
		return -1;
	return mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL);
}

static bool can_create_namespaces(void)
{
	pid_t child = fork();
	if (child < 0)
		return false;
	if (child == 0)
		_exit(enter_namespaces() < 0 ? 1 : 0);
	int status;
	return waitpid(child, &status, 0) == child && status == 0;
}

static void check_kernel(struct report *report)
{
	if (mount_setattr(-1, "", 0, NULL, 0) < 0 && errno == ENOSYS)
		add(report, "linux", MISSING, "cells need Linux 5.12 or newer: upgrade the kernel");
	else
		add(report, "linux", GOOD, "5.12 or newer");
}

static void check_namespaces(struct report *report)
{
	if (geteuid() != 0)
		add(report, "namespaces", NOTE, "only root can check them: run `sudo %s doctor`",
		    own_program().text);
	else if (can_create_namespaces())
		add(report, "namespaces", GOOD, "can be created");
	else
		add(report, "namespaces", MISSING,
		    "cannot be created: run on the host, or give the container --privileged");
}

static void check_cgroups(struct report *report)
{
	struct error err;
	int version = cgroups_version(&err);
	const char *folder = version == 2 ? "/sys/fs/cgroup" : "/sys/fs/cgroup/cpu";
	if (version < 0)
		add(report, "cgroups", MISSING, "%s: mount cgroups there with cpu, memory and pids",
		    err.text);
	else if (access(folder, W_OK) < 0 && errno == EROFS)
		add(report, "cgroups", MISSING,
		    "read-only: give the container --privileged --cgroupns=host");
	else
		add(report, "cgroups", GOOD, "version %d", version);
}

static void check_tun(struct report *report)
{
	if (file_exists(AT_FDCWD, "/dev/net/tun"))
		add(report, "tun", GOOD, "/dev/net/tun");
	else
		add(report, "tun", MISSING,
		    "no /dev/net/tun: run `sudo modprobe tun`, or give the container `--device "
		    "/dev/net/tun`");
}

/* Only loading the rules shows whether the kernel has their modules. */
static void check_firewall(struct report *report)
{
	struct error err;
	struct path launcher;
	if (geteuid() != 0) {
		add(report, "nftables", NOTE, "only root can check it");
		return;
	}
	if (find_own_program("airlock-launcher", &launcher, &err) < 0)
		return; /* check_own_programs reports that */
	scoped(buffer) why = { 0 };
	if (subprocess_run(STRINGS(launcher.text, "--try-network"), &why, &err) == 0) {
		add(report, "nftables", GOOD, "a cell's firewall loads");
		return;
	}
	const char *text = why.len ? buffer_text(&why) : err.text;
	add(report, "nftables", MISSING, "%.*s", (int)strcspn(text, "\n"), text);
}

static void check_own_programs(struct report *report)
{
	static const char *const programs[] = { "launcher", "gateway", "imager", "resizer" };
	FOREACH(name, programs) {
		struct error err;
		struct path path;
		if (find_own_program(path_of("airlock-%s", *name).text, &path, &err) < 0)
			add(report, *name, MISSING, "%s", err.text);
		else
			add(report, *name, GOOD, "%s", path.text);
	}
}

static void check_guest_image(struct report *report)
{
	struct error err;
	struct path path;
	for (enum guest_file file = 0; file < GUEST_FILE_COUNT; file++) {
		if (find_guest_file(&report->paths, file, &path, &err) < 0) {
			add(report, "guest image", MISSING, "%s", err.text);
			return;
		}
	}
	add(report, "guest image", GOOD, "%s", path.text);
}

static void check_mke2fs(struct report *report)
{
	struct path path;
	if (program_find("mke2fs", &path))
		add(report, "mke2fs", GOOD, "%s", path.text);
	else
		add(report, "mke2fs", MISSING, "run `sudo apt-get install e2fsprogs`");
}

/* Returns whether the host offers KVM. */
static bool check_kvm(struct report *report)
{
	struct error why;
	if (kvm_check(&why) < 0) {
		add(report, "kvm", NOTE, "%s", why.text);
		return false;
	}
	add(report, "kvm", GOOD, "offered; a server proves it with a boot");
	return true;
}

/* Returns whether the VMM is installed, in a version that works. */
static bool check_vmm(struct report *report, const struct vmm_driver *driver,
		      enum verdict if_absent)
{
	struct error err;
	struct path path;
	char version[32];
	if (find_vmm(&report->paths, driver, &path, &err) < 0) {
		add(report, driver->name, if_absent, "%s", err.text);
		return false;
	}
	if (vmm_check_version(driver, path.text, version, sizeof(version), &err) < 0) {
		add(report, driver->name, if_absent, "%s: %s", err.text, driver->how_to_install);
		return false;
	}
	add(report, driver->name, GOOD, "%s, at %s", version, path.text);
	return true;
}

/* Returns the VMM that a server would try first, or NULL. */
static const struct vmm_driver *check_vmms(struct report *report, bool kvm)
{
	const struct vmm_driver *best = NULL;
	for (size_t i = 0; vmm_drivers[i]; i++) {
		const struct vmm_driver *driver = vmm_drivers[i];
		bool is_last_chance = !best && !vmm_drivers[i + 1];
		bool is_installed = check_vmm(report, driver, is_last_chance ? MISSING : NOTE);
		if (!best && is_installed && (kvm || driver->can_emulate))
			best = driver;
	}
	return best;
}

/* From Firecracker's guide to production hosts; they hold for QEMU as well. */
static void check_hardening(struct report *report)
{
	static const struct {
		const char *name, *file, *bad, *advice;
	} settings[] = {
		{ "smt", "/sys/devices/system/cpu/smt/active", "1",
		  "on, so guests share cores: to keep tenants apart, boot with `nosmt`" },
		{ "ksm", "/sys/kernel/mm/ksm/run", "1",
		  "on, which can leak memory contents: write 0 to /sys/kernel/mm/ksm/run" },
		{ "swap", "/proc/swaps", "\n/",
		  "on; cells are kept out of it, the daemon is not: run `sudo swapoff -a`" },
		{ "kvm timer", "/sys/module/kvm/parameters/min_timer_period_us", "200\n",
		  "a guest's timer can cost CPU outside its cgroup: raise the kvm module's "
		  "min_timer_period_us" },
	};
	FOREACH(setting, settings) {
		scoped(buffer) value = { 0 };
		struct error absent;
		if (file_read(AT_FDCWD, setting->file, &value, &absent) == 0 &&
		    strstr(buffer_text(&value), setting->bad))
			add(report, setting->name, NOTE, "%s", setting->advice);
	}
}

/* The data folder may not be there yet, so this is its deepest ancestor that is. */
static struct path existing_ancestor(const char *path)
{
	struct path folder = path_of("%s", path);
	while (!file_exists(AT_FDCWD, folder.text)) {
		char *slash = strrchr(folder.text, '/');
		if (!slash)
			break;
		if (slash == folder.text)
			return path_of("/");
		*slash = 0;
	}
	return folder;
}

static bool links_into_loop_file(const char *data_dir)
{
	struct path link = path_of("%s/private/state/machines", data_dir);
	struct path target = { 0 };
	if (readlink(link.text, target.text, sizeof(target.text) - 1) < 0)
		return false;
	return text_after(target.text, STORAGE_MOUNT "/") != NULL;
}

static void check_loop_file(struct report *report, const char *data_dir, const char *folder)
{
	struct error why;
	if (file_exists(AT_FDCWD, path_of("%s/private/" LOOP_FILE, data_dir).text))
		add(report, "clones", GOOD, "by reflink, in the loop file %s/private/" LOOP_FILE,
		    data_dir);
	else if (links_into_loop_file(data_dir))
		add(report, "clones", MISSING,
		    "%s/private/" LOOP_FILE " has every disk and snapshot; put it back", data_dir);
	else if (loopfs_check_host(folder, &why) < 0)
		add(report, "clones", NOTE, "by sparse copy, in %s: " COST_OF_COPYING "; %s",
		    folder, why.text);
	else if (file_exists(AT_FDCWD, path_of("%s/private/state/airlock.db", data_dir).text))
		add(report, "clones", NOTE,
		    "by sparse copy, in %s: " COST_OF_COPYING "; a server that starts without "
		    "`--storage plain` moves them into a loop file, or else logs why it cannot",
		    folder);
	else
		add(report, "clones", GOOD,
		    "by reflink, in a loop file that the server makes in %s", data_dir);
}

static void check_clones(struct report *report, const char *data_dir)
{
	struct path folder = existing_ancestor(data_dir);
	if (!file_exists(AT_FDCWD, folder.text))
		folder = path_of(".");
	enum reflinks reflinks = folder_has_reflinks(folder.text);
	struct path loop_file = path_of("%s/private/" LOOP_FILE, data_dir);
	bool has_loop_file =
		file_exists(AT_FDCWD, loop_file.text) || links_into_loop_file(data_dir);
	struct statfs host;
	if (reflinks == REFLINKS_UNKNOWN || statfs(folder.text, &host) < 0)
		add(report, "clones", NOTE, "cannot be tried in %s: %m", folder.text);
	else if (has_loop_file || reflinks == REFLINKS_UNSUPPORTED)
		check_loop_file(report, data_dir, folder.text);
	else if (host.f_type == BTRFS_SUPER_MAGIC)
		add(report, "clones", GOOD, "by reflink, in %s", folder.text);
	else
		add(report, "clones", NOTE,
		    "by reflink, in %s; it has no checksums, so each snapshot, wake and rollback "
		    "reads the whole sandbox, which on XFS `--storage loop` avoids",
		    folder.text);
}

struct system_query {
	server_finder *connect;
	json_t **system;
};

static int ask_server(void *arg)
{
	const struct system_query *system_query = arg;
	struct error err;
	owned(client) client = system_query->connect(&err);
	if (!client)
		return -1;
	return client_get(client, "/v1/system", system_query->system, &err);
}

static void check_isolation(struct report *report, server_finder *connect,
			    const struct vmm_driver *best, bool kvm)
{
	json_auto_t *system = NULL;
	const char *vmm = NULL;
	if (fiber_run(ask_server, &(struct system_query){ connect, &system }) == 0)
		vmm = json_get_text(system, "vmm");
	if (vmm) {
		kvm = text_equal(json_get_text(system, "accelerator"), "kvm");
		add(report, "isolation", kvm ? GOOD : NOTE, "the server uses %s; %s", vmm,
		    isolation_summary(kvm));
	} else if (best) {
		add(report, "isolation", kvm ? GOOD : NOTE,
		    "no server is ready; one would try %s first; %s", best->name,
		    isolation_summary(kvm));
	}
}

static void print_report(const struct report *report, bool json)
{
	static const struct table_column columns[] = {
		{ "STATUS", "status" },
		{ "CHECK", "check" },
		{ "DETAIL", "detail" },
		{ 0 },
	};
	json_auto_t *whole =
		json_pack("{sb sO}", "healthy", report->is_healthy, "checks", report->checks);
	if (json)
		print_json(whole);
	else
		print_table(report->checks, columns);
}

int doctor_run(char **argv, server_finder *connect)
{
	json_auto_t *checks = json_array();
	struct report report = { .checks = checks, .is_healthy = true };
	bool json = false;
	const char *data_dir = DEFAULT_DATA_DIR;
	const struct flag own[] = {
		{ "data-dir", 0, "DIR", "The server's data folder", .text = &data_dir }, { 0 }
	};
	const struct usage usage = {
		.synopsis = "doctor [FLAG...]",
		.about = "Checks what a server needs on this machine. It exits with 1 "
			 "if something is missing.",
		.tables = { own, INSTALLED_PATH_FLAGS(report.paths), JSON_FLAG(json) },
		.from_environment = true,
	};
	flags_parse(&usage, argv);

	check_kernel(&report);
	check_namespaces(&report);
	check_cgroups(&report);
	check_tun(&report);
	check_firewall(&report);
	check_own_programs(&report);
	check_guest_image(&report);
	check_mke2fs(&report);
	check_clones(&report, data_dir);
	bool kvm = check_kvm(&report);
	const struct vmm_driver *best = check_vmms(&report, kvm);
	if (kvm)
		check_hardening(&report);
	check_isolation(&report, connect, best, kvm);

	print_report(&report, json);
	return report.is_healthy ? 0 : 1;
}
