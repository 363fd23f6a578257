/* Gives each sandbox that has work to do one fiber, its runner. The runner takes one step at a
 * time until nobody has kicked it again, so a sandbox's steps never overlap. */
#pragma once

#include "base/error.h"
#include "base/id.h"

struct runner {
	char sandbox_id[ID_SIZE];
	bool kicked; /* it takes another step after this one */
	bool parked; /* the host goes down, and the rest of its queue waits for the next start */
};

/* A step returns -1 only if it could not even record a failure. */
typedef int runner_step(void *context, struct runner *runner, struct error *err);

struct runners;

/* Without `retries`, a step that has failed waits for the next kick. */
struct runners *runners_new(runner_step *step, void *context, bool retries);

void runners_kick(struct runners *runners, const char *sandbox_id);
bool runners_is_busy(const struct runners *runners, const char *sandbox_id);
void runners_await(struct runners *runners, const char *sandbox_id);
bool runners_await_all(struct runners *runners, int64_t deadline);

/* While draining, the host is about to go down, and no sandbox is brought up. */
void runners_drain(struct runners *runners);
bool runners_are_draining(const struct runners *runners);

/* While stopping, no further step is taken, and an operation that fails stays unfinished for the
 * next server. */
void runners_stop(struct runners *runners);
bool runners_are_stopping(const struct runners *runners);
