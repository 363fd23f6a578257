/* Applies the entries of a container image's layer, as the OCI image specification has it. */
#pragma once

#include "archive/tar.h"

int oci_apply(struct tar_entry *entry, const struct byte_source *contents, struct error *err);
