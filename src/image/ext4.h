/* Writes the inodes of a new ext4 file system. It has no journal and is mostly a hole. The same
 * calls give the same bytes. */
#pragma once

#include "archive/tar.h"

#define EXT4_ROOT 2

int ext4_create(const char *path, struct error *err);
int ext4_close(struct error *err);

/* `contents` is only read for a plain file. */
int ext4_add(const struct tar_entry *entry, const struct byte_source *contents, uint32_t *inode,
	     struct error *err);
/* Replaces an inode's owner, mode, time and attributes. */
int ext4_replace_metadata(uint32_t inode, const struct tar_entry *entry, struct error *err);
int ext4_set_links(uint32_t inode, uint32_t count, struct error *err);
int ext4_remove(uint32_t inode, enum tar_type type, struct error *err);

/* A folder's entries, which are written once, at the end. Zero is the empty listing. */
struct listing {
	struct buffer blocks;
	size_t last;
};
void listing_add(struct listing *listing, const char *name, uint32_t inode, enum tar_type type);
void listing_clear(struct listing *listing);
int ext4_fill_folder(uint32_t inode, struct listing *listing, struct error *err);
