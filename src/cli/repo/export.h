/* Gets a checkout ready to go into a sandbox: makes a new .git for it in a temporary folder, and
 * lists its files. Nothing is written in the user's repository. */
#pragma once

#include "cli/repo/checkout.h"
#include "cli/repo/temp_folder.h"

struct exported_repository {
	struct checkout checkout;
	char *prefix;           /* its place in the top one: "", or a path that ends with a slash */
	char *git_dir;          /* the new .git, which lacks only HEAD */
	char *objects;          /* those that its uncommitted changes have added */
	struct strings entries; /* of its files, as index_list gives them */
	struct strings filtered; /* the sorted paths that have a filter other than LFS */
};

struct export
{
	struct temp_folder folder;
	struct exported_repository **repositories; /* the top one first */
	size_t count;
	bool uses_lfs;
};

int export_prepare(struct export *export, const char *folder, struct error *err);
void export_clear(struct export *export);

const struct checkout *export_top(const struct export *export);

/* True if the file goes in as git stores it, because the work tree's version may be private: git
 * has been told not to look at it, or a filter such as git-crypt has decrypted it. */
bool export_sends_stored_form(const struct exported_repository *repository,
			      const struct index_entry *entry);
/* True for a file outside a sparse checkout, which stays out of the work tree. */
bool export_is_sparse(const struct exported_repository *repository,
		      const struct index_entry *entry);
