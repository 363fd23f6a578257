/* Writes, reads and renews an archive's index. The calls that others make are in archive.h. */
#pragma once

#include "store/bucket/archive.h"

/* Ends a put. The archive is absent afterwards if a sweep has removed a piece meanwhile. */
enum lookup archive_write_index(struct archives *archives, const struct archive *archive,
				struct error *err);
