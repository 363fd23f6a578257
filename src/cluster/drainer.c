#include "cluster/drainer.h"

#include "base/log.h"
#include "control/sandboxes/hibernation.h"

#define FIRST_PAUSE SECONDS(1)
#define LONGEST_PAUSE MINUTES(1)

static bool host_is_going_down(const struct drainer *drainer)
{
	return runners_are_draining(drainer->operations->runners);
}

static int queue_move(struct db *db, const char *sandbox_id, struct error *err)
{
	scoped(transaction) transaction = { 0 };
	if (transaction_begin(&transaction, db, DURABLE, sandbox_id, err) < 0 ||
	    hibernation_queue(db, sandbox_id, err) < 0)
		return -1;
	return transaction_commit(&transaction, err);
}

static void prepare_move(struct drainer *drainer, const char *sandbox_id, const struct id *node)
{
	text_copy(drainer->planned.sandbox.text, sandbox_id);
	drainer->planned.node = *node;
	struct error err;
	if (copy_ahead(drainer->copier, sandbox_id, node->text, &err) < 0)
		log_warning("%s: copy it ahead: %s", sandbox_id, err.text);
}

/* A sandbox that runs is suspended only if another node has room for it. */
static int evict(struct drainer *drainer, const char *sandbox_id, struct error *err)
{
	struct runners *runners = drainer->operations->runners;
	scoped(sandbox) sandbox = { 0 };
	if (sandbox_find(drainer->db, sandbox_id, &sandbox, err) < 0)
		return err->kind == ERR_NOT_FOUND ? 0 : -1;
	if (!text_equal(sandbox.node_id, drainer->self->id) || sandbox.kind == SANDBOX_OF_BUILD ||
	    runners_is_busy(runners, sandbox_id))
		return 0;

	bool is_running = sandbox.state == SANDBOX_RUNNING;
	struct need need;
	if (fleet_find_need(drainer->fleet, &sandbox, is_running, &need, err) < 0)
		return -1;
	need.insists_on_room = true;
	struct shortlist nodes;
	if (fleet_choose(drainer->fleet, &need, &nodes, err) < 0)
		return err->kind == ERR_CAPACITY ? 0 : -1;
	if (is_running)
		prepare_move(drainer, sandbox_id, &nodes.ids[0]);
	fleet_forget(drainer->fleet); /* the hand-off counts the sandbox in again */
	if (!drainer->self->is_draining || host_is_going_down(drainer))
		return 0;
	if (queue_move(drainer->db, sandbox_id, err) < 0)
		return err->kind == ERR_UNAVAILABLE ? -1 : 0;
	runners_kick(runners, sandbox_id);
	runners_await(runners, sandbox_id);
	return 0;
}

static int evict_all(struct drainer *drainer, struct strings *ids, struct error *err)
{
	if (sandboxes_of_node(drainer->db, drainer->self->id, ON_NODE_ALL, ids, err) < 0)
		return -1;
	for (size_t i = 0; i < ids->count; i++) {
		if (!drainer->self->is_draining || host_is_going_down(drainer))
			break;
		if (evict(drainer, ids->items[i], err) < 0)
			return -1;
	}
	return 0;
}

static void drain_forever(void *arg)
{
	struct drainer *drainer = arg;
	int64_t pause = FIRST_PAUSE;
	while (!host_is_going_down(drainer)) {
		scoped(strings) ids = { 0 };
		struct error err;
		if (drainer->self->is_draining && evict_all(drainer, &ids, &err) < 0 &&
		    err.kind != ERR_UNAVAILABLE)
			log_warning("drain: %s", err.text);
		/* A suspend that keeps failing must not keep its sandbox standing still. */
		pause = ids.count ? lesser(2 * pause, LONGEST_PAUSE) : FIRST_PAUSE;
		ticker_wait(&drainer->rounds, pause);
	}
}

int drainer_start(struct drainer *drainer, struct error *err)
{
	return fiber_spawn(drain_forever, drainer, err);
}
