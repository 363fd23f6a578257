/* Gives each command a cgroup: so that its whole tree can be killed, an out-of-memory kill can be
 * told, and no command starves the agent or the next command. Each is known by a number. */
#pragma once

#include <stdint.h>
#include <sys/types.h>

#include "base/error.h"

#define COMMANDS_CGROUP "/sys/fs/cgroup/commands"

int cgroups_init(struct error *err);
/* Raises the commands' limits. `added` is all the memory that has been added since the boot. */
int cgroups_allow_added_memory(uint64_t added, struct error *err);

int cgroup_open_fresh(unsigned *number); /* a descriptor, or -1 with errno set */
int cgroup_open_for_files(void);         /* the one that the file service shares */
pid_t cgroup_fork(int cgroup);           /* the child starts in it */
void cgroup_kill(unsigned number);
bool cgroup_saw_oom_kill(unsigned number);
bool cgroup_holds_only(unsigned number, pid_t pid);
void cgroup_retire(unsigned number); /* it is removed once it is found empty */

/* Removes retired cgroups, and makes the next command's ahead of time. Returns when it is due. */
int64_t cgroups_run_timer(void);
