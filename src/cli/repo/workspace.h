/* The repository in a sandbox's /workspace, by way of guest/tools/workspace. Whatever it answers is
 * the guest's word. */
#pragma once

#include "cli/repo/git.h"
#include "client/client.h"

#define WORKSPACE "/workspace"

struct file_owner {
	uint64_t uid, gid;
};

/* The ids of `user`, or if that is NULL of the template's user. It fails if the sandbox has a
 * repository already. */
int workspace_find_owner(struct client *client, const char *sandbox_id, const char *user,
			 struct file_owner *owner, struct error *err);

/* Makes git-lfs a command, and has it store the large files before anything changes them. */
int workspace_start_lfs(struct client *client, const char *sandbox_id, struct error *err);

struct workspace {
	struct client *client; /* borrowed */
	struct id sandbox;
	char user[48]; /* the repository's owner, as whom git runs */
};
int workspace_open(struct workspace *workspace, struct client *client, const char *sandbox_id,
		   struct error *err);

/* Runs a verb of the script. `input` and `output` may be NULL. */
int workspace_call(const struct workspace *workspace, const char *const *args,
		   const struct byte_source *input, const struct byte_sink *output,
		   struct error *err);

/* The state of one repository. Each commit may be empty. */
struct guest_repository {
	char *path;      /* from /workspace; "" for the top one */
	struct oid work; /* `head`, or a commit on it of the uncommitted changes */
	struct oid head;
	struct oid sent; /* the last commit that the user has sent in */
	bool uses_lfs;
};

struct workspace_state {
	struct guest_repository *repositories; /* the top one is the last */
	size_t count;
	char *warnings; /* lines about work that the commits leave out */
};
int workspace_read_state(const struct workspace *workspace, struct workspace_state *state,
			 struct error *err);
void workspace_state_clear(struct workspace_state *state);

/* Fails unless the checkout has the commit that the sandbox last got. */
int workspace_check_origin(const struct workspace_state *state, const struct git *git,
			   struct error *err);
