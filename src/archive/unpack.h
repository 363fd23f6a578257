/* Makes a tar archive's files in a folder. Each takes its place whole or not at all. It blocks. */
#pragma once

#include "archive/tar.h"

struct unpack_options {
	/* For a hostile archive. Nothing is reached through a link, be it the archive's or one that
	 * was there; and there are no devices, set-id bits or extended attributes. */
	bool confined;
	bool keep_owners;
	/* If set, every entry must lie under this first name, which becomes `new_top`. */
	const char *top, *new_top;
	file_filler *fill; /* flow_to_file, if NULL */
	/* Decides on each entry, under its new name. Without it everything is unpacked. */
	int (*admit)(void *context, const struct tar_entry *, bool *is_wanted, struct error *);
	void *context;
};

/* Tidies an entry's name and a hard link's, and moves them as `top` and `new_top` say. */
int unpack_rename(struct tar_entry *entry, const char *top, const char *new_top, struct error *err);

int unpack_archive(const struct byte_source *archive, int dir, const struct unpack_options *options,
		   struct error *err);
