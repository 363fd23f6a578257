/* A file that is made under a temporary name, and takes its place whole or not at all. Each call
 * does its own tree_begin and tree_end, and fails with -1 and errno. */
#pragma once

#include "fileserver/api/paths.h"

struct draft {
	struct tree *tree;
	struct tree_file file;
	const struct place *place; /* borrowed; NULL unless the temporary name exists */
	char name[48];
};
#define DRAFT_OF(tree) { tree, TREE_FILE_CLOSED }

int draft_make(struct draft *draft, const struct place *place, const struct new_file *wanted);
int draft_link(struct draft *draft, const struct place *place, struct tree_file *existing);
int draft_fill(struct draft *draft, const struct byte_source *contents, struct error *err);
int draft_set_time(struct draft *draft, struct timespec modified);

enum replacing { MAY_REPLACE, MUST_BE_NEW };
int draft_commit(struct draft *draft, enum replacing replacing);
/* Adds the draft's contents to the end of the file at its place, or else commits it. */
int draft_append(struct draft *draft);
void draft_clear(struct draft *draft); /* removes what was not committed */
