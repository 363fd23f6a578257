/* Tells whether a saved machine's files are still what was saved. It guards against damage, not
 * against whoever can write to the data folder. All of it blocks. */
#pragma once

#include "base/error.h"

#define CHECKSUMS_FILE "checksums.json"

struct summed_file {
	const char *name; /* under which it is recorded, and will be verified */
	const char *name_now;
};

/* Syncs the files, and then records their checksums. */
int checksums_write(const char *folder, const struct summed_file *files, size_t count,
		    struct error *err);

/* Damage is ERR_PRECONDITION, and names the file. */
int checksums_verify(const char *folder, struct error *err);
