/* How a command or a terminal is described: in its step, in its event and in a recording. No I/O.
 */
#pragma once

#include "control/history/masks.h"
#include "node/node.h"
#include "store/tables/history/steps.h"
#include "store/tables/sandboxes/sessions.h"

#define ARGUMENT_BYTES_KEPT KIB(16)

/* `user` and `cwd` may be NULL. */
struct step process_step_new(const struct session *session, const char *user, const char *cwd,
			     const struct masks *masks);
enum step_outcome process_outcome(const struct process_status *status);
json_t *process_end_as_json(const struct step *step);

/* All that is needed to start the command again, with the values of its variables. The second
 * fills in an empty session from that. */
json_t *process_as_recorded(const struct session *session, const struct process_spec *spec);
void process_from_recorded(const json_t *recorded, struct session *session);
