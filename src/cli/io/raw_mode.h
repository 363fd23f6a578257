/* Puts the terminal on standard input in raw mode, and back even if this process is killed. */
#pragma once

#include <sys/types.h>

#include "base/error.h"

/* Zero means that the terminal is not in raw mode. */
struct raw_mode {
	pid_t restorer; /* a child, which restores the terminal when the pipe closes */
	int pipe;
	bool screen_is_clean; /* the guest's program has reset its modes, so we need not */
};

int raw_mode_enter(struct raw_mode *mode, struct error *err); /* does nothing without a terminal */
void raw_mode_clear(struct raw_mode *mode);
