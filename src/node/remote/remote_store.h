/* Carries this node's images, snapshots and suspended or stopped machines to the bucket and back,
 * each with all that its manifest names. Every call is safe to repeat, and to make beside an equal
 * one. A bucket that is away is ERR_UNAVAILABLE; what is missing or damaged there is
 * ERR_PRECONDITION.
 *
 * Each is an archive (store/bucket/archive.h), and so is what several of them share:
 *
 *   DIGEST     an artifact: one file of that same name, or a bundle's files
 *   base_...   a template's memory as one node booted it: one file of that same name
 *   snap_...   a snapshot's folder. It needs its artifacts, and its memory's base
 *   par_...    a machine's folder at one time, likewise
 *
 * No two boots leave the same memory, so a base has a random name, and not that of its manifest. */
#pragma once

#include "base/id.h"
#include "base/text.h"
#include "store/bucket/blobs.h"

struct remote_store;
struct remote_store *remote_store_open(struct blobs *blobs,
				       struct bytes master_key); /* borrows `blobs` */
void remote_store_free(struct remote_store *store);
DEFINE_OWNED(remote_store, remote_store_free);
/* A get that would leave less of the disk is ERR_CAPACITY. */
void remote_store_keep_free(struct remote_store *store, uint64_t disk_reserve_mib);

/* A `get` of what is here already costs no request. None may run until local_node_prepare has
 * returned, whose sweep would take a new artifact for an old one. */
int remote_store_put_image(struct remote_store *store, const char *digest, struct error *err);
int remote_store_get_image(struct remote_store *store, const char *digest, struct error *err);
int remote_store_put_snapshot(struct remote_store *store, const char *id, struct error *err);
int remote_store_get_snapshot(struct remote_store *store, const char *id, struct error *err);
/* Counts an image that was made here among the holdings, without putting it. */
int remote_store_note_image(const char *digest, struct error *err);
bool remote_store_has_image(const char *digest);
bool remote_store_has_snapshot(const char *id);

/* No VMM of the sandbox's may run. Each put makes a new archive, and a get replaces the machine's
 * folder unless that is the one which this archive was made of, or from. The folder does not notice
 * that it has changed since: the caller must forget the archive before the machine runs again. */
int remote_store_put_machine(struct remote_store *store, const char *sandbox_id, struct id *archive,
			     struct error *err);
int remote_store_get_machine(struct remote_store *store, const char *sandbox_id,
			     const char *archive, struct error *err);

/* What is on this node: the images that have been noted, put or got, snapshots, and sandboxes'
 * folders but for spares. Each list is sorted. It also drops the bases that no folder refers to. */
struct holdings {
	struct strings images, snapshots, sandboxes;
};
int remote_store_list_holdings(struct holdings *holdings, struct error *err);
void holdings_clear(struct holdings *holdings);

/* Removes from the bucket all that is older than `grace_ms`, and that is neither among `kept`
 * (images, snapshots and archives) nor needed by one that stays. It touches no local file. */
int remote_store_sweep(struct remote_store *store, const struct strings *kept, int64_t grace_ms,
		       struct error *err);
