#include "launcher/cell.h"

#include <sched.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "base/fd.h"
#include "jail/privilege.h"
#include "jail/seccomp.h"
#include "launcher/cell_network.h"

#define NAMESPACES (CLONE_NEWPID | CLONE_NEWNS | CLONE_NEWNET | CLONE_NEWIPC | CLONE_NEWUTS)
#define HOST_NAME "cell"

/* A VMM's libraries, and QEMU's loadable parts, are granted as /lib. */
static char *const environment[] = { "LD_LIBRARY_PATH=/lib", "QEMU_MODULE_DIR=/lib", NULL };

void cell_plan_clear(struct cell_plan *plan)
{
	strings_clear(&plan->argv);
	for (size_t i = 0; i < plan->grant_count; i++)
		fd_close(&plan->grants[i].mount);
}

static int leave_the_launcher(const struct cell_plan *plan, struct error *err)
{
	for (int number = 1; number < NSIG; number++)
		signal(number, SIG_DFL);
	const struct {
		int resource;
		rlim_t most;
	} limits[] = {
		{ RLIMIT_FSIZE, plan->file_bytes },
		{ RLIMIT_NOFILE, 1024 },
		{ RLIMIT_CORE, 0 },
		{ RLIMIT_MEMLOCK, 0 },
	};
	FOREACH(limit, limits) {
		struct rlimit ours = { 0 };
		getrlimit(limit->resource, &ours);
		rlim_t most = lesser(limit->most, ours.rlim_max);
		if (setrlimit(limit->resource, &(struct rlimit){ most, most }) < 0)
			return error_sys(err, "set resource limits");
	}
	if (setsid() < 0 || unshare(CLONE_NEWCGROUP) < 0 ||
	    sethostname(HOST_NAME, strlen(HOST_NAME)) < 0 ||
	    close_range(STDERR_FILENO + 1, ~0U, CLOSE_RANGE_CLOEXEC) < 0)
		return error_sys(err, "leave the launcher");
	return 0;
}

static void become_vmm(const struct cell_plan *plan, const struct cgroups *cgroups,
		       struct bytes filter, struct error *err)
{
	if (cgroup_finish_fork(cgroups, plan->cgroup_name, err) < 0 ||
	    cell_network_build(plan->vmm_uid, err) < 0 ||
	    cell_root_enter(plan->grants, plan->grant_count, plan->vmm_uid, plan->kvm, err) < 0 ||
	    leave_the_launcher(plan, err) < 0 || privilege_drop(plan->vmm_uid, err) < 0 ||
	    seccomp_install(filter, err) < 0)
		return;
	execve(plan->argv.items[0], plan->argv.items, environment);
	error_sys(err, "execute %s", plan->argv.items[0]);
}

int cell_start(struct cell_plan *plan, const struct cgroups *cgroups, struct bytes filter,
	       struct error *err)
{
	for (size_t i = 0; i < plan->grant_count; i++)
		if (grant_prepare(&plan->grants[i], plan->daemon_uid, plan->vmm_uid, err) < 0)
			return -1;
	int ends[2];
	if (pipe2(ends, O_CLOEXEC) < 0)
		return error_sys(err, "create a pipe");
	auto_fd int report = ends[0], childs_report = ends[1];
	if (cgroup_create(cgroups, plan->cgroup_name, &plan->limits, err) < 0)
		return -1;
	pid_t pid = cgroup_fork(cgroups, plan->cgroup_name, NAMESPACES, err);
	if (pid < 0)
		return -1;
	if (pid == 0) {
		/* The pipe closes on exec, so only our own code ever writes to it. */
		become_vmm(plan, cgroups, filter, err);
		fd_write_all(childs_report, bytes_of(err, sizeof(*err)));
		_exit(1);
	}
	fd_close(&childs_report);
	return read(report, err, sizeof(*err)) == sizeof(*err) ? -1 : 0;
}
