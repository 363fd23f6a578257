/* Leaves entries out of a tar archive on its way. */
#pragma once

#include "archive/tar.h"
#include "base/text.h"

/* A pattern without a slash is for a name at any depth, and any other for a path from the top of
 * what is copied. `name` is an entry's, and `top` the first name of every entry, or ".". */
bool is_excluded(const struct strings *patterns, const char *top, const char *name);

struct tar_filter {
	const struct strings *excludes;
	const char *top,
		*new_top; /* every entry must lie under the first, which becomes the second */
};

int tar_filter_copy(const struct tar_filter *filter, const struct byte_source *from,
		    const struct byte_sink *to, struct error *err);

/* Fails for a hard link whose contents have been left out under their other name. */
int check_link_is_whole(const struct strings *patterns, const char *top,
			const struct tar_entry *entry, struct error *err);
