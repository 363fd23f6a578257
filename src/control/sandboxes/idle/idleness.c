#include "control/sandboxes/idle/idleness.h"

#include "base/clock.h"

/* Freezing a guest that is too busy to answer loses nothing. Ending it would. */
static int64_t last_command_if_silent(struct db *db, const char *sandbox_id, enum verb verb)
{
	if (verb == VERB_PAUSE || verb == VERB_SUSPEND)
		return 0;
	int64_t open;
	struct error err;
	if (session_count_open(db, sandbox_id, &open, &err) < 0 || open)
		return wall_ms();
	return 0;
}

/* Returns 0 for a process that no session accounts for. */
static int64_t busy_until(const struct idleness *idleness, const char *sandbox_id,
			  const struct process_status *status)
{
	scoped(session) session = { 0 };
	struct error err;
	bool is_found = session_find(idleness->db, sandbox_id, status->id, &session, &err) == 0;
	if (!is_found && err.kind == ERR_NOT_FOUND)
		return 0;
	if (status->outcome != OUTCOME_RUNNING)
		return lesser(status->ended_ms, wall_ms());
	bool is_idle_shell = is_found && session.columns && status->idle_since_ms;
	if (is_idle_shell && !idleness->clients->ops->has_reader(idleness->clients, &session))
		return lesser(status->idle_since_ms, wall_ms());
	return wall_ms();
}

int64_t idleness_last_command(const struct idleness *idleness, const char *sandbox_id,
			      enum verb verb)
{
	struct node *node = idleness->node;
	scoped(process_list) list = { 0 };
	struct error err;
	if (node->ops->processes(node, (struct process_ref){ sandbox_id, NULL }, &list, &err) < 0)
		return last_command_if_silent(idleness->db, sandbox_id, verb);
	int64_t latest = 0;
	for (size_t i = 0; i < list.count; i++) {
		const struct process_status *status = &list.items[i];
		if (status->outcome != OUTCOME_RUNNING && status->ended_ms <= latest)
			continue;
		int64_t until = busy_until(idleness, sandbox_id, status);
		latest = greater(latest, until);
	}
	return latest;
}

bool idleness_is_connected(const struct idleness *idleness, const char *sandbox_id)
{
	return idleness->clients->ops->is_connected(idleness->clients, sandbox_id);
}
