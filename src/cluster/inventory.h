/* The images that this node holds. It puts new ones in the bucket, and lists what it holds in its
 * report, so that sandboxes are placed where their image is. */
#pragma once

#include "control/templates/templates.h"
#include "node/remote/remote_store.h"

struct inventory;
struct inventory *inventory_new(struct remote_store *remote);
struct image_publisher *inventory_publisher(struct inventory *inventory);

void inventory_add(struct inventory *inventory, const char *digest);
void inventory_remove(struct inventory *inventory, const char *digest);
json_t *inventory_as_json(const struct inventory *inventory); /* the caller owns it */

/* Puts this node's seed in the bucket, and makes it the cluster's. The node takes no sandbox until
 * that is done. */
int inventory_share_seed(struct inventory *inventory, struct images *images,
			 struct templates *templates, const struct digest *seed, struct error *err);
bool inventory_is_seed(const struct inventory *inventory, const char *digest); /* or may be */
bool inventory_has_shared_seed(const struct inventory *inventory);
