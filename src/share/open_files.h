/* The files that one guest has open, by id. It fails as share/tree.h does. */
#pragma once

#include <uthash.h>

#include "share/locks.h"

#define OPEN_FILES_MAX 4096

struct open_file {
	struct tree_file file;
	bool is_writable;
	struct file_locks locks;
	UT_hash_handle hh;
};

struct open_files {
	struct tree *tree;
	struct open_file *by_id;
	size_t lock_owners; /* in all of the files */
};

struct open_file *open_files_get(const struct open_files *files, uint64_t id); /* or NULL */

/* Opens a regular file that has been found, unless it is open with that access already. */
struct open_file *open_files_add(struct open_files *files, const struct tree_file *found,
				 bool writes);
/* Takes over a file that has just been made. */
struct open_file *open_files_adopt(struct open_files *files, struct tree_file *made);
int open_files_make_writable(struct open_files *files, struct open_file *open);

void open_files_close(struct open_files *files, struct open_file *open);
void open_files_clear(struct open_files *files);
