#include "launcher/requests.h"

#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/pidfd.h>
#include <sys/stat.h>

#include "base/file.h"
#include "jail/seccomp.h"
#include "launcher/cell.h"
#include "launcher/extents.h"
#include "launcher/installation.h"
#include "launcher/usage.h"
#include "launcher/volumes.h"
#include "wire/fields.h"
#include "wire/fileserver_protocol.h"

struct call {
	struct launcher *launcher;
	const struct packet *request;
	struct bytes fields;
	struct packet *reply;
	unsigned index; /* of the cell that the request names */
};

static bool id_acceptable(const char *id)
{
	return text_made_of(id, LETTERS DIGITS "_-", 1, CELL_ID_MAX);
}

static struct path cgroup_name(const struct call *call)
{
	return path_of("%s.%u", call->launcher->cells[call->index], call->index);
}

static bool find_cell(const struct launcher *launcher, const char *id, unsigned *index)
{
	if (!id_acceptable(id))
		return false;
	for (*index = 0; *index < CELLS_MAX; ++*index)
		if (text_equal(launcher->cells[*index], id))
			return true;
	return false;
}

int launcher_open(struct launcher *launcher, unsigned slot, struct error *err)
{
	launcher->slot = slot;
	scoped(strings) names = { 0 };
	if (seccomp_compile_for_vmm(&launcher->vmm_filter, err) < 0)
		return -1;
	if (seccomp_compile_for_gateway(&launcher->gateway_filter, err) < 0)
		return -1;
	if (seccomp_compile_for_fileserver(&launcher->fileserver_filter, err) < 0)
		return -1;
	if (cgroups_open(&launcher->cgroups, slot, err) < 0)
		return -1;
	if (cgroups_list(&launcher->cgroups, &names, err) < 0)
		return -1;
	for (size_t i = 0; i < names.count; i++) {
		char *number = names.items[i];
		const char *id = strsep(&number, ".");
		uint64_t index;
		if (id_acceptable(id) && text_to_u64(number, &index) && index < CELLS_MAX)
			text_copy(launcher->cells[index], id);
	}
	return 0;
}

static int hello(struct call *call, struct error *err)
{
	if (field_get_u64(call->fields, LF_VERSION) < LAUNCHER_VERSION)
		return error_set(err, ERR_PRECONDITION, "the daemon is older than its launcher");
	field_put_u64(&call->reply->fields, LF_VERSION, LAUNCHER_VERSION);
	return 0;
}

static int next(struct call *call, struct error *err)
{
	for (uint64_t index = field_get_u64(call->fields, LF_CURSOR); index < CELLS_MAX; index++) {
		if (call->launcher->cells[index][0]) {
			field_put_text(&call->reply->fields, LF_ID, call->launcher->cells[index]);
			field_put_u64(&call->reply->fields, LF_CURSOR, index + 1);
			break;
		}
	}
	return 0;
}

static int read_plan(const struct call *call, struct cell_plan *plan, struct error *err)
{
	plan->limits = (struct cgroup_limits){
		.cpu_percent = field_get_u64(call->fields, LF_CPU_PERCENT),
		.memory_bytes = field_get_u64(call->fields, LF_MEMORY_BYTES),
		.tasks = CELL_TASKS_MAX,
	};
	plan->file_bytes = field_get_u64(call->fields, LF_FILE_BYTES);
	plan->kvm = field_get_u64(call->fields, LF_KVM);
	if (!field_get_texts(call->fields, LF_ARG, &plan->argv) || !plan->argv.count)
		return error_set(err, ERR_INVALID, "no program to start");
	struct bytes rest = call->fields;
	for (struct field field; field_next(&rest, &field);) {
		if (field.number != LF_GRANT)
			continue;
		if (plan->grant_count == call->request->fd_count)
			return error_set(err, ERR_INVALID, "a grant has no descriptor");
		plan->grants[plan->grant_count] = (struct grant){
			.name = field_get_text(field.value, LF_NAME),
			.access = (enum grant_access)field_get_u64(field.value, LF_ACCESS),
			.file = call->request->fds[plan->grant_count],
			.mount = -1,
		};
		plan->grant_count++;
	}
	return 0;
}

