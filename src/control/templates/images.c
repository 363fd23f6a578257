#include "control/templates/images.h"

#include "base/alloc.h"
#include "base/fiber.h"
#include "base/json.h"
#include "store/tables/cluster/placement.h"
#include "store/tables/templates/templates.h"

#define CACHE_KEPT HOURS(24 * 7)
#define CACHE_BYTES_MAX MIB(20 * 1024)

struct images {
	struct db *db;
	struct node *node;
	struct image_publisher *publisher;
	struct semaphore dropping;
	unsigned being_recorded;
	json_t *verified_snapshots; /* a set of ids */
};

static int do_nothing(struct image_publisher *publisher, const char *digest, struct error *err)
{
	return 0;
}

static int publish_nowhere(struct image_publisher *publisher, const struct strings *lineage,
			   struct error *err)
{
	return 0;
}

struct image_publisher *image_publisher_none(void)
{
	static struct image_publisher none = { do_nothing, publish_nowhere, do_nothing };
	return &none;
}

struct images *images_new(struct db *db, struct node *node, struct image_publisher *publisher)
{
	struct images *images = xzalloc(sizeof(*images));
	*images = (struct images){ db, node, publisher, .verified_snapshots = json_object() };
	return images;
}

int images_pin(struct db *db, const struct cache_entry *entry, struct error *err)
{
	struct cache_entry pin = *entry;
	pin.key = digest_of_json(
		json_pack("[sss]", entry->owner.text, entry->image.hex, entry->snapshot_id));
	pin.is_transient = true;
	pin.used_at = wall_ms();
	return cache_put(db, &pin, err);
}

/* A concurrent build may store another result under the same key, so the result that this build
 * goes on with is pinned by a second entry. */
static int put_entry(struct db *db, struct cache_entry *entry, struct error *err)
{
	entry->used_at = wall_ms();
	if (images_pin(db, entry, err) < 0)
		return -1;
	if (entry->is_transient)
		return 0;
	return cache_put(db, entry, err);
}

void images_begin_recording(struct images *images)
{
	HOLD_SEMAPHORE(&images->dropping);
	images->being_recorded++;
}

void images_end_recording(struct images *images)
{
	images->being_recorded--;
}

static int make_and_record(struct images *images, const struct layer_feed *layers,
			   struct cache_entry *entry, struct error *err)
{
	struct image_publisher *publisher = images->publisher;
	const char *base = layers->base ? layers->base->hex : "";
	if (layers->base && publisher->fetch(publisher, base, err) < 0)
		return -1;
	struct image_report report;
	if (images->node->ops->make_image(images->node, layers, &report, err) < 0)
		return -1;
	if (publisher->keep(publisher, report.digest.hex, err) < 0)
		return -1;
	const struct image_record record = { report.digest.hex, base, (int64_t)report.size_bytes,
					     (int64_t)report.own_bytes };
	entry->image = report.digest;
	entry->snapshot_id[0] = 0;

	scoped(transaction) transaction = { 0 };
	if (transaction_begin(&transaction, images->db, DURABLE,
			      image_lock_name(report.digest.hex).text, err) < 0 ||
	    image_put(images->db, &record, err) < 0 || put_entry(images->db, entry, err) < 0)
		return -1;
	return transaction_commit(&transaction, err);
}

int images_make(struct images *images, const struct layer_feed *layers, struct cache_entry *entry,
		struct error *err)
{
	images_begin_recording(images);
	int result = make_and_record(images, layers, entry, err);
	images_end_recording(images);
	return result;
}

bool images_share_blocks(const struct images *images)
{
	return images->node->ops->images_share_blocks(images->node);
}

int images_publish(struct images *images, const struct digest *image, struct error *err)
{
	struct image_publisher *publisher = images->publisher;
	if (publisher->fetch(publisher, image->hex, err) < 0)
		return -1;
	scoped(strings) lineage = { 0 };
	if (image_list_lineage(images->db, image->hex, &lineage, err) < 0)
		return -1;
	return publisher->publish(publisher, &lineage, err);
}

