/* The cgroups of an installation's cells, on either version. They hang from the root rather than
 * from the service, so that cells outlive it, and they are the launcher's only record of cells. */
#pragma once

#include <sys/types.h>

#include "base/error.h"
#include "base/text.h"

struct cgroups {
	int version;
	/* The installation's folder in the cpu, memory and pids hierarchies; on v2 all the same. */
	int dirs[3];
	unsigned slot;
};

struct cgroup_limits {
	uint64_t cpu_percent, memory_bytes, tasks;
};

int cgroups_version(struct error *err); /* 1 or 2, if the controllers that we need are there */
int cgroups_open(struct cgroups *all, unsigned slot, struct error *err);
int cgroups_list(const struct cgroups *all, struct strings *names, struct error *err);
bool cgroups_remove_if_empty(const struct cgroups *all);

/* These two look at an installation's cgroups, and create none. */
int cgroups_list_cells(unsigned slot, struct strings *ids, struct error *err);
bool cgroups_have_processes(unsigned slot);

int cgroup_create(const struct cgroups *all, const char *name, const struct cgroup_limits *limits,
		  struct error *err);
int cgroup_raise_memory(const struct cgroups *all, const char *name, uint64_t bytes,
			struct error *err);
int cgroup_set_yielding(const struct cgroups *all, const char *name, bool yields,
			struct error *err);
int cgroup_remove(const struct cgroups *all, const char *name, struct error *err);
struct cgroup_usage {
	uint64_t memory_bytes, tasks;
};
int cgroup_measure(const struct cgroups *all, const char *name, struct cgroup_usage *usage,
		   struct error *err);
pid_t cgroup_process_of(const struct cgroups *all, const char *name, uid_t user); /* or 0 */

/* As fork(2), with the child in that cgroup and in the new namespaces. */
pid_t cgroup_fork(const struct cgroups *all, const char *name, uint64_t namespaces,
		  struct error *err);
/* The child calls this first: version 1 cannot place a process as it is made. */
int cgroup_finish_fork(const struct cgroups *all, const char *name, struct error *err);
