/* The standard streams, for fibers. They are shared with other processes, so they stay blocking,
 * and are used from a worker. */
#pragma once

#include "base/error.h"
#include "cli/io/screen.h"

struct stdio {
	int cancel_event;
	struct screen *screen; /* learns of what has been written; may be NULL */
};

struct stdio stdio_open(void);
void stdio_cancel(struct stdio *stdio); /* ends every wait, now and later */
void stdio_clear(struct stdio *stdio);

int stdio_read(struct stdio *stdio, struct buffer *data, struct error *err); /* empty at the end */
int stdio_write(struct stdio *stdio, int fd, struct bytes data, struct error *err);

/* Holds up all of this process's reads and writes, once those that are under way are done. */
void stdio_pause(void);
void stdio_resume(void);
