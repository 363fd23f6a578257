#include "launcher/cgroup.h"

#include <errno.h>
#include <inttypes.h>
#include <linux/magic.h>
#include <linux/sched.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/vfs.h>

#include "base/file.h"

#define ROOT "/sys/fs/cgroup"
#define ENABLE "+cpu +memory +pids"
#define CPU_PERIOD_US 100000

enum { CPU, MEMORY, PIDS };
static const char *const controllers[] = { [CPU] = "cpu", [MEMORY] = "memory", [PIDS] = "pids" };

static bool mounted(const char *path, long type)
{
	struct statfs status;
	return statfs(path, &status) == 0 && status.f_type == type;
}

static bool lists_word(const char *list, const char *word)
{
	size_t length = strlen(word);
	for (const char *at = strstr(list, word); at; at = strstr(at + length, word)) {
		bool starts_word = at == list || at[-1] == ' ';
		if (starts_word && strchr(" \n", at[length]))
			return true;
	}
	return false;
}

static int missing_controller(const char *name, struct error *err)
{
	return error_set(err, ERR_PRECONDITION, ROOT " has no %s controller", name);
}

static int check_version_2(struct error *err)
{
	scoped(buffer) offered = { 0 };
	if (file_read(AT_FDCWD, ROOT "/cgroup.controllers", &offered, err) < 0)
		return -1;
	FOREACH(name, controllers)
		if (!lists_word(buffer_text(&offered), *name))
			return missing_controller(*name, err);
	return 0;
}

static int check_version_1(struct error *err)
{
	size_t found = 0;
	const char *first_missing = NULL;
	FOREACH(name, controllers) {
		if (mounted(path_of(ROOT "/%s", *name).text, CGROUP_SUPER_MAGIC))
			found++;
		else if (!first_missing)
			first_missing = *name;
	}
	if (!found)
		return error_set(err, ERR_PRECONDITION,
				 "no cgroups are mounted at " ROOT
				 " (`ip netns exec` hides them; `nsenter --net` does not)");
	if (first_missing)
		return missing_controller(first_missing, err);
	return 0;
}

int cgroups_version(struct error *err)
{
	if (mounted(ROOT, CGROUP2_SUPER_MAGIC)) {
		if (check_version_2(err) < 0)
			return -1;
		return 2;
	}
	if (check_version_1(err) < 0)
		return -1;
	return 1;
}

static struct path installation_path(const struct cgroups *all, size_t controller)
{
	return path_of(ROOT "/%s/airlock-%u", all->version == 1 ? controllers[controller] : ".",
		       all->slot);
}

