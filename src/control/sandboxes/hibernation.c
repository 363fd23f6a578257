#include "control/sandboxes/hibernation.h"

#include "base/clock.h"
#include "base/log.h"
#include "control/sandboxes/lifecycle.h"
#include "control/sandboxes/queue.h"

#define TIMEOUT MINUTES(30)

static int queue_automatic(struct db *db, const struct sandbox *sandbox, enum verb verb,
			   const json_t *arguments, struct error *err)
{
	struct operation operation = operation_new(sandbox, verb);
	operation.automatic = true;
	return queue_add(db, &operation, arguments, err);
}

int hibernation_queue(struct db *db, const char *sandbox_id, struct error *err)
{
	scoped(sandbox) sandbox = { 0 };
	enum sandbox_state heading;
	if (db_lock(db, sandbox_id, LOCK_EXCLUSIVE, err) < 0)
		return -1;
	if (sandbox_find(db, sandbox_id, &sandbox, err) < 0 ||
	    queue_heading(db, &sandbox, &heading, err) < 0)
		return -1;
	if (!state_is_in_memory(heading))
		return 0;

	json_auto_t *why = reason_as_arguments(REASON_HOST_MAINTENANCE);
	if (queue_automatic(db, &sandbox, VERB_SUSPEND, why, err) < 0)
		return -1;
	if (heading == SANDBOX_PAUSED && !sandbox_awaits_room(&sandbox))
		return 0;
	json_auto_t *arguments = json_pack("{sb}", "ends_hibernation", true);
	return queue_automatic(db, &sandbox, VERB_WAKE, arguments, err);
}

int hibernate_all(struct operations *operations, struct error *err)
{
	struct db *db = operations->db;
	scoped(strings) active = { 0 };
	scoped(transaction) transaction = { 0 };
	runners_drain(operations->runners);
	if (transaction_begin(&transaction, db, DURABLE,
			      lock_name("hibernation", operations->node_id).text, err) < 0 ||
	    sandboxes_of_node(db, operations->node_id, ON_NODE_ACTIVE, &active, err) < 0)
		return -1;
	for (size_t i = 0; i < active.count; i++)
		if (hibernation_queue(db, active.items[i], err) < 0 && err->kind != ERR_NOT_FOUND)
			log_error("%s cannot be suspended: %s", active.items[i], err->text);
	if (transaction_commit(&transaction, err) < 0)
		return -1;

	for (size_t i = 0; i < active.count; i++)
		runners_kick(operations->runners, active.items[i]);
	if (!runners_await_all(operations->runners, deadline_in(TIMEOUT)))
		return error_set(err, ERR_TIMEOUT, "not every sandbox was suspended in time");
	return 0;
}
