#include "control/sessions/steps/follower.h"

#define ASKED_FIRST_AFTER 100
#define ASKED_AT_LEAST_EVERY SECONDS(1)
#define READ_WAIT SECONDS(30)
#define RETRY_WAIT 250
/* A flood that nobody reads must not keep the server busy. It is read again only at its end. */
#define FLOOD_BYTES MIB(8)
#define FLOOD_WINDOW SECONDS(10)
#define LAST_READS_MAX 64 /* a guest keeps far less of an ended process */

struct follower {
	struct transcript *transcript;
	struct node *node;
	struct process_ref ref;
	int64_t reads_from, pause;
	int64_t window_ends;
	uint64_t window_start; /* the output's position when the window began */
	bool is_holding;       /* the guest holds the process's output for us */
};

static void follower_clear(struct follower *follower)
{
	if (follower->is_holding)
		follower->node->ops->detach(follower->node, follower->ref);
	follower->is_holding = false;
}

static int read_once(struct follower *follower, struct error *err)
{
	struct transcript *transcript = follower->transcript;
	scoped(process_output) output = { 0 };
	follower->is_holding = true;
	if (follower->node->ops->read(follower->node, follower->ref, transcript->last_chunk,
				      deadline_in(READ_WAIT), &output, err) < 0)
		return -1;
	transcript_add(transcript, &output);
	return 0;
}

static void stop_reading_if_flooded(struct follower *follower)
{
	uint64_t position = follower->transcript->excerpt.position;
	if (position - follower->window_start > FLOOD_BYTES) {
		follower->reads_from = NEVER;
		follower_clear(follower);
	} else if (now_ms() >= follower->window_ends) {
		follower->window_ends = deadline_in(FLOOD_WINDOW);
		follower->window_start = position;
	}
}

static int read_rest(struct follower *follower, struct error *err)
{
	for (int reads = 0; !follower->transcript->has_ended; reads++) {
		if (reads == LAST_READS_MAX)
			return error_set(err, ERR_INTERNAL, "its output does not end");
		if (read_once(follower, err) < 0)
			return -1;
	}
	return 0;
}

static int read_if_ended(struct follower *follower, struct error *err)
{
	if (!fiber_sleep(follower->pause))
		return 0;
	follower->pause = lesser(2 * follower->pause, ASKED_AT_LEAST_EVERY);
	scoped(process_list) found = { 0 };
	if (follower->node->ops->processes(follower->node, follower->ref, &found, err) < 0)
		return -1;
	return found.items[0].outcome == OUTCOME_RUNNING ? 0 : read_rest(follower, err);
}

static int take_turn(struct follower *follower, struct error *err)
{
	if (now_ms() < follower->reads_from)
		return read_if_ended(follower, err);
	if (read_once(follower, err) < 0)
		return -1;
	stop_reading_if_flooded(follower);
	return 0;
}

static bool may_run_here(const struct follower *follower)
{
	const struct sandboxes *sandboxes = follower->transcript->sandboxes;
	scoped(sandbox) sandbox = { 0 };
	struct error err;
	if (sandbox_find(sandboxes->db, follower->ref.sandbox, &sandbox, &err) < 0)
		return err.kind == ERR_UNAVAILABLE;
	return sandbox.state == SANDBOX_RUNNING && handoff_holds(sandboxes->handoff, &sandbox);
}

void follower_run(struct transcript *transcript, int64_t grace_ms)
{
	scoped(follower) follower = {
		.transcript = transcript,
		.node = transcript->sandboxes->node,
		.ref = { transcript->step.sandbox_id, transcript->step.process_id },
		.reads_from = deadline_in(grace_ms),
		.pause = ASKED_FIRST_AFTER,
		.window_start = transcript->excerpt.position,
	};
	while (!transcript->has_ended && !fiber_interrupted()) {
		struct error err;
		if (take_turn(&follower, &err) == 0 || fiber_interrupted())
			continue;
		if (err.kind != ERR_TIMEOUT && err.kind != ERR_UNAVAILABLE)
			transcript_end(transcript, STEP_INTERRUPTED, err.text);
		else if (!fiber_sleep(RETRY_WAIT) || !may_run_here(&follower))
			return;
	}
}
