/* Applies the entries of an overlay's upper folder to the image that lay below it, with the result
 * that the overlay showed (Documentation/filesystems/overlayfs.rst in Linux). */
#pragma once

#include "archive/tar.h"

int changes_apply(struct tar_entry *entry, const struct byte_source *contents, struct error *err);
int changes_end(struct error *err); /* of the layer */
