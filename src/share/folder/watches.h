/* Watches the folders that a guest has seen, and reports what programs on the host change there. */
#pragma once

#include "base/text.h"
#include "share/backend.h"

struct folder_watches {
	int inotify; /* or -1 */
	struct watched_folder *folders;
	struct strings own_names; /* that the request under way has changed */
};

void folder_watches_open(struct folder_watches *watches);
void folder_watches_clear(struct folder_watches *watches);

/* False if changes in that folder will go unreported. */
bool folder_watches_add(struct folder_watches *watches, const char *path, uint64_t id);

/* Leaves out the events about `own_names`, and then forgets those names. */
void folder_watches_report(struct folder_watches *watches, struct tree *tree);
