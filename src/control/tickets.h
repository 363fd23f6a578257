/* Tickets: tokens that stand for an API key, but only towards one sandbox. They can be made again
 * at any time, and are good for as long as that key is. */
#pragma once

#include "control/control.h"

enum ticket_kind { TICKET_TO_EVERYTHING, TICKET_TO_PORTS };

struct ticket {
	char text[104];
};

struct ticket ticket_of(const struct control *control, enum ticket_kind kind,
			const char *sandbox_id, const char *key_id);

/* Only tickets that have been issued can be searched. */
int tickets_issue(struct control *control, const struct caller *caller, const char *sandbox_id,
		  struct error *err);

/* Finds a TICKET_TO_EVERYTHING that fits: of one sandbox, or with "" of any. `fits` runs on a
 * worker thread. An interrupt ends the search. */
int tickets_search(struct control *control, const char *sandbox_id,
		   bool (*fits)(void *context, const struct ticket *), void *context,
		   struct ticket *found, struct error *err);

/* The sandbox may be gone. */
int tickets_authenticate(struct control *control, enum ticket_kind kind, const char *text,
			 struct caller *caller, struct id *sandbox_id, struct error *err);
