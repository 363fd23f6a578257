/* What the directions of `cp` share. Files and folders travel as tar, and are put where `docker cp`
 * would put them. */
#pragma once

#include "cli/copy/repository_guard.h"
#include "cli/io/progress.h"
#include "cli/requests/remote_path.h"

enum path_kind { ABSENT, IS_FILE, IS_FOLDER, IS_LINK, IS_SPECIAL };

struct copy {
	struct remote_path from, to; /* one of them has no client if it is local */
	const char *local, *user;
	bool keep_owners, follow_link, is_unprotected;
	struct strings excludes;
	struct repository_guard guard;
	struct progress progress;
	struct path link; /* the remote path's target, if the latest stat has found a link */
	struct path resolved;

	/* The destination: this name, in this folder. */
	struct path folder;
	char name[TAR_NAME_MAX];
};

void copy_clear(struct copy *copy);

/* Sets `folder` and `name`. */
int copy_choose_destination(struct copy *copy, const char *from, enum path_kind source,
			    const char *to, enum path_kind target, struct error *err);
int copy_stat_remote(struct copy *copy, const struct remote_path *remote, bool follow,
		     enum path_kind *kind, struct error *err);
int copy_open_archive(struct copy *copy, struct client_response *response, struct error *err);

/* Passes on the source's archive. Its top gets the name `new_top`, unless that is NULL. */
int copy_relay_archive(struct copy *copy, const char *new_top, const struct byte_sink *to,
		       struct error *err);
