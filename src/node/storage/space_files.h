/* Finds the files of a survey's holders. It blocks, and passes over what vanishes meanwhile. */
#pragma once

#include <sys/types.h>

#include "base/error.h"
#include "node/space.h"

/* The folders that a survey of the host covers. They end with NULL. */
extern const char *const space_folders[];

struct space_file {
	char *path;
	dev_t device;
	ino_t inode;
	nlink_t links;
	uint32_t holder;
	uint32_t number; /* the same for all hard links to one file */
	bool is_pinned;  /* as its part is, or by a hard link outside the survey */
};

struct space_files {
	struct space_file *items; /* in order of holder */
	size_t count;
};

/* Adds holders to a survey that covers the host. It finds only some files if the deadline comes. */
int space_files_find(struct space_survey *survey, struct space_files *files, struct error *err);
void space_files_clear(struct space_files *files);
