/* Puts a checkout in a sandbox's /workspace, as --repo asks. */
#pragma once

#include "cli/repo/export.h"
#include "cli/requests/sandboxes.h"

struct repo_flags {
	const char *folder;      /* NULL for no repository */
	struct strings includes; /* ignored paths that go in too */
};
void repo_flags_clear(struct repo_flags *flags);

// clang-format off
#define INCLUDE_ROW(flags) \
	{ "include", 0, "PATH", "Also send this path of the checkout, which git ignores", \
	  .list = &(flags).includes }
#define REPO_FLAGS(flags) FLAGS( \
	{ "repo", 0, "DIR", "Put this git checkout in /workspace", .text = &(flags).folder }, \
	INCLUDE_ROW(flags))
// clang-format on

/* Finds whatever is wrong with the checkout before a sandbox is made for it. */
int upload_prepare(const struct repo_flags *flags, struct export *export, struct error *err);

/* Creates a sandbox, and deletes it again if the checkout does not arrive whole. The files belong
 * to `user`, or if that is NULL to the template's. */
int upload_to_new_sandbox(struct client *client, const struct sandbox_flags *flags,
			  const struct repo_flags *repo, const struct export *export,
			  const char *user, struct id *id, struct error *err);

/* Both of those, or without --repo a plain create. */
int create_with_repo(struct client *client, const struct sandbox_flags *flags,
		     const struct repo_flags *repo, const char *user, struct id *id,
		     struct error *err);
