/* Finds the damage that arises beneath the file system, and so shows only as a failed read. */
#pragma once

#include "node/storage/machine_files.h"

/* Reads all of one of a machine's files, and says whether a block of it was lost. It waits. */
bool files_have_bad_block(const struct machine_files *files, const char *name);

/* Has the next check of the file read all of it, here and in the folder that it was cloned from. */
void files_distrust(const struct machine_files *files, const char *name);

/* How many reads btrfs has seen fail under the machines; 0 on another file system. It waits. */
uint64_t read_errors_count(void);
