/* Carries a replay out, in a fiber of its own. It goes on after a difference, to the end of the
 * recording. A replay that the server's end cuts short is not taken up again. */
#pragma once

#include "control/replay/input_reader.h"
#include "control/replay/report.h"
#include "control/sessions/broadcast.h"

/* `fork` makes the report's sandbox. This takes the contents of `report` and `inputs`. */
int replay_run_start(struct sessions *sessions, struct broadcasts *broadcasts,
		     const struct caller *caller, const struct operation *fork, struct step *report,
		     struct input_reader *inputs, struct error *err);
