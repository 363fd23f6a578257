/* Compares the files of two guests of one image, through their file services. It lists only the
 * folders whose fingerprints differ, so it takes as long as the guests have changed their image. */
#pragma once

#include "control/sessions/guest_files.h"

#define FILE_DIFFERENCES_MAX 10000

enum file_difference_kind { FILE_WAS_ADDED, FILE_WAS_MODIFIED, FILE_WAS_DELETED };

/* A mode is 0 on the side that lacks the file. */
struct file_difference {
	char *path;
	enum file_difference_kind kind;
	uint32_t old_mode, new_mode;
	int64_t old_size, new_size;
};

struct file_differences {
	struct file_difference *items; /* in the order of their paths */
	size_t count;
	bool is_cut;
};
void file_differences_clear(struct file_differences *differences);

/* Both links see the bare root, and must be unused. With `paths`, only what lies under one of them
 * counts. None ends with a slash. */
int tree_diff(struct file_link *before, struct file_link *after, const struct strings *paths,
	      struct file_differences *found, struct error *err);
