#include "control/sandboxes/handoff.h"

#include <errno.h>
#include <inttypes.h>

#include "base/alloc.h"
#include "base/log.h"

bool handoff_holds(const struct handoff *handoff, const struct sandbox *sandbox)
{
	return text_equal(sandbox->node_id, handoff->node_id);
}

int handoff_require(const struct handoff *handoff, const struct sandbox *sandbox, struct error *err)
{
	if (!handoff_holds(handoff, sandbox))
		return error_set(err, ERR_UNAVAILABLE, "%s", handoff->why_not_here);
	return 0;
}

struct local_handoff {
	struct handoff handoff;
	struct node *node;
};

static int always_accept(struct handoff *handoff, struct error *err)
{
	return 0;
}

static int check_room_here(struct handoff *handoff, const struct sandbox *sandbox,
			   const struct vm_size *size, struct error *err)
{
	struct node *node = container_of(handoff, struct local_handoff, handoff)->node;
	scoped(strings) leaving = { 0 };
	strings_add(&leaving, "%s", sandbox->id);
	if (node_check_disk(node, err) < 0)
		return -1;
	if (node->ops->make_room(node, size, &leaving))
		return 0;
	error_set(err, ERR_CAPACITY, "the host has no room for %" PRIu64 " MiB of memory now",
		  size->memory_mib);
	err->errnum = ENOMEM;
	return -1;
}

static void destroy_at_once(struct handoff *handoff, const char *sandbox_id)
{
	struct node *node = container_of(handoff, struct local_handoff, handoff)->node;
	struct error err;
	if (node->ops->change(node, sandbox_id, NODE_DESTROY, &err) < 0)
		log_error("%s: %s", sandbox_id, err.text);
}

static bool spare_is_here(struct handoff *handoff, const struct spare_order *order)
{
	return true;
}

static enum handoff_outcome always_keep(struct handoff *handoff, struct job *job,
					const struct records *queue, struct error *err)
{
	return HANDOFF_KEPT;
}

static int source_is_here(struct handoff *handoff, const struct node_source *source,
			  struct error *failure)
{
	return 0;
}

static int snapshot_stays_here(struct handoff *handoff, struct job *job, const char *snapshot_id,
			       struct error *failure)
{
	return 0;
}

static int sandbox_is_here(struct handoff *handoff, const struct job *job, struct error *err)
{
	return 0;
}

static int sandbox_stays_here(struct handoff *handoff, struct job *job, struct error *err)
{
	return 0;
}

const struct handoff_ops local_handoff_ops = {
	.check_accepting = always_accept,
	.check_room_to_restart = check_room_here,
	.abandon_create = destroy_at_once,
	.prepare_spare = spare_is_here,
	.check_held = sandbox_is_here,
	.disown = sandbox_stays_here,
	.pass_on = always_keep,
	.fetch_source = source_is_here,
	.fetch = sandbox_is_here,
	.take_over = sandbox_stays_here,
	.archive = sandbox_stays_here,
	.archive_snapshot = snapshot_stays_here,
	.catch_up = sandbox_stays_here,
};

struct handoff *handoff_new_local(struct node *node)
{
	struct local_handoff *local = xzalloc(sizeof(*local));
	local->handoff =
		(struct handoff){ &local_handoff_ops, "", "the sandbox has moved to another node" };
	local->node = node;
	return &local->handoff;
}
