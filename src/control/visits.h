/* Connections into a sandbox, to a port or to its files. One wakes the sandbox, keeps it from being
 * idle, and is cut when whatever let it in no longer would. */
#pragma once

#include "control/control.h"
#include "net/stream.h"
#include "store/sessions.h"

/* Where a visit goes, and on whose word. */
struct pass {
	char sandbox_id[ID_SIZE];
	uint16_t port;
	char key_id[ID_SIZE];     /* empty for a stranger */
	char session_id[ID_SIZE]; /* may be empty */
	bool is_passive;          /* it neither wakes the sandbox nor keeps it awake */
};

/* Zero is none. It must stay where it is while it is open. */
struct visit {
	struct stream *stream;
	struct control *control;
	struct pass pass;
	struct visit *prev, *next;
};

struct pass pass_of_session(const struct session *session);

int visit_open(struct visit *visit, struct control *control, const struct pass *pass,
	       struct error *err);
void visit_clear(struct visit *visit);
