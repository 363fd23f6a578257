/* The node that is this machine. Its files are in the current folder. */
#pragma once

#include "node/local/options.h"
#include "node/node.h"

/* Takes over the sandboxes that an earlier daemon left running. */
struct node *local_node_open(const struct local_options *options, struct error *err);

bool local_node_has_run(void); /* in this folder; true if in doubt */

int local_node_import_image(int fd, struct digest *digest, struct error *err);

/* Chooses the VMM by starting `image` on it, and drops stored files that neither `images` nor a
 * sandbox needs. Creates wait until this is done. */
int local_node_prepare(struct node *node, const struct local_options *options, const char *image,
		       const struct strings *images, struct error *err);

/* Ends the machines that are no sandbox, and returns the number of sandboxes that run on. */
uint64_t local_node_leave(struct node *node);
