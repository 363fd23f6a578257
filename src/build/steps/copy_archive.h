/* Turns the files that a step has selected into a tar archive, or into a digest for its cache key.
 */
#pragma once

#include "build/steps/selection.h"

struct copy_layout {
	const char *target;
	bool is_into_folder;
	const char *mode; /* as for chmod; NULL keeps each file's */
	bool has_owner;   /* which then holds for the files of stages and archives too */
	uint64_t uid, gid;
};

/* Adds the entries, and no end. */
int copy_archive_put(const struct selection *selection, const struct copy_layout *layout,
		     const struct byte_sink *archive, struct error *err);

int copy_archive_digest(const struct selection *selection, struct digest *digest,
			struct error *err);
