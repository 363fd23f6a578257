/* A file, link or node that is made under a passing name, and then takes its place in one step. */
#pragma once

#include <stdbool.h>

/* The passing names, so that a watcher can pass them over and tell what the rename means. */
#define DRAFT_PREFIX ".airlock-draft-"
#define DRAFT_OF_NEW DRAFT_PREFIX "new-"
#define DRAFT_OF_REPLACEMENT DRAFT_PREFIX "over-"

struct draft {
	int dir;          /* borrowed, as is the name */
	const char *name; /* directly in it */
	char passing[48]; /* for the caller to create */
};

struct draft draft_of(int dir, const char *name);
int draft_commit(struct draft *draft); /* -1 with errno set */
void draft_clear(struct draft *draft); /* removes what was not committed */
