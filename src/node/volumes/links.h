/* Joins one running guest to the servers of its volumes, and joins it again to one that has died.
 */
#pragma once

#include "node/guest/link.h"
#include "node/volumes/servers.h"

/* The first three are set by the owner, who keeps them alive. The rest starts as zero. */
struct volume_links {
	struct volume_servers *servers;
	struct guest_link *guest;
	const char *sandbox;

	bool guest_may_have_others; /* than the linked ones, from a snapshot or an earlier daemon */
	bool is_parked;
	struct volume_link *links;
	struct semaphore changing;
};

/* Returns once the guest has these mounts and no others, and nothing stale cached. */
int volume_links_set(struct volume_links *links, const struct volume_mounts *mounts,
		     struct error *err);

int volume_links_flush(struct volume_links *links, struct error *err);

/* Before a pause: ends the links once the guest has a reply to every request that a server has
 * carried out. Another server can then take over without doing anything twice. */
void volume_links_park(struct volume_links *links);
void volume_links_close(struct volume_links *links); /* at once; the servers stay */