/* Returns 1 if there is an entry of that key, which is then held for the build. */
static int hold_entry(struct images *images, struct cache_entry *entry, struct error *err)
{
	scoped(transaction) transaction = { 0 };
	struct cache_entry found = { 0 };
	if (transaction_begin(&transaction, images->db, LAZY, entry->key.hex, err) < 0)
		return -1;
	if (cache_find(images->db, entry->key.hex, &found, err) < 0)
		return err->kind == ERR_NOT_FOUND ? 0 : -1;
	*entry = found;
	if (put_entry(images->db, entry, err) < 0 || transaction_commit(&transaction, err) < 0)
		return -1;
	return 1;
}

int images_recall(struct images *images, struct cache_entry *entry, struct error *err)
{
	struct cache_entry held = *entry;
	int found = hold_entry(images, &held, err);
	if (found <= 0)
		return found;
	/* A snapshot is published with its image. An image by itself may be only on another node.
	 */
	struct image_publisher *publisher = images->publisher;
	if (!held.snapshot_id[0] && publisher->fetch(publisher, held.image.hex, err) < 0)
		return err->kind == ERR_PRECONDITION ? 0 : -1;
	*entry = held;
	return 1;
}

int images_remember(struct images *images, struct cache_entry *entry, struct error *err)
{
	scoped(transaction) transaction = { 0 };
	if (transaction_begin(&transaction, images->db, LAZY, entry->key.hex, err) < 0 ||
	    put_entry(images->db, entry, err) < 0)
		return -1;
	return transaction_commit(&transaction, err);
}

static int purge_records(struct db *db, struct error *err)
{
	if (cache_trim(db, wall_ms() - CACHE_KEPT, CACHE_BYTES_MAX, err) < 0)
		return -1;
	return variant_purge(db, err);
}

/* The commit is durable, and with it those that released the image: after a power cut no record may
 * name a file that is gone. A file without a record is removed at the next start. */
static int drop(struct images *images, const char *digest, struct error *err)
{
	scoped(transaction) transaction = { 0 };
	if (transaction_begin(&transaction, images->db, DURABLE, image_lock_name(digest).text,
			      err) < 0)
		return -1;
	int64_t users; /* a build may have made the same image again since it was listed */
	if (image_count_users(images->db, digest, &users, err) < 0)
		return -1;
	if (users)
		return 0;
	if (image_remove(images->db, digest, err) < 0 || transaction_commit(&transaction, err) < 0)
		return -1;
	return images->node->ops->drop_image(images->node, digest, err);
}

int images_drop_unused(struct images *images, struct error *err)
{
	HOLD_SEMAPHORE(&images->dropping);
	if (purge_records(images->db, err) < 0)
		return -1;
	if (images->being_recorded)
		return 0;
	scoped(strings) unused = { 0 };
	if (image_list_unused(images->db, &unused, err) < 0)
		return -1;
	for (size_t i = 0; i < unused.count; i++)
		if (drop(images, unused.items[i], err) < 0)
			return -1;
	return 0;
}

enum lookup images_drop_copy(struct images *images, const char *digest, struct error *err)
{
	HOLD_SEMAPHORE(&images->dropping);
	if (images->being_recorded)
		return LOOKUP_ABSENT;
	if (images->node->ops->drop_image(images->node, digest, err) < 0)
		return LOOKUP_FAILED;
	return LOOKUP_FOUND;
}

int images_drop_unrecorded(struct images *images, const struct strings *held, struct strings *kept,
			   struct error *err)
{
	HOLD_SEMAPHORE(&images->dropping);
	bool may_drop = !images->being_recorded;
	scoped(strings) recorded = { 0 };
	if (images_list_known(images->db, &recorded, err) < 0)
		return -1;
	for (size_t i = 0; i < held->count; i++) {
		const char *digest = held->items[i];
		if (!may_drop || strings_contain_sorted(&recorded, digest))
			strings_add(kept, "%s", digest);
		else if (images->node->ops->drop_image(images->node, digest, err) < 0)
			return -1;
	}
	return 0;
}

void images_note_verified(struct images *images, const char *snapshot_id)
{
	json_object_set_new(images->verified_snapshots, snapshot_id, json_true());
}

bool images_is_verified(const struct images *images, const char *snapshot_id)
{
	return json_object_get(images->verified_snapshots, snapshot_id);
}

int images_drop_snapshot(struct images *images, const char *snapshot_id, struct error *err)
{
	json_object_del(images->verified_snapshots, snapshot_id);
	return images->node->ops->drop_snapshot(images->node, snapshot_id, err);
}
