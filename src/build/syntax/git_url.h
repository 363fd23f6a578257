/* The address of a Git repository in an ADD, as BuildKit reads it. No I/O. */
#pragma once

#include "base/error.h"

struct git_url {
	char *remote;
	char *public_remote; /* without a login */
	char *ref, *folder;  /* empty for the default branch, and for the whole tree */
	char *checksum;      /* empty, or the start of the commit's id */
	bool keeps_git_folder, skips_submodules;
};

void git_url_clear(struct git_url *url);

bool git_url_is_one(const char *text);

/* Reads REMOTE[#REF[:FOLDER]], or the same parts as a query. */
int git_url_parse(const char *text, struct git_url *url, struct error *err);
