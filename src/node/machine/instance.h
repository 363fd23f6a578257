/* One run of a machine: a cell with its VMM, and the links to the guest and to the gateway. It is
 * counted, because a call may still wait on it when the sandbox is suspended or deleted. */
#pragma once

#include "node/guest/link.h"
#include "node/machine/host.h"
#include "node/volumes/links.h"

struct instance {
	unsigned references;
	struct cells *cells;
	struct vmm_process *vmm;
	struct guest_link *guest;
	struct gateway_link gateway;
	struct volume_links volumes;
	struct semaphore recording; /* keeps the records of its inputs in order */
	bool is_examined;           /* for damage, after it had crashed */
	const char *damaged_file;   /* what that found, or NULL */
};

/* After a failure a cell may be left, for cells_destroy. */
struct instance *instance_launch(struct host *host, const char *id,
				 const struct machine_files *files, bool restoring,
				 struct error *err);
/* For a cell that runs already. */
struct instance *instance_adopt(struct host *host, const char *id, const struct manifest *manifest,
				struct error *err);
/* Destroys the cell. This must come before the last release. */
int instance_end(struct instance *instance, struct error *err);

struct instance *instance_hold(struct instance *instance);
void instance_release(struct instance *instance); /* NULL is fine */
DEFINE_OWNED(instance, instance_release);

/* Lets the VMM use the disk and the memory of a manifest that has grown. */
int instance_take_size(struct instance *instance, const struct manifest *manifest,
		       struct error *err);

bool instance_has_crashed(const struct instance *instance);
/* If it has crashed on a block that the host could not read, fills in `damage`. It waits. */
bool instance_find_damage(struct instance *instance, struct error *damage);

int instance_measure(struct instance *instance, struct node_usage *usage, struct error *err);
