#include "image/growth.h"

#include <string.h>

#include "wire/imager_protocol.h"

/* There is no room behind the table of group descriptors. With meta_bg, its further blocks lie in
 * the groups that they describe. */
static errcode_t add_descriptors(ext2_filsys fs, dgrp_t groups)
{
	size_t old_size = fs->desc_blocks * IMAGE_BLOCK;
	ext2fs_set_feature_meta_bg(fs->super);
	fs->super->s_first_meta_bg = (uint32_t)fs->desc_blocks;
	fs->desc_blocks = ext2fs_div_ceil(groups, EXT2_DESC_PER_BLOCK(fs->super));
	size_t size = fs->desc_blocks * IMAGE_BLOCK;
	errcode_t code = ext2fs_resize_mem(old_size, size, &fs->group_desc);
	if (code)
		return code;
	size_t used = (size_t)fs->group_desc_count * EXT2_DESC_SIZE(fs->super);
	memset((uint8_t *)fs->group_desc + used, 0, size - used);
	fs->group_desc_count = groups;
	return 0;
}

static errcode_t extend_bitmaps(ext2_filsys fs)
{
	uint32_t inodes = fs->super->s_inodes_count;
	errcode_t code = ext2fs_resize_inode_bitmap2(inodes, inodes, fs->inode_map);
	if (code)
		return code;
	return ext2fs_resize_block_bitmap2(IMAGE_BLOCKS - 1, IMAGE_BLOCKS - 1, fs->block_map);
}

static errcode_t lay_out_groups(ext2_filsys fs, dgrp_t first_new)
{
	for (dgrp_t group = first_new; group < fs->group_desc_count; group++) {
		ext2fs_reserve_super_and_bgd(fs, group, fs->block_map);
		ext2fs_bg_free_inodes_count_set(fs, group, fs->super->s_inodes_per_group);
		fs->super->s_free_inodes_count += fs->super->s_inodes_per_group;
	}
	for (dgrp_t group = first_new; group < fs->group_desc_count; group++) {
		errcode_t code = ext2fs_allocate_group_table(fs, group, fs->block_map);
		if (code)
			return code;
	}
	return 0;
}

static errcode_t count_free_blocks(ext2_filsys fs)
{
	blk64_t total = 0;
	for (dgrp_t group = 0; group < fs->group_desc_count; group++) {
		blk64_t used;
		errcode_t code =
			ext2fs_count_used_clusters(fs, ext2fs_group_first_block2(fs, group),
						   ext2fs_group_last_block2(fs, group), &used);
		if (code)
			return code;
		uint32_t unused = fs->super->s_blocks_per_group - (uint32_t)used;
		ext2fs_bg_free_blocks_count_set(fs, group, unused);
		total += unused;
	}
	ext2fs_free_blocks_count_set(fs->super, total);
	return 0;
}

errcode_t grow_to_full_size(ext2_filsys fs)
{
	if (ext2fs_blocks_count(fs->super) == IMAGE_BLOCKS)
		return 0;
	dgrp_t old_groups = fs->group_desc_count;
	dgrp_t groups = IMAGE_BLOCKS / fs->super->s_blocks_per_group;
	errcode_t code = add_descriptors(fs, groups);
	if (code)
		return code;
	ext2fs_blocks_count_set(fs->super, IMAGE_BLOCKS);
	fs->super->s_inodes_count = groups * fs->super->s_inodes_per_group;
	fs->super->s_overhead_clusters = 0; /* the kernel counts them then */
	code = extend_bitmaps(fs);
	if (code)
		return code;
	code = lay_out_groups(fs, old_groups);
	if (code)
		return code;
	code = count_free_blocks(fs);
	if (code)
		return code;
	ext2fs_mark_super_dirty(fs);
	ext2fs_mark_bb_dirty(fs);
	ext2fs_mark_ib_dirty(fs);
	/* This also marks the empty groups as unused, so that their bitmaps are not written. */
	return ext2fs_set_gdt_csum(fs);
}
