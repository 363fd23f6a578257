/* Chooses the history that a sandbox gets: that of HEAD, of its upstream, and of each remote's
 * default branch. Other branches and the stash may hold what the user has not meant to show. */
#pragma once

#include "cli/repo/checkout.h"

/* The objects that `git` has made of the checkout's uncommitted changes. */
struct uncommitted {
	struct oid staged_tree;
	struct oid empty_blob; /* which stands for the files of `git add -N`, if there are any */
	struct oid base;       /* a commit of the whole work tree, which may be HEAD */
};

/* Writes the objects and the refs in `folder`, which is to be the sandbox's .git. */
int history_write(const struct checkout *checkout, const struct git *git,
		  const struct uncommitted *uncommitted, const char *folder, struct error *err);
