#include "launcher/cell.h"

#include <sched.h>
#include <signal.h>
#include <sys/inotify.h>
#include <sys/resource.h>

#include "base/fd.h"
#include "base/file.h"
#include "jail/privilege.h"
#include "jail/seccomp.h"
#include "launcher/capture.h"
#include "launcher/cell_network.h"
#include "wire/fileserver_protocol.h"

#define NAMESPACES (CLONE_NEWPID | CLONE_NEWNS | CLONE_NEWIPC | CLONE_NEWUTS)
#define VMM_FILES_MAX 1024
#define GATEWAY_FILES_MAX 8192
#define GATEWAY_FILE_BYTES MIB(1)
#define FILESERVER_FILES_MAX 8192
#define HIGH_FDS_FROM 64
#define HOST_NAME "cell"

/* A program's libraries, and QEMU's loadable parts, are granted as /lib. */
static char *const environment[] = { "LD_LIBRARY_PATH=/lib", "QEMU_MODULE_DIR=/lib", NULL };

void cell_plan_clear(struct cell_plan *plan)
{
	strings_clear(&plan->argv);
	for (size_t i = 0; i < plan->grant_count; i++)
		fd_close(&plan->grants[i].mount);
}

/* Only the soft limit is set, since raising a hard one for a disk that grows would take
 * CAP_SYS_RESOURCE. A VMM's seccomp filter keeps it from changing its limits. */
static int limit_vmm_files(pid_t pid, rlim_t bytes, struct error *err)
{
	struct rlimit limit;
	if (prlimit(pid, RLIMIT_FSIZE, NULL, &limit) < 0)
		return error_sys(err, "limit the size of the VMM's files");
	limit.rlim_cur = lesser(bytes, limit.rlim_max);
	if (prlimit(pid, RLIMIT_FSIZE, &limit, NULL) < 0)
		return error_sys(err, "limit the size of the VMM's files");
	return 0;
}

