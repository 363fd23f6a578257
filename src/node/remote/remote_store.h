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
 * A snapshot or a machine may be stored as its differences from an earlier one, its `parent`, which
 * may be "". An image is stored as its differences from its base.
 *
 * No two boots leave the same memory, so a base has a random name, and not that of its manifest. */
#pragma once

#include "base/id.h"
#include "base/text.h"
#include "node/remote/copies.h"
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
int remote_store_put_image(struct remote_store *store, const struct strings *lineage,
			   struct error *err); /* it, and then its bases */
int remote_store_get_image(struct remote_store *store, const char *digest, struct error *err);
int remote_store_put_snapshot(struct remote_store *store, const char *id, const char *parent,
			      struct error *err);
int remote_store_get_snapshot(struct remote_store *store, const char *id, struct error *err);
/* Counts an image that was made here among the holdings, without putting it. */
int remote_store_note_image(const char *digest, struct error *err);
bool remote_store_has_image(const char *digest);
bool remote_store_has_snapshot(const char *id);

/* No VMM of the sandbox's may run. Each put makes a new archive, and a get replaces the machine's
 * folder unless that is the one which this archive was made of, or from. The folder does not notice
 * that it has changed since: the caller must forget the archive before the machine runs again. */
int remote_store_put_machine(struct remote_store *store, const char *sandbox_id, const char *parent,
			     struct id *archive, struct error *err);
int remote_store_get_machine(struct remote_store *store, const char *sandbox_id,
			     const char *archive, struct error *err);

/* A put or a get of a machine leaves a reference (references.h). The first of these keeps one of a
 * snapshot, which then outlasts it. The second downloads one for a sandbox that is about to come.
 */
int remote_store_keep_reference(struct remote_store *store, const char *snapshot_id,
				const char *sandbox_id, struct error *err);
int remote_store_prefetch(struct remote_store *store, const char *sandbox_id, const char *archive,
			  struct error *err);
bool remote_store_has_reference(const char *archive);

/* For the node's cache. A put or a get counts as a use, and so does the first sight of a copy. */
int remote_store_list_copies(struct remote_store *store, struct copies *copies,
			     struct error *err); /* from the least recently used */
int64_t remote_store_last_use(struct remote_store *store, const char *name);
bool remote_store_is_short_of_room(const struct remote_store *store);
/* Whether the bucket has the archive with all of its own pieces. */
enum lookup remote_store_check(struct remote_store *store, const char *name, struct error *err);
/* Each takes the folder out of its place before it first waits. */
int remote_store_drop_reference(const char *archive, struct error *err);
int remote_store_drop_machine(const char *sandbox_id, struct error *err);

/* Removes from the bucket all that is older than `grace_ms`, and that is neither among `kept`
 * (images, snapshots and archives) nor needed by one that stays. It touches no local file. */
int remote_store_sweep(struct remote_store *store, const struct strings *kept, int64_t grace_ms,
		       struct error *err);
