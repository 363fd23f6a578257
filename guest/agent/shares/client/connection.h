/* The client's end of a guest stream. Nothing here waits. */
#pragma once

#include "agent/shares/control.h"
#include "wire/fields.h"

int connection_open(int fds[CONNECTION_FDS]); /* takes them; returns -1 with errno set */
void connection_close(void);

/* These are -1 while there is nothing to wait for. */
int connection_input(void);
int connection_awaited_room(void);

/* Moves `data` past what there is room for. A flush hands that to the agent. */
void connection_put(struct bytes *data);
void connection_flush(void);

bool connection_read(void); /* false at the end */
/* The value lasts until the next read. */
bool connection_next(struct field *record);
