/* Tells whether a saved machine's files are still what was saved. It guards against damage, not
 * against whoever can write to the data folder.
 *
 * On btrfs, the disk and the memory are read only where they have extents that were not summed
 * before. Any change through the file system makes such an extent, and any other damage makes
 * btrfs fail the read. Elsewhere every file is read in full. */
#pragma once

#include "vmm/vmm.h"

#define CHECKSUMS_FILE "checksums.json"
/* Added to the name of the disk or the memory, this names the cache of its extents' sums. */
#define SUMS_SUFFIX ".sums"
#define DISK_SUMS (VM_DISK SUMS_SUFFIX)
#define MEMORY_SUMS (VM_MEMORY SUMS_SUFFIX)

struct summed_file {
	const char *name; /* under which it is recorded, and will be verified */
	const char *name_now;
};

/* Syncs the files, and then records their checksums. It waits. */
int checksums_write(const char *folder, const struct summed_file *files, size_t count,
		    struct error *err);

/* Both wait. Damage is ERR_PRECONDITION, and names the file. */
int checksums_verify(const char *folder, struct error *err);
int checksums_verify_by_reading(const char *folder, struct error *err); /* on btrfs too */
