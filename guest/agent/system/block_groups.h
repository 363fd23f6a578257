/* Adds empty block groups to the end of an ext4 that is not mounted.
 *
 * Earlier releases made their disks with sparse_super2, which the kernel refuses to resize, and a
 * guest need not have resize2fs. Nothing that exists is moved, and the superblock is written last,
 * so a growth that is cut short leaves the disk as it was. */
#pragma once

#include <ext2fs/ext2_fs.h>
#include <stdbool.h>
#include <stdint.h>

/* Both return -1 with errno set. The second adds as many whole groups as fit in `blocks`. */
int superblock_read(int drive, struct ext2_super_block *super);
int block_groups_append(const char *drive, uint64_t blocks);

bool superblock_allows_online_resize(const struct ext2_super_block *super);
