/* Keeps the ends of the consoles of the guests that crashed last, since a console goes with its
 * cell. */
#pragma once

#include "node/cell/vmm_process.h"

#define CRASH_LOGS_KEPT 64

/* Zero is empty. */
struct crash_logs {
	struct crash_log {
		char id[ID_SIZE];
		struct buffer text;
	} ring[CRASH_LOGS_KEPT];
	size_t added;
};

void crash_logs_add(struct crash_logs *logs, const struct vmm_process *vmm);
int crash_logs_read(struct crash_logs *logs, const char *id, struct buffer *text,
		    struct error *err);
