/* Keeps the number of extents in saved memory from growing with every save. Each save scatters
 * pages over the file, and a reflink takes time for each extent. */
#pragma once

#include "base/macros.h"

#define DEFRAGMENT_MIB 6

/* Rewrites up to DEFRAGMENT_MIB of the file's most fragmented parts, if it is on btrfs. The
 * contents stay the same, even after a failure. Nothing else may write meanwhile. It waits. */
void file_defragment(int file);
