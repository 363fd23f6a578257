/* Finds and makes names by their paths. Links are followed within the image, and there is nothing
 * else to reach. A path that leads nowhere is ERR_NOT_FOUND. */
#pragma once

#include "image/names.h"

enum walk_option {
	MAKE_FOLDERS = 1,
	ONLY_OLD_LINKS = 2, /* those that this layer has made are not followed */
};

/* Follows a link at the end too. A folder is open when it is returned. */
struct name *path_resolve(const char *path, struct error *err);

const char *path_last_part(const char *path);
struct name *path_enter_parent(const char *path, unsigned options, struct error *err);

/* A folder is merged with one of its name. Anything else replaces what has that name. */
int path_put(struct name *folder, const char *text, struct tar_entry *entry,
	     const struct byte_source *contents, struct error *err);

/* Whether the entry is a whiteout as overlayfs writes one, and as the guest would read it. */
bool is_whiteout_device(const struct tar_entry *entry);
