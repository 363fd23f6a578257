/* Starts a command's process. */
#pragma once

#include <sys/types.h>

#include "base/bytes.h"
#include "wire/agent_protocol.h"

/* What the child writes to `report` when it gets no further. End of file means it has exec'd. */
struct spawn_failure {
	enum agent_step step;
	int errnum;
};

/* Our ends of a child's pipes or terminal, all non-blocking. */
struct child {
	pid_t pid;
	int input;          /* -1 unless AF_STDIN was set */
	int output, errors; /* the latter -1 with a terminal */
	int report;
};

/* `request` holds the fields of AGENT_SPAWN. Returns -1 with errno set. */
int spawn(struct bytes request, int cgroup, struct child *child);

int terminal_resize(int terminal, struct bytes request);
