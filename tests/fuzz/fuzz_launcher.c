/* Requests to the launcher, one to a part, each after the count of its descriptors. Whatever would
 * act as root only checks what it is given. */
#include <errno.h>
#include <sys/pidfd.h>
#include <sys/socket.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/fd.h"
#include "base/file.h"
#include "fuzz.h"
#include "launcher/cell.h"
#include "launcher/installation.h"
#include "launcher/requests.h"
#include "launcher/usage.h"

#define SLOT 7

static int check_name(const char *name)
{
	ENSURE(text_made_of(name, LETTERS DIGITS "_-.", 3, CELL_ID_MAX + 5) && *name != '.' &&
	       strchr(name, '.') == strrchr(name, '.'));
	return 0;
}

static int check_plan(struct cell_plan *plan, struct error *err)
{
	ENSURE(plan->daemon_uid == installation_daemon_uid(SLOT) && plan->uid > plan->daemon_uid &&
	       plan->uid < installation_daemon_uid(SLOT + 1));
	ENSURE(plan->argv.count && !plan->argv.items[plan->argv.count]);
	for (size_t i = 0; i < plan->grant_count; i++) /* none of them is the daemon's */
		ENSURE(grant_prepare(&plan->grants[i], plan->daemon_uid, plan->uid, err) < 0 &&
		       err->kind != ERR_INTERNAL);
	return check_name(plan->cgroup_name);
}

REPLACED(cell_start);
int fake_cell_start(struct cell_plan *plan, const struct cgroups *cgroups, struct bytes filter,
		    struct error *err)
{
	return check_plan(plan, err);
}

REPLACED(cell_start_gateway);
int fake_cell_start_gateway(struct cell_plan *plan, const struct cgroups *cgroups,
			    struct bytes filter, struct error *err)
{
	for (size_t i = 0; i < GATEWAY_PASSED_FDS; i++)
		ENSURE(fcntl(plan->passed_fds[i], F_GETFD) >= 0);
	return check_plan(plan, err);
}

REPLACED(cell_limit_files);
int fake_cell_limit_files(pid_t vmm, uid_t uid, uint64_t file_bytes, struct error *err)
{
	ENSURE(vmm > 0 && uid > installation_daemon_uid(SLOT) &&
	       uid < installation_daemon_uid(SLOT + 1));
	return 0;
}

/* We are every cell's VMM, and the gateway of those whose name starts with g. */
REPLACED(cgroup_process_of);
pid_t fake_cgroup_process_of(const struct cgroups *all, const char *name, uid_t user)
{
	check_name(name);
	unsigned index = (unsigned)strtoul(strchr(name, '.') + 1, NULL, 10);
	return user == installation_vmm_uid(SLOT, index) || *name == 'g' ? getpid() : 0;
}

REPLACED(pidfd_send_signal);
int fake_pidfd_send_signal(int pidfd, int number, siginfo_t *info, unsigned flags)
{
	return 0;
}

REPLACED(cgroup_remove);
int fake_cgroup_remove(const struct cgroups *all, const char *name, struct error *err)
{
	return check_name(name);
}

REPLACED(cgroup_raise_memory);
int fake_cgroup_raise_memory(const struct cgroups *all, const char *name, uint64_t bytes,
			     struct error *err)
{
	return check_name(name);
}

REPLACED(cgroup_set_yielding);
int fake_cgroup_set_yielding(const struct cgroups *all, const char *name, bool yields,
			     struct error *err)
{
	return check_name(name);
}

REPLACED(usage_describe);
int fake_usage_describe(const struct cgroups *cgroups, const char *name, int proc,
			struct buffer *fields, struct error *err)
{
	return check_name(name);
}

static void serve(struct launcher *launcher, const int link[2], struct bytes message)
{
	scoped(packet) sent = { 0 }, request = { 0 }, reply = { 0 };
	for (size_t count = next_byte(&message) % (PACKET_FDS_MAX + 1); count; count--)
		packet_add_fd(&sent, dup(link[0]));
	buffer_add(&sent.fields, message);
	if (packet_send(link[0], &sent) == 0 && packet_receive(link[1], &request) == 0)
		launcher_serve(launcher, &request, &reply, &(struct error){ 0 });
	ENSURE(reply.fields.len <= PACKET_MAX);
}

static size_t count_descriptors(void)
{
	scoped(strings) names = { 0 };
	ENSURE(folder_list(AT_FDCWD, "/proc/self/fd", &names, &(struct error){ 0 }) == 0);
	return names.count;
}

void fuzz(struct bytes input)
{
	int link[2];
	ENSURE(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, link) == 0);
	auto_free struct launcher *launcher = xzalloc(sizeof(*launcher));
	launcher->slot = SLOT;
	launcher->next_index = CELLS_MAX - 2;
	size_t held = count_descriptors();
	while (input.len)
		serve(launcher, link, next_part(&input));
	ENSURE(count_descriptors() == held);
	FOREACH(end, link)
		close(*end);
}
