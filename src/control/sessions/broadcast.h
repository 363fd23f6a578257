/* Any number of listeners to one process, which share its one attachment. The process waits for
 * the slowest, and a newcomer starts where the others are, or where the last one left off. */
#pragma once

#include "control/sessions/sessions.h"

struct broadcasts;
struct broadcasts *broadcasts_new(struct sessions *sessions);

/* Zero is none. It must stay where it is while it listens. */
struct listener {
	uint32_t pid;
	bool is_terminal;

	struct broadcast *broadcast;
	char key_id[ID_SIZE];
	uint64_t taken, finished; /* numbers of batches */
	struct listener *prev, *next;
};

/* `session` is filled in as for sessions_create. Its time-out spares the command's children. */
int listener_start(struct listener *listener, struct broadcasts *broadcasts,
		   const struct caller *caller, struct session *session, struct error *err);
int listener_join(struct listener *listener, struct broadcasts *broadcasts,
		  const struct caller *caller, struct process_ref ref, struct error *err);
void listener_clear(struct listener *listener);

/* 1 with a batch, which lasts until the next call; 0 at the deadline. */
int listener_next(struct listener *listener, int64_t deadline, const struct process_output **batch,
		  struct error *err);
