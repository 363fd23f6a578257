/* The local node's images. Layers are hostile, so they are unpacked in a cell, and what comes out
 * is only ever parsed by a guest or in another such cell. */
#pragma once

#include "node/machine/host.h"

/* `bundle` is the imager's, among the artifacts. */
int local_make_image(struct host *host, const struct digest *bundle,
		     const struct layer_feed *layers, struct image_report *report,
		     struct error *err);
int local_drop_image(const char *digest, struct error *err); /* with its booted templates */
bool local_images_share_blocks(struct node *node);
