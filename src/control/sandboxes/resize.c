#include "control/sandboxes/resize.h"

#include <inttypes.h>

#include "control/accounts/quotas.h"
#include "control/sandboxes/lifecycle.h"
#include "control/sandboxes/queue.h"

bool resize_is_empty(const struct resize_request *resize)
{
	const struct resources *size = &resize->size;
	return size->vcpu == UNSET && size->memory_mib == UNSET && size->disk_mib == UNSET &&
	       !resize->restart;
}

/* What is left out becomes 0. */
static struct resources size_asked_for(const struct resize_request *resize)
{
	return resources_over(&resize->size, &(struct resources){ 0 });
}

json_t *resize_as_arguments(const struct resize_request *resize)
{
	struct resources size = size_asked_for(resize);
	return json_pack("{s{sI sI sI} sb}", "resources", "vcpu", (json_int_t)size.vcpu,
			 "memory_mib", (json_int_t)size.memory_mib, "disk_mib",
			 (json_int_t)size.disk_mib, "restart", resize->restart);
}

static struct resources size_after(const struct sandbox *sandbox,
				   const struct resize_request *resize)
{
	struct resources without_resize = resources_after_start(sandbox);
	return resources_over(&resize->size, &without_resize);
}

static int check_size(struct sandboxes *sandboxes, const struct sandbox *sandbox,
		      const struct resize_request *resize, struct error *err)
{
	if (check_resources(&resize->size, err) < 0)
		return -1;
	int64_t disk_mib = resources_after_start(sandbox).disk_mib;
	if (size_after(sandbox, resize).disk_mib < disk_mib)
		return error_field(err, "resources.disk_mib",
				   "resources.disk_mib must be at least %" PRId64
				   ", because a disk cannot shrink",
				   disk_mib);
	struct node_info info;
	node_describe(sandboxes->node, &info);
	struct resources asked = size_asked_for(resize);
	struct vm_size size = vm_size_of(&asked);
	return ceilings_check(&info.ceilings, &size, err);
}

/* Quotas are measured on the records, so the sandbox's is briefly as it will be at its start. */
static int check_quota(struct db *db, const struct sandbox *sandbox, const struct resources *size,
		       struct error *err)
{
	struct sandbox starting = *sandbox; /* which owns nothing */
	starting.state = SANDBOX_STARTING;
	starting.resolved = *size;
	if (sandbox_put(db, &starting, err) < 0 || quotas_check(db, &starting, false, err) < 0)
		return -1;
	return sandbox_put(db, sandbox, err);
}

int resize_check(struct sandboxes *sandboxes, const struct sandbox *sandbox,
		 const struct resize_request *resize, struct error *err)
{
	if (sandbox->kind == SANDBOX_OF_BUILD)
		return error_set(err, ERR_CONFLICT, "the sandbox of a build has that build's size");
	if (check_size(sandboxes, sandbox, resize, err) < 0)
		return -1;
	if (!resize->restart)
		return 0;
	struct resources after = size_after(sandbox, resize);
	if (check_quota(sandboxes->db, sandbox, &after, err) < 0)
		return -1;
	struct vm_size size = vm_size_of(&after);
	return sandboxes->handoff->ops->check_room_to_restart(sandboxes->handoff, sandbox, &size,
							      err);
}

bool resize_make_room(struct sandboxes *sandboxes, const char *sandbox_id,
		      const struct resize_request *resize, const struct error *refusal)
{
	scoped(sandbox) sandbox = { 0 };
	if (sandbox_find(sandboxes->db, sandbox_id, &sandbox, &(struct error){ 0 }) < 0)
		return false;
	struct resources more = size_after(&sandbox, resize);
	if (state_is_in_memory(sandbox.state))
		more.memory_mib = greater(more.memory_mib - sandbox.resolved.memory_mib, 0);
	return reclaimer_make_room(sandboxes->reclaimer, &more, refusal);
}

int resize_queue_restart(struct db *db, const struct sandbox *sandbox, struct operation *start,
			 struct error *err)
{
	enum sandbox_state heading;
	if (queue_heading(db, sandbox, &heading, err) < 0)
		return -1;
	struct operation stop = operation_new(sandbox, VERB_STOP);
	text_copy(stop.key_id, start->key_id);
	if (!transition_for(VERB_START, heading) && queue_add(db, &stop, NULL, err) < 0)
		return -1;
	json_auto_t *arguments = json_pack("{sb}", "restart", true);
	*start = operation_new(sandbox, VERB_START);
	text_copy(start->key_id, stop.key_id);
	return queue_add(db, start, arguments, err);
}
