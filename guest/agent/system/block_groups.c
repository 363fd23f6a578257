/* The layout is that of Documentation/filesystems/ext4 in Linux. */
#include "agent/system/block_groups.h"

#include <errno.h>
#include <fcntl.h>
#include <stddef.h>
#include <string.h>
#include <unistd.h>

#include "base/alloc.h"
#include "base/fd.h"

#define SUPERBLOCK_AT 1024
#define CRC32C_POLYNOMIAL 0x82f63b78
/* What our disks have. Any other such feature may change the layout. */
#define KNOWN_INCOMPATIBLE                                                \
	(EXT2_FEATURE_INCOMPAT_FILETYPE | EXT3_FEATURE_INCOMPAT_EXTENTS | \
	 EXT4_FEATURE_INCOMPAT_FLEX_BG | EXT2_FEATURE_INCOMPAT_META_BG)

struct file_system {
	int drive;
	struct ext2_super_block super;
	uint32_t block_size;
	uint32_t groups_per_meta_group; /* whose descriptors share a block */
	uint32_t checksum_seed;
};

static uint32_t crc32c(uint32_t crc, struct bytes data)
{
	for (size_t i = 0; i < data.len; i++) {
		crc ^= data.at[i];
		for (int bit = 0; bit < 8; bit++)
			crc = crc & 1 ? crc >> 1 ^ CRC32C_POLYNOMIAL : crc >> 1;
	}
	return crc;
}

int superblock_read(int drive, struct ext2_super_block *super)
{
	errno = EIO; /* for a short read */
	return pread(drive, super, sizeof(*super), SUPERBLOCK_AT) == sizeof(*super) ? 0 : -1;
}

bool superblock_allows_online_resize(const struct ext2_super_block *super)
{
	return !(super->s_feature_compat & EXT4_FEATURE_COMPAT_SPARSE_SUPER2);
}

/* The guest's root may have changed the file system's features, or made another. */
static bool has_known_layout(const struct ext2_super_block *super)
{
	if (superblock_allows_online_resize(super) || super->s_backup_bgs[0] ||
	    super->s_backup_bgs[1])
		return false;
	if (super->s_feature_incompat & ~KNOWN_INCOMPATIBLE || super->s_reserved_gdt_blocks)
		return false;
	if (super->s_feature_ro_compat & EXT4_FEATURE_RO_COMPAT_BIGALLOC)
		return false;
	return super->s_feature_ro_compat & EXT4_FEATURE_RO_COMPAT_METADATA_CSUM;
}

static uint32_t first_block_of(const struct file_system *fs, uint32_t group)
{
	return fs->super.s_first_data_block + group * fs->super.s_blocks_per_group;
}

/* A meta group has its descriptors in its first group, and room for copies in its second and last.
 * The descriptors of those before s_first_meta_bg follow the superblock instead. */
static bool starts_with_descriptors(const struct file_system *fs, uint32_t group)
{
	uint32_t place = group % fs->groups_per_meta_group;
	if (group / fs->groups_per_meta_group < fs->super.s_first_meta_bg)
		return false;
	return place == 0 || place == 1 || place == fs->groups_per_meta_group - 1;
}

static uint64_t descriptor_offset(const struct file_system *fs, uint32_t group)
{
	uint32_t meta_group = group / fs->groups_per_meta_group;
	uint32_t place = group % fs->groups_per_meta_group;
	uint64_t block = first_block_of(fs, group - place);
	if (meta_group < fs->super.s_first_meta_bg)
		block = first_block_of(fs, 0) + 1 + meta_group;
	return block * fs->block_size + place * sizeof(struct ext2_group_desc);
}

/* The group's own metadata is at its start, and the rest is free. */
static int write_block_bitmap(const struct file_system *fs, struct ext2_group_desc *descriptor)
{
	uint32_t blocks = fs->super.s_blocks_per_group;
	auto_free uint8_t *bitmap = xzalloc(fs->block_size);
	for (uint32_t bit = 0; bit < 8 * fs->block_size; bit++)
		if (bit < blocks - descriptor->bg_free_blocks_count || bit >= blocks)
			bitmap[bit / 8] |= (uint8_t)(1 << bit % 8);
	descriptor->bg_flags &= ~EXT2_BG_BLOCK_UNINIT;
	descriptor->bg_block_bitmap_csum_lo =
		(uint16_t)crc32c(fs->checksum_seed, bytes_of(bitmap, blocks / 8));
	return fd_write_at(fs->drive, bytes_of(bitmap, fs->block_size),
			   (uint64_t)descriptor->bg_block_bitmap * fs->block_size);
}