int cgroups_open(struct cgroups *all, unsigned slot, struct error *err)
{
	*all = (struct cgroups){ .version = cgroups_version(err), .slot = slot };
	if (all->version < 0)
		return -1;
	if (all->version == 2 &&
	    file_set(AT_FDCWD, ROOT "/cgroup.subtree_control", err, ENABLE) < 0)
		return -1;
	for (size_t i = 0; i < COUNT(controllers); i++) {
		struct path path = installation_path(all, i);
		if (folder_ensure(AT_FDCWD, path.text, 0755, err) < 0)
			return -1;
		all->dirs[i] = open(path.text, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
		if (all->dirs[i] < 0)
			return error_sys(err, "open %s", path.text);
	}
	if (all->version == 2)
		return file_set(all->dirs[CPU], "cgroup.subtree_control", err, ENABLE);
	return 0;
}

/* A cell's cpu cgroup is made first and removed last, so this list misses no remains. */
int cgroups_list(const struct cgroups *all, struct strings *names, struct error *err)
{
	scoped(strings) entries = { 0 };
	if (folder_list(all->dirs[CPU], ".", &entries, err) < 0)
		return -1;
	for (size_t i = 0; i < entries.count; i++)
		if (file_exists(all->dirs[CPU], path_of("%s/cgroup.procs", entries.items[i]).text))
			strings_add(names, "%s", entries.items[i]);
	return 0;
}

bool cgroups_remove_if_empty(const struct cgroups *all)
{
	for (size_t i = 0; i < COUNT(controllers); i++)
		if (rmdir(installation_path(all, i).text) < 0 && errno != ENOENT)
			return false;
	return true;
}

int cgroups_list_cells(unsigned slot, struct strings *ids, struct error *err)
{
	struct cgroups all = { .version = cgroups_version(err), .slot = slot };
	if (all.version < 0)
		return -1;
	struct path path = installation_path(&all, CPU);
	auto_fd int folder = open(path.text, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (folder < 0)
		return errno == ENOENT ? 0 : error_sys(err, "open %s", path.text);
	all.dirs[CPU] = folder;
	scoped(strings) names = { 0 };
	if (cgroups_list(&all, &names, err) < 0)
		return -1;
	for (size_t i = 0; i < names.count; i++)
		strings_add(ids, "%.*s", (int)strcspn(names.items[i], "."), names.items[i]);
	return 0;
}

bool cgroups_have_processes(unsigned slot)
{
	struct error ignored;
	const struct cgroups all = { .version = cgroups_version(&ignored), .slot = slot };
	struct path counter = path_of("%s/pids.current", installation_path(&all, PIDS).text);
	scoped(buffer) count = { 0 };
	if (file_read(AT_FDCWD, counter.text, &count, &ignored) < 0)
		return false;
	return strtoull(buffer_text(&count), NULL, 10) > 0;
}

struct setting {
	size_t controller;
	const char *file;
	uint64_t value;
	bool optional; /* the file exists only where swap is accounted */
};

static int apply(const struct cgroups *all, const char *name, const struct setting *setting,
		 struct error *err)
{
	int dir = all->dirs[setting->controller];
	struct path file = path_of("%s/%s", name, setting->file);
	if (setting->optional && !file_exists(dir, file.text))
		return 0;
	return file_set(dir, file.text, err, "%" PRIu64, setting->value);
}

static struct setting memory_limit(const struct cgroups *all, uint64_t bytes)
{
	const char *file = all->version == 1 ? "memory.limit_in_bytes" : "memory.max";
	return (struct setting){ MEMORY, file, bytes, false };
}

/* Version 1 refuses to have this below the limit on memory alone, even for a moment. */
static struct setting memory_and_swap_limit(uint64_t bytes)
{
	return (struct setting){ MEMORY, "memory.memsw.limit_in_bytes", bytes, true };
}

int cgroup_create(const struct cgroups *all, const char *name, const struct cgroup_limits *limits,
		  struct error *err)
{
	FOREACH(dir, all->dirs)
		if (folder_ensure(*dir, name, 0755, err) < 0)
			return error_wrap(err, "cgroup");
	uint64_t quota = limits->cpu_percent * CPU_PERIOD_US / 100;
	bool v1 = all->version == 1;
	const struct setting settings[] = {
		{ CPU, v1 ? "cpu.cfs_quota_us" : "cpu.max", quota, false },
		{ PIDS, "pids.max", limits->tasks, false },
		memory_limit(all, limits->memory_bytes),
		/* A guest's memory stays out of swap. */
		{ MEMORY, v1 ? "memory.swappiness" : "memory.swap.max", 0, true },
		memory_and_swap_limit(limits->memory_bytes),
	};
	FOREACH(setting, settings)
		if (apply(all, name, setting, err) < 0)
			return -1;
	return 0;
}

int cgroup_raise_memory(const struct cgroups *all, const char *name, uint64_t bytes,
			struct error *err)
{
	const struct setting settings[] = { memory_and_swap_limit(bytes),
					    memory_limit(all, bytes) };
	FOREACH(setting, settings)
		if (apply(all, name, setting, err) < 0)
			return -1;
	return 0;
}

int cgroup_set_yielding(const struct cgroups *all, const char *name, bool yields, struct error *err)
{
	if (all->version == 1)
		return file_set(all->dirs[CPU], path_of("%s/cpu.shares", name).text, err, "%d",
				yields ? 2 : 1024);
	return file_set(all->dirs[CPU], path_of("%s/cpu.weight", name).text, err, "%d",
			yields ? 1 : 100);
}

int cgroup_remove(const struct cgroups *all, const char *name, struct error *err)
{
	for (size_t i = COUNT(all->dirs); i-- > 0;)
		if (unlinkat(all->dirs[i], name, AT_REMOVEDIR) < 0 && errno != ENOENT)
			return error_sys(err, "remove cgroup %s", name);
	return 0;
}

static int read_number(int dir, const char *name, const char *file, uint64_t *number,
		       struct error *err)
{
	scoped(buffer) text = { 0 };
	if (file_read(dir, path_of("%s/%s", name, file).text, &text, err) < 0)
		return -1;
	*number = strtoull(buffer_text(&text), NULL, 10);
	return 0;
}

int cgroup_measure(const struct cgroups *all, const char *name, struct cgroup_usage *usage,
		   struct error *err)
{
	const char *memory_file = all->version == 1 ? "memory.usage_in_bytes" : "memory.current";
	if (read_number(all->dirs[MEMORY], name, memory_file, &usage->memory_bytes, err) < 0)
		return -1;
	return read_number(all->dirs[PIDS], name, "pids.current", &usage->tasks, err);
}

static bool runs_as(pid_t pid, uid_t user)
{
	scoped(buffer) status = { 0 };
	struct error ignored;
	if (file_read(AT_FDCWD, path_of("/proc/%d/status", pid).text, &status, &ignored) < 0)
		return false;
	return strstr(buffer_text(&status), path_of("\nUid:\t%u\t", user).text);
}

/* The user tells a VMM from its gateway, and from the kernel threads that KVM puts in its cgroup.
 */
pid_t cgroup_process_of(const struct cgroups *all, const char *name, uid_t user)
{
	scoped(buffer) list = { 0 };
	struct error ignored;
	if (file_read(all->dirs[CPU], path_of("%s/cgroup.procs", name).text, &list, &ignored) < 0)
		return 0;
	for (char *rest = (char *)list.at;;) {
		pid_t pid = (pid_t)strtol(rest, &rest, 10);
		if (pid <= 0)
			return 0;
		if (runs_as(pid, user))
			return pid;
	}
}

/* Returns -1 with errno set. */
static pid_t clone_into(const struct cgroups *all, const char *name, uint64_t namespaces)
{
	if (all->version == 1)
		return (pid_t)syscall(SYS_clone, namespaces | SIGCHLD, NULL, NULL, NULL, 0);
	auto_fd int group = openat(all->dirs[CPU], name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (group < 0)
		return -1;
	struct clone_args how = {
		.flags = namespaces | CLONE_INTO_CGROUP,
		.exit_signal = SIGCHLD,
		.cgroup = (uint64_t)group,
	};
	return (pid_t)syscall(SYS_clone3, &how, sizeof(how));
}

pid_t cgroup_fork(const struct cgroups *all, const char *name, uint64_t namespaces,
		  struct error *err)
{
	pid_t pid = clone_into(all, name, namespaces);
	if (pid < 0)
		return error_sys(err, "create namespaces");
	return pid;
}

int cgroup_finish_fork(const struct cgroups *all, const char *name, struct error *err)
{
	if (all->version == 2)
		return 0;
	/* A thread that moves itself takes no global lock; cgroup.procs would cost milliseconds. */
	FOREACH(dir, all->dirs)
		if (file_set(*dir, path_of("%s/tasks", name).text, err, "0") < 0)
			return -1;
	return 0;
}
