/* Reads and writes the inodes of an ext4 file system. It has no journal and is mostly a hole. The
 * same calls give the same bytes. A `type` is the S_IFMT bits of a mode. */
#pragma once

#include <sys/stat.h>

#include "archive/tar.h"

#define EXT4_ROOT 2

int ext4_create(const char *path, struct error *err);
/* Starts from the image `base`. The output gets only the blocks that differ (image/delta.h). */
int ext4_open(const char *base, const char *output, struct error *err);
int ext4_close(struct error *err);

/* `contents` is only read for a plain file. */
int ext4_add(const struct tar_entry *entry, const struct byte_source *contents, uint32_t *inode,
	     struct error *err);
/* Both set an inode's owner, mode, time and attributes. The first keeps its other attributes. */
int ext4_set_metadata(uint32_t inode, const struct tar_entry *entry, struct error *err);
int ext4_replace_metadata(uint32_t inode, const struct tar_entry *entry, struct error *err);
int ext4_set_time(uint32_t inode, struct timespec time, struct error *err);

int ext4_link(uint32_t inode, struct error *err);
int ext4_unlink(uint32_t inode, struct error *err); /* frees a folder, or a file's last link */

/* Adds the first `most` bytes of a plain file, or of a symbolic link's target. */
int ext4_read(uint32_t inode, size_t most, struct buffer *out, struct error *err);

/* Visits a folder's entries, but for "." and "..". */
typedef void entry_visitor(void *context, const char *name, uint32_t inode, mode_t type);
int ext4_list(uint32_t inode, entry_visitor *visit, void *context, struct error *err);

/* A folder's entries, which are written once, at the end. Zero is the empty listing. */
struct listing {
	struct buffer blocks;
	size_t last;
	uint32_t folders; /* with "." and ".." */
};
void listing_add(struct listing *listing, const char *name, uint32_t inode, mode_t type);
void listing_clear(struct listing *listing);
int ext4_fill_folder(uint32_t inode, struct listing *listing, struct error *err);
