/* A local folder as a share. Its files are the user's own, so a guest can give them no other owner,
 * and can make no device and no set-id file. */
#pragma once

#include "base/error.h"
#include "share/tree.h"

struct folder_options {
	bool is_read_only;
	bool guards_git; /* see share/folder/git_guard.h */
};

struct tree *local_folder_open(const char *path, const struct folder_options *options,
			       struct error *err);
void local_folder_close(struct tree *tree); /* NULL is fine */

int local_folder_events(const struct tree *tree); /* readable after a change; or -1 */
