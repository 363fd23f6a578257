/* A file, link or node that is made under a temporary name, and then renamed into place. */
#pragma once

#include <stdbool.h>

/* How temporary names begin, so that a watcher can skip them and tell what the rename means. */
#define TEMP_FILE_PREFIX ".airlock-draft-"
#define TEMP_FILE_NEW TEMP_FILE_PREFIX "new-"
#define TEMP_FILE_REPLACEMENT TEMP_FILE_PREFIX "over-"

struct temp_file {
	int dir;            /* borrowed */
	const char *name;   /* the final one, directly in `dir`; borrowed */
	char temp_name[48]; /* for the caller to create */
};

struct temp_file temp_file_for(int dir, const char *name);
int temp_file_commit(struct temp_file *temp); /* -1 with errno set */
void temp_file_clear(struct temp_file *temp); /* removes what was not committed */
