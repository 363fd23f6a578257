/* Which sandboxes of this machine have been lent which secrets, so that the end of a secret reaches
 * the requests that are still open. Their gateways are sent their policy again, and then ask about
 * each secret in use. */
#pragma once

#include "control/control.h"
#include "store/secrets.h"

void borrowers_note(struct control *control, const struct stored_secret *secret,
		    const char *sandbox_id);
void borrowers_recall(struct control *control, const char *secret_id); /* and waits for the cuts */
void borrowers_tidy(struct control *control);

/* For a cluster, whose nodes look for changes by themselves. */
int borrowers_announce_change(struct db *db, struct error *err); /* inside its transaction */
bool borrowers_out_of_touch(const struct control *control); /* so no secret can be vouched for */