/* Going round keeps a user id unused for as long as possible. */
static bool find_free_place(struct launcher *launcher, unsigned *index)
{
	for (unsigned tried = 0; tried < CELLS_MAX; tried++) {
		*index = launcher->next_index++ % CELLS_MAX;
		if (!launcher->cells[*index][0])
			return true;
	}
	return false;
}

/* A cell that fails to start stays on the list, to be released like any other. */
static int add_cell(struct call *call, struct cell_plan *plan, struct error *err)
{
	struct launcher *launcher = call->launcher;
	const char *id = field_get_text(call->fields, LF_ID);
	if (!id_acceptable(id) || find_cell(launcher, id, &call->index))
		return error_set(err, ERR_INVALID, "that cell id is malformed or in use");
	if (!find_free_place(launcher, &call->index))
		return error_set(err, ERR_CAPACITY, "all %d cells are in use", CELLS_MAX);
	plan->daemon_uid = installation_daemon_uid(launcher->slot);
	plan->uid = installation_vmm_uid(launcher->slot, call->index);
	if (read_plan(call, plan, err) < 0)
		return -1;
	text_copy(launcher->cells[call->index], id);
	return 0;
}

static int start(struct call *call, struct error *err)
{
	struct launcher *launcher = call->launcher;
	scoped(cell_plan) plan = { 0 };
	if (add_cell(call, &plan, err) < 0)
		return -1;
	struct path name = cgroup_name(call);
	plan.cgroup_name = name.text;
	return cell_start(&plan, &launcher->cgroups, buffer_bytes(&launcher->vmm_filter), err);
}

static int start_fileserver(struct call *call, struct error *err)
{
	struct launcher *launcher = call->launcher;
	scoped(cell_plan) plan = { 0 };
	if (add_cell(call, &plan, err) < 0)
		return -1;
	if (call->request->fd_count != plan.grant_count + FILESERVER_PASSED_FDS)
		return error_set(err, ERR_INVALID, "a file server needs %d descriptors",
				 FILESERVER_PASSED_FDS);
	auto_fd int volume = volume_folder_open(field_get_text(call->fields, LF_VOLUME),
						field_get_u64(call->fields, LF_CREATES), err);
	if (volume < 0)
		return -1;
	struct path name = cgroup_name(call);
	plan.cgroup_name = name.text;
	plan.passed_fds = call->request->fds + plan.grant_count;
	plan.own_uid = plan.uid;
	plan.uid = VOLUME_UID;
	plan.grants[plan.grant_count++] = (struct grant){
		.name = FILESERVER_VOLUME,
		.access = field_get_u64(call->fields, LF_ACCESS) ? GRANT_WRITE : GRANT_READ,
		.file = volume,
		.mount = -1,
		.is_volume = true,
	};
	return cell_start_fileserver(&plan, &launcher->cgroups,
				     buffer_bytes(&launcher->fileserver_filter), err);
}

static int remove_volume(struct call *call, struct error *err)
{
	return volume_folder_remove(field_get_text(call->fields, LF_VOLUME), err);
}

struct process_handles {
	int pidfd, proc;
};

static void process_handles_clear(struct process_handles *process)
{
	fd_close(&process->pidfd);
	fd_close(&process->proc);
}

static pid_t vmm_pid(const struct call *call)
{
	return cgroup_process_of(&call->launcher->cgroups, cgroup_name(call).text,
				 installation_vmm_uid(call->launcher->slot, call->index));
}

static int no_process(struct error *err)
{
	errno = ESRCH;
	return error_sys(err, "find the VMM");
}

