#include "cluster/api_handoff.h"

#include "base/alloc.h"
#include "cluster/notices.h"
#include "control/sandboxes/execution/job.h"

struct api_handoff {
	struct handoff handoff;
	struct handoff_ops ops;
	const struct orphans *orphans;
};

static int check_room_to_restart(struct handoff *handoff, const struct sandbox *sandbox,
				 const struct vm_size *size, struct error *err)
{
	const struct orphans *orphans = container_of(handoff, struct api_handoff, handoff)->orphans;
	return fleet_check_room_to_restart(orphans->fleet, sandbox, size, err);
}

static void abandon_nothing(struct handoff *handoff, const char *sandbox_id)
{
}

static int tell_its_node(struct handoff *handoff, struct job *job, struct error *err)
{
	const struct orphans *orphans = container_of(handoff, struct api_handoff, handoff)->orphans;
	const struct sandbox *sandbox = &job->sandbox;
	if (!sandbox->id[0])
		return 0;
	if (fleet_refresh(orphans->fleet, err) < 0)
		return -1;
	if (!fleet_is_live(orphans->fleet, sandbox->node_id))
		return orphans_resolve(orphans, sandbox->id, err);
	notice_send(orphans->notices, sandbox->node_id, NOTIFY_QUEUED, sandbox->id);
	return 0;
}

struct handoff *api_handoff_new(const char *member_id, const struct orphans *orphans)
{
	struct api_handoff *api = xzalloc(sizeof(*api));
	api->handoff =
		(struct handoff){ &api->ops, member_id, "the sandbox has no node at present" };
	api->orphans = orphans;
	api->ops = local_handoff_ops;
	api->ops.check_room_to_restart = check_room_to_restart;
	api->ops.abandon_create = abandon_nothing;
	api->ops.disown = tell_its_node;
	return &api->handoff;
}
