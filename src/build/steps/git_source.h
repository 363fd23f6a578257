/* A Git repository that ADD copies from. Git runs in a sandbox of the seed template, so it has the
 * build's network policy and secrets, and nothing of the server's. */
#pragma once

#include "build/job.h"
#include "build/syntax/git_url.h"

struct git_source {
	struct build_job *job;
	struct git_url url;
	char commit[DIGEST_SIZE];
	char full_ref[300]; /* as the repository calls it; empty for a commit that is named by its
			       id */
	struct build_sandbox sandbox;
};

void git_source_free(struct git_source *source);
DEFINE_OWNED(git_source, git_source_free);

/* Finds the commit that the URL names now. A commit's id needs no sandbox and no network. */
int git_source_resolve(struct git_source *source, struct error *err);
struct digest git_source_digest(const struct git_source *source); /* for a cache key */

/* Fills an empty bundle with the files of that commit. */
int git_source_fetch(struct git_source *source, struct bundle *bundle, struct error *err);
