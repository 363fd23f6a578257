/* Applies the entries that a build copies, with the result of unpacking them in a guest
 * (archive/unpack.h). */
#pragma once

#include "archive/tar.h"

int copies_begin(struct error *err); /* before anything is asked about the image */
int copies_apply(struct tar_entry *entry, const struct byte_source *contents, struct error *err);
