/* Keeps a copy out of a sandbox from changing a repository that was here before: its .git, and the
 * hooks and configuration that it keeps elsewhere. A repository that the copy itself makes comes
 * whole, unless it lies inside an earlier one, whose git would enter it. */
#pragma once

#include "archive/tar.h"
#include "base/file.h"

struct repository_guard {
	char *folder;              /* into which the copy goes, with no links in its path */
	struct strings work_trees; /* of the repositories that were there */
	struct strings guarded;    /* their hooks and configuration, wherever those are */
	struct strings own;        /* each .git that the copy has made */
	struct path examined;      /* the last entry's folder */
	size_t left_out;
	struct path first_left_out;
};

int repository_guard_open(struct repository_guard *guard, const char *folder, struct error *err);
void repository_guard_clear(struct repository_guard *guard);

/* Call it for each entry, before that is written. Its name is tidy, and starts at the folder. */
int repository_guard_check(struct repository_guard *guard, const struct tar_entry *entry,
			   bool *is_allowed, struct error *err);