static int open_process(const struct call *call, struct process_handles *process, struct error *err)
{
	pid_t pid = vmm_pid(call);
	if (!pid)
		return no_process(err);
	process->pidfd = pidfd_open(pid, 0);
	if (process->pidfd < 0)
		return error_sys(err, "find the VMM");
	process->proc = open(path_of("/proc/%d", pid).text, O_PATH | O_DIRECTORY | O_CLOEXEC);
	if (process->proc < 0)
		return error_sys(err, "find the VMM");
	/* Looking again, once both handles are open, rules out that the number has been reused. */
	if (vmm_pid(call) != pid)
		return no_process(err);
	return 0;
}

static int pass_file(struct call *call, int dir, const char *path, int flags, struct error *err)
{
	int fd = openat(dir, path, flags | O_CLOEXEC);
	if (fd < 0)
		return error_sys(err, "open the VMM's %s", path);
	packet_add_fd(call->reply, fd);
	return 0;
}

static int open_cell(struct call *call, struct error *err)
{
	scoped(process_handles) process = { -1, -1 };
	if (open_process(call, &process, err) < 0)
		return -1;
	packet_add_fd(call->reply, fd_take(&process.pidfd));
	return pass_file(call, process.proc, "root" CELL_RUN, O_PATH | O_DIRECTORY, err);
}

static int open_memory(struct call *call, struct error *err)
{
	scoped(process_handles) process = { -1, -1 };
	if (open_process(call, &process, err) < 0)
		return -1;
	if (pass_file(call, process.proc, "maps", O_RDONLY, err) < 0)
		return -1;
	if (pass_file(call, process.proc, "pagemap", O_RDONLY, err) < 0)
		return -1;
	return pass_file(call, process.proc, "mem", O_RDONLY, err);
}

static int measure(struct call *call, struct error *err)
{
	scoped(process_handles) process = { -1, -1 };
	if (open_process(call, &process, err) < 0)
		return -1;
	return usage_describe(&call->launcher->cgroups, cgroup_name(call).text, process.proc,
			      &call->reply->fields, err);
}

static int set_yielding(struct call *call, struct error *err)
{
	return cgroup_set_yielding(&call->launcher->cgroups, cgroup_name(call).text,
				   field_get_u64(call->fields, LF_YIELDS), err);
}

static int raise_limits(struct call *call, struct error *err)
{
	pid_t pid = vmm_pid(call);
	if (!pid)
		return no_process(err);
	uint64_t memory_bytes = field_get_u64(call->fields, LF_MEMORY_BYTES);
	if (cgroup_raise_memory(&call->launcher->cgroups, cgroup_name(call).text, memory_bytes,
				err) < 0)
		return -1;
	uid_t uid = installation_vmm_uid(call->launcher->slot, call->index);
	return cell_limit_files(pid, uid, field_get_u64(call->fields, LF_FILE_BYTES), err);
}

/* Returns false if the cell has no process of that user. */
static bool kill_process_of(const struct call *call, uid_t user)
{
	const struct cgroups *cgroups = &call->launcher->cgroups;
	struct path name = cgroup_name(call);
	pid_t pid = cgroup_process_of(cgroups, name.text, user);
	if (!pid)
		return false;
	auto_fd int pidfd = pidfd_open(pid, 0);
	if (pidfd >= 0 && cgroup_process_of(cgroups, name.text, user) == pid)
		pidfd_send_signal(pidfd, SIGKILL, NULL, 0);
	return true;
}

static bool kill_gateway(const struct call *call)
{
	return kill_process_of(call, installation_gateway_uid(call->launcher->slot, call->index));
}

