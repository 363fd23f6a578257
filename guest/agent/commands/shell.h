/* Tells a shell that waits at its prompt from one that has work to do. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

bool shell_is_idle(pid_t pid, unsigned cgroup);