/* The kernel fills in a group's bitmaps when it first uses them, but the last group must have its
 * block bitmap. */
static int add_group(const struct file_system *fs, uint32_t group, bool is_last)
{
	const struct ext2_super_block *super = &fs->super;
	uint32_t bitmaps = first_block_of(fs, group) + starts_with_descriptors(fs, group);
	uint32_t table_blocks = super->s_inodes_per_group * super->s_inode_size / fs->block_size;
	uint32_t first_free = bitmaps + 2 + table_blocks;
	struct ext2_group_desc descriptor = {
		.bg_block_bitmap = bitmaps,
		.bg_inode_bitmap = bitmaps + 1,
		.bg_inode_table = bitmaps + 2,
		.bg_free_blocks_count = (uint16_t)(first_block_of(fs, group + 1) - first_free),
		.bg_free_inodes_count = (uint16_t)super->s_inodes_per_group,
		.bg_itable_unused = (uint16_t)super->s_inodes_per_group,
		.bg_flags = EXT2_BG_BLOCK_UNINIT | EXT2_BG_INODE_UNINIT,
	};
	if (is_last && write_block_bitmap(fs, &descriptor) < 0)
		return -1;
	struct bytes whole = bytes_of(&descriptor, sizeof(descriptor));
	uint32_t crc = crc32c(fs->checksum_seed, bytes_of(&group, sizeof(group)));
	descriptor.bg_checksum = (uint16_t)crc32c(crc, whole);
	return fd_write_at(fs->drive, whole, descriptor_offset(fs, group));
}

/* The next mount counts the free blocks, the free inodes and the overhead anew. */
static int commit(struct file_system *fs, uint32_t groups)
{
	struct ext2_super_block *super = &fs->super;
	super->s_blocks_count = first_block_of(fs, groups);
	super->s_inodes_count = groups * super->s_inodes_per_group;
	super->s_overhead_clusters = 0;
	super->s_checksum =
		crc32c(~0U, bytes_of(super, offsetof(struct ext2_super_block, s_checksum)));
	if (fsync(fs->drive) < 0)
		return -1;
	if (fd_write_at(fs->drive, bytes_of(super, sizeof(*super)), SUPERBLOCK_AT) < 0)
		return -1;
	return fsync(fs->drive);
}

static uint32_t divide_rounding_up(uint32_t amount, uint32_t unit)
{
	return (amount + unit - 1) / unit;
}

/* If the old last group is short, its bitmap has the missing blocks as used, and they stay so. */
static int append(struct file_system *fs, uint32_t blocks)
{
	struct ext2_super_block *super = &fs->super;
	uint32_t old_groups = divide_rounding_up(super->s_blocks_count - super->s_first_data_block,
						 super->s_blocks_per_group);
	uint32_t groups = (blocks - super->s_first_data_block) / super->s_blocks_per_group;
	if (groups <= old_groups)
		return 0;
	if (!(super->s_feature_incompat & EXT2_FEATURE_INCOMPAT_META_BG)) {
		super->s_feature_incompat |= EXT2_FEATURE_INCOMPAT_META_BG;
		super->s_first_meta_bg = divide_rounding_up(old_groups, fs->groups_per_meta_group);
	}
	for (uint32_t group = old_groups; group < groups; group++)
		if (add_group(fs, group, group == groups - 1) < 0)
			return -1;
	return commit(fs, groups);
}

int block_groups_append(const char *drive, uint64_t blocks)
{
	auto_fd int fd = open(drive, O_RDWR | O_EXCL | O_CLOEXEC);
	struct file_system fs = { .drive = fd };
	if (fd < 0 || superblock_read(fd, &fs.super) < 0)
		return -1;
	if (!has_known_layout(&fs.super) || blocks > UINT32_MAX) {
		errno = EOPNOTSUPP;
		return -1;
	}
	fs.block_size = (uint32_t)EXT2_BLOCK_SIZE(&fs.super);
	fs.groups_per_meta_group = fs.block_size / sizeof(struct ext2_group_desc);
	fs.checksum_seed = crc32c(~0U, bytes_of(fs.super.s_uuid, sizeof(fs.super.s_uuid)));
	return append(&fs, (uint32_t)blocks);
}
