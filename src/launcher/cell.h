/* Builds a cell and starts its programs: a VMM and its gateway, or a file server.
 *
 * Each is process 1 of new PID, mount, IPC, UTS and cgroup namespaces. The VMM has the cell's
 * network; the gateway has the host's, and only sockets in the cell's; a file server can make no
 * socket. Each has no capability, a seccomp filter and resource limits before its first instruction
 * runs. None inherits anything by chance, or depends on the launcher living. */
#pragma once

#include "base/bytes.h"
#include "launcher/cell_root.h"
#include "launcher/cgroup.h"
#include "wire/packet.h"

struct cell_plan {
	const char *cgroup_name;
	uid_t daemon_uid, uid;
	struct cgroup_limits limits;
	uint64_t file_bytes;
	bool kvm;
	struct strings argv;
	struct grant grants[PACKET_FDS_MAX];
	size_t grant_count;
	const int *passed_fds; /* for a gateway or a file server; borrowed */
	int vmm_pidfd;         /* for a gateway; borrowed */
	uid_t own_uid;         /* the cell's, for a file server, whose `uid` is shared */
};

void cell_plan_clear(struct cell_plan *plan);

/* Returns once the VMM's program has been executed. On failure the cgroup may remain. */
int cell_start(struct cell_plan *plan, const struct cgroups *cgroups, struct bytes filter,
	       struct error *err);

/* EADDRINUSE says that an earlier gateway's sockets are still closing. */
int cell_start_gateway(struct cell_plan *plan, const struct cgroups *cgroups, struct bytes filter,
		       struct error *err);

int cell_start_fileserver(struct cell_plan *plan, const struct cgroups *cgroups,
			  struct bytes filter, struct error *err);

/* Changes how large the files of a running VMM, whose user is `uid`, may be. */
int cell_limit_files(pid_t vmm, uid_t uid, uint64_t file_bytes, struct error *err);
