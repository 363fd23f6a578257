/* The verbs that describe, list, make, remove and rename a volume's files. */
#pragma once

#include "fileserver/api/paths.h"

verb_handler serve_stat, serve_list, serve_mkdir, serve_remove, serve_rename, serve_set_access;

int send_entry(const struct call *call, const char *path, const struct tree_file *file,
	       struct error *err);

/* Both make the parents if `options` says so, and fail with -1 and errno. */
int find_place_to_write(const struct call *call, const char *path, unsigned options,
			struct place *place);
int ensure_folder(const struct call *call, const char *path, unsigned options,
		  const struct new_file *wanted);

int sync_folder_of(const struct place *place, struct error *err);
