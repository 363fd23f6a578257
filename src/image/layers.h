/* Lays tar archives over one another, as the OCI image specification has it. Contents go straight
 * into the file system; names stay in memory until the end, since a later layer may take any away.
 * Links are followed within the image, and there is nothing else to reach. */
#pragma once

#include "base/flow.h"

int layers_add(const struct byte_source *archive, struct error *err);
int layers_finish(struct error *err);
