/* What a diff asks a guest about its folders, in a form that is small enough to hold. */
#pragma once

#include "control/sessions/guest_files.h"

struct listed_file {
	char *name, *target;
	uint32_t mode, uid, gid;
	int64_t size;
	uint64_t changed_ns;
};

struct listing_of_folder {
	struct listed_file *files; /* in the order of their names' bytes */
	size_t count, bytes;
};
void listing_of_folder_clear(struct listing_of_folder *listing);

int list_folder(struct file_link *link, const char *path, struct listing_of_folder *listing,
		struct error *err);

/* Lists the folders whose fingerprints differ, sorted, and each with a slash at its end. This must
 * be each link's first request. */
int list_changed_folders(struct file_link *before, struct file_link *after, struct strings *folders,
			 struct error *err);
