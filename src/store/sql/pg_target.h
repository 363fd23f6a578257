/* Which PostgreSQL to dial: a URL, and the files that it needs. libpq opens those at every
 * connection, long after a server has given up root and left its working folder. */
#pragma once

#include "base/bytes.h"
#include "base/error.h"

#define PG_TARGET_FILES 5

struct pg_file {
	const char *option; /* libpq's */
	char *path;         /* or NULL */
	struct buffer copy;
};

struct pg_target {
	char *url;
	const char *sslmode; /* overrides the URL's; or NULL */
	struct pg_file files[PG_TARGET_FILES];
};

/* Checks the URL, and copies its files with the caller's rights. No error quotes the URL. */
int pg_target_init(struct pg_target *target, const char *url, struct error *err);
void pg_target_clear(struct pg_target *target);

/* The paths at which libpq can open those files, for one connection. */
struct pg_paths {
	char *paths[PG_TARGET_FILES]; /* NULL where there is no file */
	int fds[PG_TARGET_FILES];
	size_t fd_count;
};

int pg_paths_open(struct pg_paths *paths, const struct pg_target *target, struct error *err);
void pg_paths_clear(struct pg_paths *paths);
