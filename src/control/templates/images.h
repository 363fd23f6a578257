/* The life of images and of the build cache. Whatever a build makes is first held by a cache entry,
 * and is dropped once nothing refers to it. */
#pragma once

#include "base/lookup.h"
#include "node/node.h"
#include "store/tables/templates/builds.h"

/* Carries images between this node and the others. */
struct image_publisher {
	/* Notes a new image, which only this node has. */
	int (*keep)(struct image_publisher *, const char *digest, struct error *);
	/* Makes an image available to every node. `lineage` is it, its base, and so on. */
	int (*publish)(struct image_publisher *, const struct strings *lineage, struct error *);
	/* Brings an image here. ERR_PRECONDITION if it is neither here nor published. */
	int (*fetch)(struct image_publisher *, const char *digest, struct error *);
};
struct image_publisher *image_publisher_none(void); /* for one machine */

struct images;
struct images *images_new(struct db *db, struct node *node, struct image_publisher *publisher);

/* `entry` gets the image, and is stored. The image stays on this node until it is published. */
int images_make(struct images *images, const struct layer_feed *layers, struct cache_entry *entry,
		struct error *err);

int images_publish(struct images *images, const struct digest *image, struct error *err);
/* Whether an image that is made on a base takes only the room and the time of what differs. */
bool images_share_blocks(const struct images *images);

/* No image is dropped between these two. A new image may have the digest of one that is about to
 * be dropped, so whatever records an image calls them. */
void images_begin_recording(struct images *images);
void images_end_recording(struct images *images);

/* Looks the entry's key up in the cache. Returns 1 if it is there, and then it counts as used. */
int images_recall(struct images *images, struct cache_entry *entry, struct error *err);
int images_remember(struct images *images, struct cache_entry *entry, struct error *err);
/* Inside a transaction: holds the entry's files for the builds that are under way. */
int images_pin(struct db *db, const struct cache_entry *entry, struct error *err);

int images_drop_unused(struct images *images, struct error *err); /* their records and files */
/* Drops the files of a published image. LOOKUP_ABSENT if a build may be about to use them. */
enum lookup images_drop_copy(struct images *images, const char *digest, struct error *err);
/* Drops the files of those of `held` that have no record, and lists the others in `kept`. */
int images_drop_unrecorded(struct images *images, const struct strings *held, struct strings *kept,
			   struct error *err);

/* A template's snapshot that has been restored since this server started needs no more checking. */
void images_note_verified(struct images *images, const char *snapshot_id);
bool images_is_verified(const struct images *images, const char *snapshot_id);
int images_drop_snapshot(struct images *images, const char *snapshot_id, struct error *err);