static int limit_resources(rlim_t hard_file_bytes, rlim_t files, struct error *err)
{
	const struct {
		int resource;
		rlim_t most;
	} limits[] = {
		{ RLIMIT_FSIZE, hard_file_bytes },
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
	return 0;
}

/* Sheds what a child would otherwise inherit from the launcher. */
static int leave_the_launcher(int last_fd_kept, struct error *err)
{
	for (int number = 1; number < NSIG; number++)
		signal(number, SIG_DFL);
	if (setsid() < 0)
		return error_sys(err, "leave the launcher");
	if (unshare(CLONE_NEWCGROUP) < 0)
		return error_sys(err, "leave the launcher");
	if (sethostname(HOST_NAME, strlen(HOST_NAME)) < 0)
		return error_sys(err, "leave the launcher");
	if (close_range((unsigned)last_fd_kept + 1, ~0U, CLOSE_RANGE_CLOEXEC) < 0)
		return error_sys(err, "leave the launcher");
	return 0;
}

static int prepare_vmm(const struct cell_plan *plan, struct error *err)
{
	if (cell_network_build(plan->uid, err) < 0)
		return -1;
	if (cell_root_begin(err) < 0)
		return -1;
	if (cell_root_equip_vmm(plan->uid, plan->kvm, err) < 0)
		return -1;
	if (cell_root_enter(plan->grants, plan->grant_count, err) < 0)
		return -1;
	if (limit_resources(RLIM_INFINITY, VMM_FILES_MAX, err) < 0)
		return -1;
	if (limit_vmm_files(0, plan->file_bytes, err) < 0)
		return -1;
	return leave_the_launcher(STDERR_FILENO, err);
}

/* Makes `fds[i]` descriptor number i. Each goes by way of a high number, because its place may hold
 * another of them. */
static int arrange_descriptors(int *fds, int count, struct error *err)
{
	for (int i = 0; i < count; i++)
		fds[i] = fcntl(fds[i], F_DUPFD_CLOEXEC, HIGH_FDS_FROM);
	for (int i = 0; i < count; i++)
		if (fds[i] < 0 || dup2(fds[i], i) < 0)
			return error_sys(err, "pass descriptors");
	return 0;
}

static int prepare_gateway(const struct cell_plan *plan, struct error *err)
{
	/* When the cell's memory runs out, it is the gateway that goes, and comes back. */
	if (file_set(AT_FDCWD, "/proc/self/oom_score_adj", err, "1000") < 0)
		return -1;
	struct capture_sockets sockets;
	if (capture_traffic(plan->vmm_pidfd, &sockets, err) < 0)
		return -1;
	if (cell_root_begin(err) < 0)
		return -1;
	if (cell_root_enter(plan->grants, plan->grant_count, err) < 0)
		return -1;

	int fds[] = {
		[STDIN_FILENO] = plan->passed_fds[0],
		[STDOUT_FILENO] = plan->passed_fds[0],
		[GATEWAY_LOG_FD] = plan->passed_fds[0],
		[GATEWAY_CONTROL_FD] = plan->passed_fds[1],
		[GATEWAY_DNS_BINDINGS_FD] = plan->passed_fds[2],
		[GATEWAY_TCP_FD] = sockets.tcp,
		[GATEWAY_UDP_FD] = sockets.udp,
		[GATEWAY_RAW_FD] = sockets.raw,
		[GATEWAY_TRAFFIC_FD] = plan->passed_fds[3],
	};
	if (arrange_descriptors(fds, COUNT(fds), err) < 0)
		return -1;
	if (limit_resources(GATEWAY_FILE_BYTES + plan->file_bytes, GATEWAY_FILES_MAX, err) < 0)
		return -1;
	return leave_the_launcher(GATEWAY_TRAFFIC_FD, err);
}

/* The kernel allows a user few instances, so this one counts against the cell's own user. */
static int open_inotify_as(uid_t user, struct error *err)
{
	if (seteuid(user) < 0)
		return error_sys(err, "become user %u", user);
	int inotify = inotify_init1(IN_NONBLOCK | IN_CLOEXEC);
	if (inotify < 0 || seteuid(0) < 0)
		return error_sys(err, "start inotify");
	return inotify;
}

static int prepare_fileserver(const struct cell_plan *plan, struct error *err)
{
	int inotify = open_inotify_as(plan->own_uid, err);
	if (inotify < 0)
		return -1;
	if (cell_root_begin(err) < 0)
		return -1;
	if (cell_root_enter(plan->grants, plan->grant_count, err) < 0)
		return -1;

	int fds[] = {
		[STDIN_FILENO] = plan->passed_fds[0],
		[STDOUT_FILENO] = plan->passed_fds[0],
		[FILESERVER_LOG_FD] = plan->passed_fds[0],
		[FILESERVER_SOCKET_FD] = plan->passed_fds[1],
		[FILESERVER_INOTIFY_FD] = inotify,
	};
	if (arrange_descriptors(fds, COUNT(fds), err) < 0)
		return -1;
	if (limit_resources(RLIM_INFINITY, FILESERVER_FILES_MAX, err) < 0)
		return -1;
	return leave_the_launcher(FILESERVER_INOTIFY_FD, err);
}

/* How one of a cell's programs is confined. */
struct confinement {
	const struct cgroups *cgroups;
	uint64_t namespaces;
	int (*prepare)(const struct cell_plan *, struct error *);
	struct bytes filter;
};

/* Runs in the child, and returns only if it has failed. */
static void confine_and_execute(const struct cell_plan *plan, const struct confinement *how,
				struct error *err)
{
	if (cgroup_finish_fork(how->cgroups, plan->cgroup_name, err) < 0)
		return;
	if (how->prepare(plan, err) < 0)
		return;
	if (privilege_drop(plan->uid, err) < 0)
		return;
	if (seccomp_install(how->filter, err) < 0)
		return;
	execve(plan->argv.items[0], plan->argv.items, environment);
	error_sys(err, "execute %s", plan->argv.items[0]);
}

/* The child's end gets a high number, out of the way of the descriptors that the child arranges. */
static int open_report_pipe(int *ours, int *childs, struct error *err)
{
	int ends[2];
	if (pipe2(ends, O_CLOEXEC) < 0)
		return error_sys(err, "create a pipe");
	*ours = ends[0];
	auto_fd int low = ends[1];
	*childs = fcntl(low, F_DUPFD_CLOEXEC, HIGH_FDS_FROM);
	if (*childs < 0)
		return error_sys(err, "create a pipe");
	return 0;
}

static _Noreturn void report_failure(int childs_report, const struct error *err)
{
	fd_write_all(childs_report, bytes_of(err, sizeof(*err)));
	_exit(1);
}

/* Waits until the child has executed its program or ended, either of which closes the pipe. */
static int await_report(int report, int *childs_report, struct error *err)
{
	fd_close(childs_report);
	return read(report, err, sizeof(*err)) == sizeof(*err) ? -1 : 0;
}

static int start(struct cell_plan *plan, const struct confinement *how, struct error *err)
{
	for (size_t i = 0; i < plan->grant_count; i++)
		if (grant_prepare(&plan->grants[i], plan->daemon_uid, plan->uid, err) < 0)
			return -1;

	auto_fd int report = -1, childs_report = -1;
	if (open_report_pipe(&report, &childs_report, err) < 0)
		return -1;
	pid_t pid = cgroup_fork(how->cgroups, plan->cgroup_name, how->namespaces, err);
	if (pid < 0)
		return -1;
	if (pid == 0) {
		confine_and_execute(plan, how, err);
		/* The pipe closes on exec, so only our own code ever writes to it. */
		report_failure(childs_report, err);
	}
	return await_report(report, &childs_report, err);
}

int cell_start(struct cell_plan *plan, const struct cgroups *cgroups, struct bytes filter,
	       struct error *err)
{
	if (cgroup_create(cgroups, plan->cgroup_name, &plan->limits, err) < 0)
		return -1;
	const struct confinement how = { cgroups, NAMESPACES | CLONE_NEWNET, prepare_vmm, filter };
	return start(plan, &how, err);
}

int cell_start_gateway(struct cell_plan *plan, const struct cgroups *cgroups, struct bytes filter,
		       struct error *err)
{
	const struct confinement how = { cgroups, NAMESPACES, prepare_gateway, filter };
	return start(plan, &how, err);
}

int cell_start_fileserver(struct cell_plan *plan, const struct cgroups *cgroups,
			  struct bytes filter, struct error *err)
{
	if (cgroup_create(cgroups, plan->cgroup_name, &plan->limits, err) < 0)
		return -1;
	const struct confinement how = { cgroups, NAMESPACES, prepare_fileserver, filter };
	return start(plan, &how, err);
}

/* A process may set the limits of its own user's, so the child reaches no other whatever the pid
 * has come to mean. */
int cell_limit_files(pid_t vmm, uid_t uid, uint64_t file_bytes, struct error *err)
{
	auto_fd int report = -1, childs_report = -1;
	if (open_report_pipe(&report, &childs_report, err) < 0)
		return -1;
	pid_t pid = fork();
	if (pid < 0)
		return error_sys(err, "fork");
	if (pid == 0) {
		if (privilege_drop(uid, err) < 0 || limit_vmm_files(vmm, file_bytes, err) < 0)
			report_failure(childs_report, err);
		_exit(0);
	}
	return await_report(report, &childs_report, err);
}
