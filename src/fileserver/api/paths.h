/* Resolves the paths that clients of the API give. The volume's root is `/`. A symbolic link is
 * followed only as far as it stays in the volume; one that leads out leads nowhere.
 *
 * Each call fails with -1 and errno. */
#pragma once

#include "base/file.h"
#include "fileserver/api/call.h"
#include "share/names.h"

/* A name in a folder, and the file that has it, if any. The root has the name "". */
struct place {
	struct path path; /* with no link in it */
	struct path folder_path;
	struct tree_file folder, file; /* the second is closed if there is none */
};
#define PLACE_CLOSED { .folder = TREE_FILE_CLOSED, .file = TREE_FILE_CLOSED }

enum resolving {
	FOLLOWS_LAST = 1,
	MAKES_PARENTS = 2, /* which needs tree_begin */
	MAY_BE_ABSENT = 4,
};

/* `options` is a set of the above. `place` must not move afterwards. */
int place_find(const struct call *call, const char *path, unsigned options, struct place *place);
void place_clear(struct place *place);

bool place_is_taken(const struct place *place);
struct tree_name place_name(const struct place *place);

/* A mode for a folder that nobody has given one. */
#define FOLDER_MODE (S_IFDIR | 0755)
