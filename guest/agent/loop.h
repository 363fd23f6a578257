/* The agent's event loop. */
#pragma once

#include <sys/epoll.h>

#include "base/error.h"

struct source {
	int fd;
	void (*ready)(struct source *);
	uint32_t events; /* those being waited for */
};

int loop_init(struct error *err);
void loop_want(struct source *source, uint32_t events); /* 0 for none */
void loop_close(struct source *source);

/* Handles one event, so that a handler may free any source. */
void loop_run_once(int64_t deadline);
