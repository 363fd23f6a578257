/* Runs the user's own git, with their configuration but without their hooks. */
#pragma once

#include "base/file.h"

/* Where git works. All are borrowed, and all but `folder` may be NULL. */
struct git {
	const char *folder;
	const char *index; /* a file to use in place of the repository's index */
	/* New objects go to `new_objects`, and the repository's are read from `objects`. */
	const char *new_objects, *objects;
	bool reads_hostile_objects; /* so its memory and time are bounded */
};

/* The cause of a failure with exit status 1, by which git often means "no" or "none". */
extern const struct error_cause git_said_no;

/* `input` and `output` are files, or -1 for none. */
int git_on_files(const struct git *git, const char *const *args, int input, int output,
		 struct error *err);

/* `output` may be NULL. It is filled even if git fails. */
int git_run(const struct git *git, const char *const *args, struct bytes input,
	    struct buffer *output, struct error *err);
int git_do(const struct git *git, const char *const *args, struct error *err);

/* These take "no" for an empty answer. git_line drops the line's end, and git_list is for -z. */
int git_line(const struct git *git, const char *const *args, struct path *line, struct error *err);
int git_list(const struct git *git, const char *const *args, struct strings *items,
	     struct error *err);

/* Gives git the items on its standard input, each ended by a NUL. Without items git is not run. */
int git_feed(const struct git *git, const char *const *args, const struct strings *items,
	     struct error *err);

/* An object's name in hex, or "" for none. */
struct oid {
	char hex[65];
};
bool oid_parse(const char *text, struct oid *oid);

/* The commit that `name` stands for. It is empty if there is none. */
int git_commit_of(const struct git *git, const char *name, struct oid *commit, struct error *err);
/* For a command that prints one object's name. */
int git_oid(const struct git *git, const char *const *args, struct oid *oid, struct error *err);

void split_at_nuls(struct bytes text, struct strings *items);
