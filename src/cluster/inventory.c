#include "cluster/inventory.h"

#include "base/alloc.h"
#include "cluster/placement.h"

#define IMAGES_REPORTED_MAX 256

struct inventory {
	struct image_publisher publisher;
	struct remote_store *remote;
	json_t *held; /* a set, by image_key_of */
	struct digest seed;
	bool has_shared_seed;
};

static int keep(struct image_publisher *publisher, const char *digest, struct error *err)
{
	return remote_store_note_image(digest, err);
}

static int fetch(struct image_publisher *publisher, const char *digest, struct error *err)
{
	struct inventory *inventory = container_of(publisher, struct inventory, publisher);
	return remote_store_get_image(inventory->remote, digest, err);
}

static int publish(struct image_publisher *publisher, const struct strings *lineage,
		   struct error *err)
{
	struct inventory *inventory = container_of(publisher, struct inventory, publisher);
	if (remote_store_put_image(inventory->remote, lineage, err) < 0)
		return -1;
	inventory_add(inventory, lineage->items[0]);
	return 0;
}

struct inventory *inventory_new(struct remote_store *remote)
{
	struct inventory *inventory = xzalloc(sizeof(*inventory));
	*inventory = (struct inventory){ { keep, publish, fetch }, remote, json_object() };
	return inventory;
}

struct image_publisher *inventory_publisher(struct inventory *inventory)
{
	return &inventory->publisher;
}

void inventory_add(struct inventory *inventory, const char *digest)
{
	if (json_object_size(inventory->held) < IMAGES_REPORTED_MAX)
		json_object_set_new(inventory->held, image_key_of(digest).text, json_true());
}

void inventory_remove(struct inventory *inventory, const char *digest)
{
	json_object_del(inventory->held, image_key_of(digest).text);
}

json_t *inventory_as_json(const struct inventory *inventory)
{
	return json_copy(inventory->held);
}

int inventory_share_seed(struct inventory *inventory, struct images *images,
			 struct templates *templates, const struct digest *seed, struct error *err)
{
	scoped(strings) lineage = { 0 };
	strings_add(&lineage, "%s", seed->hex);
	inventory->seed = *seed;
	images_begin_recording(images);
	int result = publish(&inventory->publisher, &lineage, err);
	if (result == 0)
		result = templates_publish_seed(templates, seed, err);
	images_end_recording(images);
	inventory->has_shared_seed = result == 0;
	return result;
}

bool inventory_is_seed(const struct inventory *inventory, const char *digest)
{
	return !inventory->has_shared_seed || text_equal(inventory->seed.hex, digest);
}

bool inventory_has_shared_seed(const struct inventory *inventory)
{
	return inventory->has_shared_seed;
}
