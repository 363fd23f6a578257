#include "node/machine/volumes.h"

#include "base/alloc.h"
#include "base/log.h"
#include "node/storage/spare_marks.h"

#define OWNER_SOUGHT_EVERY 20
#define RETRY_WAIT SECONDS(2)

/* A template or a spare is no sandbox, and has none. */
static int find_mounts(const struct host *host, const char *id, struct volume_mounts *mounts,
		       struct error *err)
{
	mounts->count = 0;
	if (!id_valid(id, SANDBOX_PREFIX) || spare_is_marked(id))
		return 0;
	return host->owner->mounts(host->owner->mounts_context, id, mounts, err);
}

int instance_mount_volumes(struct instance *instance, struct host *host, struct error *err)
{
	struct volume_mounts mounts;
	if (find_mounts(host, instance->vmm->id, &mounts, err) < 0)
		return -1;
	host->has_mounted_volumes |= mounts.count > 0;
	return volume_links_set(&instance->volumes, &mounts, err);
}

struct takeover {
	struct instance *instance;
	struct host *host;
};

/* A guest that is paused meanwhile gets its volumes when it wakes. */
static void mount_when_possible(void *arg)
{
	auto_free struct takeover *takeover = arg;
	owned(instance) instance = takeover->instance;
	while (!takeover->host->owner)
		fiber_sleep(OWNER_SOUGHT_EVERY);
	for (bool is_first = true; instance->guest->is_accepting; is_first = false) {
		struct error err;
		if (instance_mount_volumes(instance, takeover->host, &err) == 0)
			return;
		if (is_first)
			log_warning("%s: %s", instance->vmm->id, err.text);
		fiber_sleep(RETRY_WAIT);
	}
}

void instance_mount_volumes_soon(struct instance *instance, struct host *host)
{
	struct takeover *takeover = xzalloc(sizeof(*takeover));
	*takeover = (struct takeover){ instance_hold(instance), host };
	struct error err;
	if (fiber_spawn(mount_when_possible, takeover, &err) == 0)
		return;
	log_error("%s: %s", instance->vmm->id, err.text);
	instance_release(instance);
	free(takeover);
}

int host_end_unused_servers(struct host *host, const char *sandbox, struct error *err)
{
	struct volume_mounts mounts;
	if (find_mounts(host, sandbox, &mounts, err) < 0)
		return -1;
	return volume_servers_end(&host->volume_servers, sandbox, &mounts, err);
}
