/* What is asked of a guest's agent about its shares: volumes, and clients' local folders. */
#pragma once

#include "node/guest/stream.h"
#include "node/node.h"

/* Mounts the share if it is new. The stream joins it to `server`, which it takes. */
struct guest_stream *guest_share_open(struct guest_link *link, const struct guest_share *share,
				      struct stream *server, struct error *err);

/* Waits until the share is mounted, and has nothing stale cached. Its stream must be copying. */
int guest_share_await(struct guest_link *link, const struct guest_share *share, struct error *err);
/* Has the guest write the pages that were changed through mappings. */
int guest_share_flush(struct guest_link *link, uint64_t share_id, struct error *err);

int guest_keep_volumes(struct guest_link *link, const uint64_t *share_ids, size_t count,
		       struct error *err); /* and unmount the others */

/* Mounts and unmounts a share that nobody serves, in a guest that nobody owns yet. */
int guest_rehearse_mount(struct guest_link *link, struct error *err);

/* Mounts a local folder, and returns the stream for its client. */
struct stream *guest_mount_folder(struct guest_link *link, const struct guest_share *share,
				  struct error *err);
