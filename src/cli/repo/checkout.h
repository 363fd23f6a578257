/* A work tree of the user's, and its repository. */
#pragma once

#include "cli/repo/git.h"

struct checkout {
	char *top;       /* the work tree's absolute path */
	char *objects;   /* likewise, of its repository's objects */
	char *branch;    /* NULL if HEAD is detached */
	struct oid head; /* empty before the first commit */
	struct git git;
};

/* `folder` may lie deeper in the work tree. For the second, git must track something in it. */
int checkout_open(struct checkout *checkout, const char *folder, struct error *err);
int checkout_open_named(struct checkout *checkout, const char *folder, struct error *err);
void checkout_clear(struct checkout *checkout);

/* The absolute path of one of git's own files, such as "index". */
int checkout_git_path(const struct checkout *checkout, const char *name, struct path *path,
		      struct error *err);

bool checkout_has_submodule_at(const struct checkout *checkout, const char *path);

/* The paths of the submodules that are checked out, at any depth, each before its parent's. */
int checkout_list_submodules(const struct checkout *checkout, struct strings *paths,
			     struct error *err);

/* One item of `git ls-files --stage -v -z`, which it borrows. */
struct index_entry {
	bool is_submodule;
	bool is_assumed_unchanged, skips_work_tree; /* so git does not look at the file */
	unsigned mode, stage;
	struct oid oid;
	const char *path;
	const char *index_info; /* the entry as `git update-index --index-info` reads it */
};
int index_list(const struct git *git, struct strings *items, struct error *err);
struct index_entry index_entry_of(const char *item);
