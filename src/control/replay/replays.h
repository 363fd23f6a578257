/* Accepts replays. A replay is a fork of a recorded sandbox at a step, whose gateway answers from
 * the recording while the server repeats the inputs. Its report is a step of its own history. */
#pragma once

#include "control/sessions/broadcast.h"

struct replays {
	struct sessions *sessions;
	struct broadcasts *broadcasts;
};

struct replay_request {
	int64_t from_step; /* 0 for the first that has a checkpoint */
	bool is_live;      /* from the first request that was not recorded */
};

/* The operation is the fork. The caller owns `children`, which lists the replay's id. */
int replays_start(const struct replays *replays, const struct caller *caller,
		  const struct idempotency *idempotency, const char *sandbox_id,
		  const struct replay_request *request, struct operation *operation,
		  json_t **children, struct error *err);

int replays_get_report(const struct replays *replays, const struct caller *caller,
		       const char *sandbox_id, struct step *report, struct error *err);
