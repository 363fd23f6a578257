/* The data of container engines. Their overlays cannot lie on ours, so their folders are mounted
 * straight from the writable disk. An image carries those folders as an archive, because its own
 * overlay would misread the whiteouts in them. */
#pragma once

#include "base/flow.h"

/* `image` and `disk` are the top folders of those two drives. */
int engines_restore(int image, int disk, struct error *err); /* only onto a new disk */
void engines_mount(const char *disk, const char *root);

/* Adds the archive to a layer of changes. */
int engines_pack(int disk, const struct byte_sink *layer, struct error *err);
