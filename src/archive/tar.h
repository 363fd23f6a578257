/* Reads tar as GNU tar, BSD tar, Go and Python write it, and writes it as POSIX pax. Names are
 * bytes, and are never converted or normalised. A malformed archive is ERR_INVALID. */
#pragma once

#include <time.h>

#include "base/flow.h"

#define TAR_BLOCK 512
#define TAR_NAME_MAX 4096

/* The attributes by which an overlay's upper folder hides, or renames, a folder below it. */
#define OVERLAY_OPAQUE "trusted.overlay.opaque"
#define OVERLAY_REDIRECT "trusted.overlay.redirect"
#define OVERLAY_METACOPY "trusted.overlay.metacopy" /* the contents are still below */

enum tar_type {
	TAR_UNREAD = 0,
	TAR_FILE = '0',
	TAR_HARD_LINK = '1',
	TAR_SYMLINK = '2',
	TAR_CHARACTER_DEVICE = '3',
	TAR_BLOCK_DEVICE = '4',
	TAR_FOLDER = '5',
	TAR_FIFO = '6',
};

struct tar_entry {
	enum tar_type type;
	char name[TAR_NAME_MAX], link[TAR_NAME_MAX];
	uint64_t mode, uid, gid, size, major, minor;
	struct timespec modified;
	struct buffer attributes; /* the extended ones */
};

void tar_entry_clear(struct tar_entry *entry);
void tar_add_attribute(struct tar_entry *entry, struct bytes name, struct bytes value);
bool tar_next_attribute(struct bytes *attributes, const char **name, struct bytes *value);
unsigned tar_file_type(enum tar_type type); /* S_IFREG and the like */
enum tar_type tar_type_of(unsigned mode);   /* of anything but a socket */

/* Drops a path's empty names and dots, which leaves "" for the top. False if it holds `..`. */
bool tar_name_tidy(char *name);

/* A new reader has a `source`, and is otherwise zero. */
struct tar_reader {
	struct byte_source source;
	struct bytes pending;
	uint64_t left, padding; /* of the current entry */
};

/* Reads the next entry. Whatever is left of the previous one's contents is skipped. */
enum tar_result { TAR_FAILED = -1, TAR_END, TAR_ENTRY };
enum tar_result tar_next(struct tar_reader *reader, struct tar_entry *entry, struct error *err);
struct byte_source tar_contents(struct tar_reader *reader); /* of the current entry */

/* `contents` must give exactly the entry's size, and may be NULL if that is 0. */
int tar_put(const struct byte_sink *sink, const struct tar_entry *entry,
	    const struct byte_source *contents, struct error *err);
int tar_put_end(const struct byte_sink *sink, struct error *err);
