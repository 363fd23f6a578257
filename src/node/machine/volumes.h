/* Gives a machine the volumes that its owner has for it. */
#pragma once

#include "node/machine/instance.h"

/* For a guest that runs. */
int instance_mount_volumes(struct instance *instance, struct host *host, struct error *err);
/* For one that has been taken over: does that in the background, once the owner is there. */
void instance_mount_volumes_soon(struct instance *instance, struct host *host);

/* Ends the servers of the mounts that the sandbox no longer has. */
int host_end_unused_servers(struct host *host, const char *sandbox, struct error *err);
