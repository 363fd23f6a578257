/* A private folder that is removed, with all that is in it, at the end of its scope. */
#pragma once

#include "base/file.h"

struct temp_folder {
	char *path; /* absolute; NULL until it is made */
};

/* Its name begins with `prefix`. Without a `parent` it is where large temporary files belong. */
int temp_folder_make(struct temp_folder *folder, const char *parent, const char *prefix,
		     struct error *err);
void temp_folder_clear(struct temp_folder *folder);

int temp_folder_new_file(const struct temp_folder *folder, struct error *err); /* has no name */
