/* `airlock doctor`: what this machine lacks, how to get it, and how sandboxes are isolated. */
#include <errno.h>
#include <sched.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/mount.h>
#include <sys/wait.h>

#include "base/subprocess.h"
#include "server/commands.h"

#include "command/print.h"
#include "launcher/cgroup.h"
#include "server/data_dir.h"
#include "server/installed_files.h"

enum verdict { GOOD, NOTE, MISSING };

struct report {
	struct part_flags parts;
	json_t *checks;
	bool healthy;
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
	report->healthy = report->healthy && verdict != MISSING;
}

static bool can_create_namespaces(void)
{
	int status = -1;
	pid_t child = fork();
	if (child == 0)
		_exit(unshare(CLONE_NEWPID | CLONE_NEWNS | CLONE_NEWNET | CLONE_NEWIPC |
			      CLONE_NEWUTS) < 0 ||
		      mount(NULL, "/", NULL, MS_REC | MS_PRIVATE, NULL) < 0);
	return child > 0 && waitpid(child, &status, 0) == child && status == 0;
}

static void check_kernel(struct report *report)
{
	if (mount_setattr(-1, "", 0, NULL, 0) < 0 && errno == ENOSYS)
		add(report, "linux", MISSING, "cells need Linux 5.12 or newer: upgrade the kernel");
	else
		add(report, "linux", GOOD, "5.12 or newer");

	if (geteuid() != 0)
		add(report, "namespaces", NOTE, "only root can check them: run `sudo %s doctor`",
		    own_program().text);
	else if (can_create_namespaces())
		add(report, "namespaces", GOOD, "can be created");
	else
		add(report, "namespaces", MISSING,
		    "cannot be created: run on the host, or give the container --privileged");

	struct error err;
	int version = cgroups_version(&err);
	if (version < 0)
		add(report, "cgroups", MISSING, "%s: mount cgroups there with cpu, memory and pids",
		    err.text);
	else if (access(version == 2 ? "/sys/fs/cgroup" : "/sys/fs/cgroup/cpu", W_OK) < 0 &&
		 errno == EROFS)
		add(report, "cgroups", MISSING,
		    "read-only: give the container --privileged --cgroupns=host");
	else
		add(report, "cgroups", GOOD, "version %d", version);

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
		return; /* check_parts says so */
	scoped(buffer) why = { 0 };
	if (subprocess_run(STRINGS(launcher.text, "--try-network"), &why, &err) == 0) {
		add(report, "nftables", GOOD, "a cell's firewall loads");
		return;
	}
	const char *text = why.len ? buffer_text(&why) : err.text;
	add(report, "nftables", MISSING, "%.*s", (int)strcspn(text, "\n"), text);
}

static void check_parts(struct report *report)
{
	struct error err;
	struct path path;
	static const char *const programs[] = { "launcher", "gateway", "imager" };
	bool found;
	FOREACH(name, programs) {
		found = find_own_program(path_of("airlock-%s", *name).text, &path, &err) == 0;
		add(report, *name, found ? GOOD : MISSING, "%s", found ? path.text : err.text);
	}
	found = true;
	for (enum guest_part part = 0; found && part < GUEST_PART_COUNT; part++)
		found = find_guest_part(&report->parts, part, &path, &err) == 0;
	add(report, "guest image", found ? GOOD : MISSING, "%s", found ? path.text : err.text);
	found = program_find("mke2fs", &path);
	add(report, "mke2fs", found ? GOOD : MISSING, "%s",
	    found ? path.text : "run `sudo apt-get install e2fsprogs`");
}

/* Returns the one that a server would try first, or NULL. */
static const struct vmm_driver *check_vmms(struct report *report, bool kvm)
{
	const struct vmm_driver *best = NULL;
	for (const struct vmm_driver *const *each = vmm_drivers; *each; each++) {
		const struct vmm_driver *driver = *each;
		enum verdict if_absent = best || each[1] ? NOTE : MISSING;
		struct error err;
		struct path path;
		char version[32];
		if (find_vmm(&report->parts, driver, &path, &err) < 0) {
			add(report, driver->name, if_absent, "%s", err.text);
		} else if (vmm_check_version(driver, path.text, version, sizeof(version), &err) <
			   0) {
			add(report, driver->name, if_absent, "%s: %s", err.text,
			    driver->how_to_install);
		} else {
			add(report, driver->name, GOOD, "%s, at %s", version, path.text);
			best = best || (!kvm && !driver->can_emulate) ? best : driver;
		}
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

static void check_clones(struct report *report, const char *data_dir)
{
	struct path folder = path_of("%s", data_dir);
	for (char *slash;
	     !file_exists(AT_FDCWD, folder.text) && (slash = strrchr(folder.text, '/'));)
		slash[slash == folder.text] = 0;

	int reflinks = folder_has_reflinks(file_exists(AT_FDCWD, folder.text) ? folder.text : ".");
	if (reflinks < 0)
		add(report, "clones", NOTE, "cannot be tried in %s: %m", folder.text);
	else if (reflinks)
		add(report, "clones", GOOD, "by reflink, in %s", folder.text);
	else
		add(report, "clones", NOTE,
		    "by sparse copy, in %s: on btrfs or XFS, forks and snapshots take less time "
		    "and room",
		    folder.text);
}

struct inquiry {
	server_finder *connect;
	json_t **system;
};

static int ask_server(void *arg)
{
	const struct inquiry *inquiry = arg;
	struct error err;
	owned(client) client = inquiry->connect(&err);
	if (!client)
		return -1;
	return client_call(client, &(struct client_request){ "GET", "/v1/system" }, inquiry->system,
			   &err);
}

static void check_isolation(struct report *report, server_finder *connect,
			    const struct vmm_driver *best, bool kvm)
{
	json_auto_t *system = NULL;
	const char *vmm = NULL;
	if (fiber_run(ask_server, &(struct inquiry){ connect, &system }) == 0)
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

int doctor_run(char **argv, server_finder *connect)
{
	json_auto_t *checks = json_array();
	struct report report = { .checks = checks, .healthy = true };
	bool json = false;
	const char *data_dir = DEFAULT_DATA_DIR;
	const struct flag own[] = {
		{ "data-dir", 0, "DIR", "The server's data folder", .text = &data_dir }, { 0 }
	};
	const struct usage usage = {
		.synopsis = "doctor [FLAG...]",
		.about = "Checks what a server needs on this machine. It exits with 1 "
			 "if something is missing.",
		.tables = { own, PART_FLAGS(report.parts), JSON_FLAG(json) },
		.from_environment = true,
	};
	flags_parse(&usage, argv);
	check_kernel(&report);
	check_firewall(&report);
	check_parts(&report);
	check_clones(&report, data_dir);
	struct error why;
	bool kvm = kvm_check(&why) == 0;
	add(&report, "kvm", kvm ? GOOD : NOTE, "%s",
	    kvm ? "offered; a server proves it with a boot" : why.text);
	const struct vmm_driver *best = check_vmms(&report, kvm);
	if (kvm)
		check_hardening(&report);
	check_isolation(&report, connect, best, kvm);

	json_auto_t *whole = json_pack("{sb sO}", "healthy", report.healthy, "checks", checks);
	if (json)
		print_json(whole);
	else
		print_table(checks, (const struct table_column[]){ { "STATUS", "status" },
								   { "CHECK", "check" },
								   { "DETAIL", "detail" },
								   { 0 } });
	return !report.healthy;
}
