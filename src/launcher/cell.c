#include "launcher/cell.h"

#include <sched.h>
#include <signal.h>
#include <sys/resource.h>

#include "base/fd.h"
#include "base/file.h"
#include "jail/privilege.h"
#include "jail/seccomp.h"
#include "launcher/capture.h"
#include "launcher/cell_network.h"

#define NAMESPACES (CLONE_NEWPID | CLONE_NEWNS | CLONE_NEWIPC | CLONE_NEWUTS)
#define VMM_FILES_MAX 1024
#define GATEWAY_FILES_MAX 8192
#define GATEWAY_FILE_BYTES MIB(1)
#define SPARE_FDS_FROM 64
#define HOST_NAME "cell"

/* A program's libraries, and QEMU's loadable parts, are granted as /lib. */
static char *const environment[] = { "LD_LIBRARY_PATH=/lib", "QEMU_MODULE_DIR=/lib", NULL };

void cell_plan_clear(struct cell_plan *plan)
{
	strings_clear(&plan->argv);
	for (size_t i = 0; i < plan->grant_count; i++)
		fd_close(&plan->grants[i].mount);
}

static int leave_the_launcher(rlim_t file_bytes, rlim_t files, int last_fd_kept, struct error *err)
{
	for (int number = 1; number < NSIG; number++)
		signal(number, SIG_DFL);
	const struct {
		int resource;
		rlim_t most;
	} limits[] = {
		{ RLIMIT_FSIZE, file_bytes },
		{ RLIMIT_NOFILE, files },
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
	    close_range((unsigned)last_fd_kept + 1, ~0U, CLOSE_RANGE_CLOEXEC) < 0)
		return error_sys(err, "leave the launcher");
	return 0;
}

static int prepare_vmm(const struct cell_plan *plan, struct error *err)
{
	if (cell_network_build(plan->uid, err) < 0 || cell_root_begin(err) < 0 ||
	    cell_root_equip_vmm(plan->uid, plan->kvm, err) < 0 ||
	    cell_root_enter(plan->grants, plan->grant_count, err) < 0)
		return -1;
	return leave_the_launcher(plan->file_bytes, VMM_FILES_MAX, STDERR_FILENO, err);
}

/* Each goes by way of a high number, because its place may hold another of them. */
static int arrange_descriptors(int *fds, int count, struct error *err)
{
	for (int i = 0; i < count; i++)
		fds[i] = fcntl(fds[i], F_DUPFD_CLOEXEC, SPARE_FDS_FROM);
	for (int i = 0; i < count; i++)
		if (fds[i] < 0 || dup2(fds[i], i) < 0)
			return error_sys(err, "pass descriptors");
	return 0;
}

static int prepare_gateway(const struct cell_plan *plan, struct error *err)
{
	const int *passed = plan->passed_fds;
	int fds[GATEWAY_RAW_FD + 1] = { passed[0], passed[0], passed[0], passed[1], passed[2] };
	/* When the cell's memory runs out, it is the gateway that goes, and comes back. */
	if (file_set(AT_FDCWD, "/proc/self/oom_score_adj", err, "1000") < 0 ||
	    capture_traffic(plan->vmm_pidfd, fds + GATEWAY_TCP_FD, err) < 0 ||
	    cell_root_begin(err) < 0 || cell_root_enter(plan->grants, plan->grant_count, err) < 0 ||
	    arrange_descriptors(fds, COUNT(fds), err) < 0)
		return -1;
	return leave_the_launcher(GATEWAY_FILE_BYTES, GATEWAY_FILES_MAX, GATEWAY_RAW_FD, err);
}

static int start(struct cell_plan *plan, const struct cgroups *cgroups, uint64_t namespaces,
		 int (*prepare)(const struct cell_plan *, struct error *), struct bytes filter,
		 struct error *err)
{
	for (size_t i = 0; i < plan->grant_count; i++)
		if (grant_prepare(&plan->grants[i], plan->daemon_uid, plan->uid, err) < 0)
			return -1;

	int ends[2];
	if (pipe2(ends, O_CLOEXEC) < 0)
		return error_sys(err, "create a pipe");
	auto_fd int report = ends[0],
		    childs_report = fcntl(ends[1], F_DUPFD_CLOEXEC, SPARE_FDS_FROM);
	close(ends[1]);
	pid_t pid = childs_report < 0 ? error_sys(err, "create a pipe")
				      : cgroup_fork(cgroups, plan->cgroup_name, namespaces, err);
	if (pid < 0)
		return -1;
	if (pid == 0) {
		if (cgroup_finish_fork(cgroups, plan->cgroup_name, err) == 0 &&
		    prepare(plan, err) == 0 && privilege_drop(plan->uid, err) == 0 &&
		    seccomp_install(filter, err) == 0) {
			execve(plan->argv.items[0], plan->argv.items, environment);
			error_sys(err, "execute %s", plan->argv.items[0]);
		}
		/* The pipe closes on exec, so only our own code ever writes to it. */
		fd_write_all(childs_report, bytes_of(err, sizeof(*err)));
		_exit(1);
	}
	fd_close(&childs_report);
	if (read(report, err, sizeof(*err)) == sizeof(*err))
		return -1;
	return 0;
}

int cell_start(struct cell_plan *plan, const struct cgroups *cgroups, struct bytes filter,
	       struct error *err)
{
	if (cgroup_create(cgroups, plan->cgroup_name, &plan->limits, err) < 0)
		return -1;
	return start(plan, cgroups, NAMESPACES | CLONE_NEWNET, prepare_vmm, filter, err);
}

int cell_start_gateway(struct cell_plan *plan, const struct cgroups *cgroups, struct bytes filter,
		       struct error *err)
{
	return start(plan, cgroups, NAMESPACES, prepare_gateway, filter, err);
}
