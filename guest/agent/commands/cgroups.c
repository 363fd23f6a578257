#include "agent/commands/cgroups.h"

#include <errno.h>
#include <inttypes.h>
#include <linux/sched.h>
#include <signal.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/sysinfo.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "base/file.h"

#define CONTROLLERS "+cpu +memory +pids"

/* Kept from the commands, for the agent's output logs and for the kernel. */
#define MEMORY_RESERVE MIB(40)
/* Of memory that is added, one part in this many is kept for the kernel's tables of its pages. */
#define KERNELS_SHARE 48
#define MEMORY_PER_TASK KIB(512)

/* Removing a cgroup and making the next are slow, so both wait until the daemon has had time to
 * fetch a command's end. */
#define TIDY_AFTER 10

static int commands = -1;
static uint64_t available_at_boot, tasks_per_command;
static unsigned last_number;
static unsigned *retired; /* and not yet removed */
static size_t retired_count;
static int64_t tidy_at;

static int set_limits(uint64_t available, struct error *err)
{
	/* One command gets half of the tasks, so that another can start beside a fork bomb. */
	tasks_per_command = lesser(available / MEMORY_PER_TASK, 8192);
	if (file_set(commands, "memory.max", err, "%" PRIu64, available) < 0)
		return -1;
	return file_set(commands, "pids.max", err, "%" PRIu64, 2 * tasks_per_command);
}

int cgroups_init(struct error *err)
{
	struct sysinfo memory;
	auto_fd int root = open("/sys/fs/cgroup", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (root < 0 || sysinfo(&memory) < 0 || mkdir(COMMANDS_CGROUP, 0755) < 0)
		return error_sys(err, "create the commands' cgroup");
	commands = open(COMMANDS_CGROUP, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	available_at_boot = (uint64_t)memory.freeram * memory.mem_unit - MEMORY_RESERVE;
	if (file_set(root, "cgroup.subtree_control", err, CONTROLLERS) < 0)
		return -1;
	if (file_set(commands, "cgroup.subtree_control", err, CONTROLLERS) < 0)
		return -1;
	return set_limits(available_at_boot, err);
}

int cgroups_allow_added_memory(uint64_t added, struct error *err)
{
	return set_limits(available_at_boot + added - added / KERNELS_SHARE, err);
}

static int open_group(unsigned number)
{
	return openat(commands, path_of("%u", number).text, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
}

/* A cgroup never stays without its limit, since the next command takes one that it finds. */
static int create_group(unsigned number)
{
	struct path name = path_of("%u", number);
	if (mkdirat(commands, name.text, 0755) < 0)
		return -1;
	struct path limit = path_of("%u/pids.max", number);
	struct error err;
	if (file_set(commands, limit.text, &err, "%" PRIu64, tasks_per_command) == 0)
		return 0;
	unlinkat(commands, name.text, AT_REMOVEDIR);
	errno = err.errnum;
	return -1;
}

int cgroup_open_fresh(unsigned *number)
{
	*number = ++last_number;
	int prepared = open_group(*number);
	if (prepared >= 0)
		return prepared;
	if (create_group(*number) < 0)
		return -1;
	return open_group(*number);
}

int cgroup_open_for_files(void)
{
	mkdirat(commands, "files", 0755);
	return openat(commands, "files", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
}

pid_t cgroup_fork(int cgroup)
{
	struct clone_args how = {
		.flags = CLONE_INTO_CGROUP,
		.exit_signal = SIGCHLD,
		.cgroup = (uint64_t)cgroup,
	};
	return (pid_t)syscall(SYS_clone3, &how, sizeof(how));
}

void cgroup_kill(unsigned number)
{
	struct error gone; /* it was removed because it was empty */
	file_set(commands, path_of("%u/cgroup.kill", number).text, &gone, "1");
}

bool cgroup_saw_oom_kill(unsigned number)
{
	scoped(buffer) events = { 0 };
	struct error err;
	if (file_read(commands, path_of("%u/memory.events", number).text, &events, &err) < 0)
		return false;
	return !strstr(buffer_text(&events), "\noom_kill 0\n");
}

bool cgroup_holds_only(unsigned number, pid_t pid)
{
	scoped(buffer) members = { 0 };
	struct error err;
	if (file_read(commands, path_of("%u/cgroup.procs", number).text, &members, &err) < 0)
		return false;
	return text_equal(buffer_text(&members), path_of("%d\n", pid).text);
}

void cgroup_retire(unsigned number)
{
	retired = xrealloc(retired, (retired_count + 1) * sizeof(*retired));
	retired[retired_count++] = number;
	int64_t soon = deadline_in(TIDY_AFTER);
	tidy_at = lesser(tidy_at, soon);
}

/* One that still holds a process is tried again when another command has ended. */
static void remove_retired(void)
{
	size_t kept = 0;
	for (size_t i = 0; i < retired_count; i++) {
		struct path name = path_of("%u", retired[i]);
		if (unlinkat(commands, name.text, AT_REMOVEDIR) < 0 && errno == EBUSY)
			retired[kept++] = retired[i];
	}
	retired_count = kept;
}

int64_t cgroups_run_timer(void)
{
	if (now_ms() < tidy_at)
		return tidy_at;
	tidy_at = NEVER;
	remove_retired();
	create_group(last_number + 1); /* it may be there already */
	return tidy_at;
}
