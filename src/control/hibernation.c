/* Suspends sandboxes whose host is to go down, so that they run again later or elsewhere. */
#include "base/log.h"
#include "control/membership.h"
#include "control/queue.h"
#include "control/reasons.h"

#define DRAIN_TIMEOUT MINUTES(30)

/* The wake stays in the queue, on disk, for the next start or another node to run. */
int hibernation_queue(struct db *db, const char *sandbox_id, struct error *err)
{
	scoped(sandbox) sandbox = { 0 };
	enum sandbox_state heading;
	if (sandbox_find(db, sandbox_id, &sandbox, err) < 0 ||
	    queue_heading(db, &sandbox, &heading, err) < 0)
		return -1;
	if (heading == SANDBOX_PAUSED && sandbox_awaits_room(&sandbox))
		heading = SANDBOX_RUNNING;
	json_auto_t *why = reason_as_arguments(REASON_HOST_MAINTENANCE);
	struct operation suspend = operation_new(&sandbox, VERB_SUSPEND),
			 wake = operation_new(&sandbox, VERB_WAKE);
	suspend.automatic = wake.automatic = true;
	if ((heading == SANDBOX_RUNNING || heading == SANDBOX_PAUSED) &&
	    queue_add(db, &suspend, why, err) < 0)
		return -1;
	json_auto_t *arguments = json_pack("{sb}", "ends_hibernation", true);
	return heading == SANDBOX_RUNNING ? queue_add(db, &wake, arguments, err) : 0;
}

int control_drain(struct control *control, struct error *err)
{
	scoped(strings) active = { 0 };
	scoped(transaction) transaction = { 0 };
	control->draining = true;
	if (transaction_begin(&transaction, control->db, DURABLE, err) < 0 ||
	    sandboxes_of_node(control->db, control_member_id(control), SHARE_ACTIVE, &active, err) <
		    0)
		return -1;
	for (size_t i = 0; i < active.count; i++)
		if (hibernation_queue(control->db, active.items[i], err) < 0 &&
		    err->kind != ERR_NOT_FOUND)
			log_error("%s cannot be suspended: %s", active.items[i], err->text);
	if (transaction_commit(&transaction, err) < 0)
		return -1;

	for (size_t i = 0; i < active.count; i++)
		runner_kick(control, active.items[i]);
	for (int64_t deadline = deadline_in(DRAIN_TIMEOUT); control->runners;)
		if (!waitq_wait(&control->runner_ended, deadline))
			return error_set(err, ERR_TIMEOUT,
					 "not every sandbox was suspended in time");
	return 0;
}
