/* Runs an image's own init, such as systemd. The init is process 1 of a PID namespace that every
 * later command joins. The agent stays outside, where no signal of the guest's reaches it. */
#pragma once

#include <sys/types.h>

#include "base/bytes.h"
#include "base/file.h"

/* Answers once the init has brought the system up, and at once if the image names no init. */
void init_start(uint32_t tag, struct bytes request);
void init_forget_request(void);
void init_note_exit(pid_t pid); /* of any child */
int64_t init_run_timer(void);   /* returns when it is due */

pid_t fork_beside_agent(void); /* as fork(2), but the child stays outside too */

/* These two take a process id as the agent knows it. */
struct path proc_path(pid_t pid, const char *name);
pid_t pid_in_guest(pid_t pid); /* the id that commands know it by */