static int start_gateway(struct call *call, struct error *err)
{
	if (kill_gateway(call)) {
		errno = EBUSY;
		return error_sys(err, "end the earlier gateway");
	}
	struct launcher *launcher = call->launcher;
	struct path name = cgroup_name(call);
	scoped(process_handles) vmm = { -1, -1 };
	scoped(cell_plan) plan = {
		.cgroup_name = name.text,
		.daemon_uid = installation_daemon_uid(launcher->slot),
		.uid = installation_gateway_uid(launcher->slot, call->index),
	};
	if (read_plan(call, &plan, err) < 0)
		return -1;
	if (open_process(call, &vmm, err) < 0)
		return -1;
	if (call->request->fd_count != plan.grant_count + GATEWAY_PASSED_FDS)
		return error_set(err, ERR_INVALID, "a gateway needs %d descriptors",
				 GATEWAY_PASSED_FDS);
	plan.vmm_pidfd = vmm.pidfd;
	plan.passed_fds = call->request->fds + plan.grant_count;
	return cell_start_gateway(&plan, &launcher->cgroups,
				  buffer_bytes(&launcher->gateway_filter), err);
}

static int kill_cell(struct call *call, struct error *err)
{
	kill_gateway(call);
	if (!kill_process_of(call, installation_vmm_uid(call->launcher->slot, call->index)))
		kill_process_of(call, VOLUME_UID);
	return 0;
}

static int release(struct call *call, struct error *err)
{
	if (cgroup_remove(&call->launcher->cgroups, cgroup_name(call).text, err) < 0)
		return -1;
	call->launcher->cells[call->index][0] = 0;
	return 0;
}

static int list_extents(struct call *call, struct error *err)
{
	struct stat status;
	if (call->request->fd_count != 1 || fstat(call->request->fds[0], &status) < 0)
		return error_set(err, ERR_INVALID, "a list of extents needs one descriptor");
	if (status.st_uid != installation_daemon_uid(call->launcher->slot) ||
	    !S_ISREG(status.st_mode))
		return error_set(err, ERR_FORBIDDEN, "that is not a file of the daemon's");
	uint64_t cursor = field_get_u64(call->fields, LF_CURSOR);
	scoped(buffer) extents = { 0 };
	if (extents_list(call->request->fds[0], &cursor, &extents, err) < 0)
		return -1;
	auto_fd int batch = memfd_create("extents", MFD_CLOEXEC);
	if (batch < 0 || fd_write_at(batch, buffer_bytes(&extents), 0) < 0)
		return error_sys(err, "pass the extents");
	field_put_u64(&call->reply->fields, LF_CURSOR, cursor);
	packet_add_fd(call->reply, fd_take(&batch));
	return 0;
}

static const struct {
	int (*serve)(struct call *, struct error *);
	bool names_a_cell;
} requests[] = {
	[LAUNCHER_HELLO] = { hello, false },
	[LAUNCHER_NEXT] = { next, false },
	[LAUNCHER_START] = { start, false },
	[LAUNCHER_OPEN] = { open_cell, true },
	[LAUNCHER_MEMORY] = { open_memory, true },
	[LAUNCHER_KILL] = { kill_cell, true },
	[LAUNCHER_RELEASE] = { release, true },
	[LAUNCHER_GATEWAY] = { start_gateway, true },
	[LAUNCHER_USAGE] = { measure, true },
	[LAUNCHER_WEIGH] = { set_yielding, true },
	[LAUNCHER_EXTENTS] = { list_extents, false },
	[LAUNCHER_RAISE_LIMITS] = { raise_limits, true },
	[LAUNCHER_FILESERVER] = { start_fileserver, false },
	[LAUNCHER_REMOVE_VOLUME] = { remove_volume, false },
};

int launcher_serve(struct launcher *launcher, const struct packet *request, struct packet *reply,
		   struct error *err)
{
	struct call call = { launcher, request, buffer_bytes(&request->fields), reply, 0 };
	uint64_t type = field_get_u64(call.fields, LF_REQUEST);
	if (type >= COUNT(requests) || !requests[type].serve)
		return error_set(err, ERR_INVALID, "unknown request");
	const char *id = field_get_text(call.fields, LF_ID);
	if (requests[type].names_a_cell && !find_cell(launcher, id, &call.index)) {
		errno = ENXIO;
		return error_sys(err, "find the cell");
	}
	return requests[type].serve(&call, err);
}
