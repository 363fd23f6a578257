#include "image/ext4.h"

#include <et/com_err.h>
#include <ext2fs/ext2fs.h>
#include <string.h>

#include "base/text.h"
#include "image/delta.h"
#include "image/growth.h"
#include "wire/imager_protocol.h"

#define BLOCK IMAGE_BLOCK
#define INODE_SIZE 256
#define FIXED_TIME 1600000000

static ext2_filsys fs;

/* By the number that a folder's entry has for it. */
static const mode_t entry_types[EXT2_FT_MAX] = {
	[EXT2_FT_REG_FILE] = S_IFREG, [EXT2_FT_DIR] = S_IFDIR,  [EXT2_FT_CHRDEV] = S_IFCHR,
	[EXT2_FT_BLKDEV] = S_IFBLK,   [EXT2_FT_FIFO] = S_IFIFO, [EXT2_FT_SOCK] = S_IFSOCK,
	[EXT2_FT_SYMLINK] = S_IFLNK,
};

static int too_large(struct error *err)
{
	return error_set(err, ERR_TOO_LARGE, "the image is over %d GiB", IMAGE_GIB_MAX);
}

/* Turns a result of libext2fs into ours. */
static int check(errcode_t code, const char *doing, struct error *err)
{
	if (code == EXT2_ET_BLOCK_ALLOC_FAIL)
		return too_large(err);
	if (code == EXT2_ET_INODE_ALLOC_FAIL)
		return error_set(err, ERR_TOO_LARGE, "the image has over %d files",
				 IMAGE_FILES_MAX);
	if (code)
		return error_set(err, ERR_INVALID, "%s: %s", doing, error_message(code));
	return 0;
}

static int load(uint32_t number, struct ext2_inode_large *inode, struct error *err)
{
	return check(ext2fs_read_inode_full(fs, number, EXT2_INODE(inode), sizeof(*inode)),
		     "read an inode", err);
}

static int store(uint32_t number, struct ext2_inode_large *inode, struct error *err)
{
	return check(ext2fs_write_inode_full(fs, number, EXT2_INODE(inode), sizeof(*inode)),
		     "write an inode", err);
}

/* A short symbolic link keeps its target in the inode. */
static bool has_blocks(const struct tar_entry *entry)
{
	if (entry->type == TAR_SYMLINK)
		return strlen(entry->link) >= EXT2_N_BLOCKS * sizeof(uint32_t);
	return entry->type == TAR_FILE || entry->type == TAR_FOLDER;
}

/* The guest's overlay would obey attributes of its own, and ext4 has no other namespaces. */
static bool is_attribute_kept(const char *name)
{
	static const char *const kept[] = { "user.", "security.", "system.posix_acl_", "trusted." };
	if (text_after(name, "trusted.overlay."))
		return false;
	FOREACH(prefix, kept)
		if (text_after(name, *prefix))
			return true;
	return false;
}

static int set_attributes(uint32_t number, struct bytes attributes, struct error *err)
{
	struct ext2_xattr_handle *handle;
	if (check(ext2fs_xattrs_open(fs, number, &handle), "set attributes", err) < 0)
		return -1;
	errcode_t code = ext2fs_xattrs_read(handle);
	const char *name;
	struct bytes value;
	while (!code && tar_next_attribute(&attributes, &name, &value))
		if (is_attribute_kept(name))
			code = ext2fs_xattr_set(handle, name, value.at, value.len);
	ext2fs_xattrs_close(&handle);
	return check(code, "set its extended attributes", err);
}

/* ext4's seconds are signed, and two more bits count the times that they have wrapped. */
static void set_times(struct ext2_inode_large *inode, struct timespec time)
{
	uint64_t seconds = lesser((uint64_t)time.tv_sec, 3ULL << 32);
	uint64_t epoch = (seconds + (1ULL << 31)) >> 32;
	uint32_t extra = (uint32_t)(epoch | (uint64_t)time.tv_nsec << EXT4_EPOCH_BITS);
	inode->i_atime = inode->i_ctime = inode->i_mtime = (uint32_t)seconds;
	inode->i_atime_extra = inode->i_ctime_extra = inode->i_mtime_extra = extra;
}

int ext4_set_time(uint32_t number, struct timespec time, struct error *err)
{
	struct ext2_inode_large inode;
	if (load(number, &inode, err) < 0)
		return -1;
	set_times(&inode, time);
	return store(number, &inode, err);
}

int ext4_set_metadata(uint32_t number, const struct tar_entry *entry, struct error *err)
{
	struct ext2_inode_large inode;
	if (load(number, &inode, err) < 0)
		return -1;
	mode_t permissions = entry->type == TAR_SYMLINK ? 0777 : entry->mode;
	inode.i_mode = (uint16_t)(tar_file_type(entry->type) | permissions);
	inode.i_uid = (uint16_t)entry->uid;
	inode.i_gid = (uint16_t)entry->gid;
	ext2fs_set_i_uid_high(inode, (uint16_t)(entry->uid >> 16));
	ext2fs_set_i_gid_high(inode, (uint16_t)(entry->gid >> 16));
	set_times(&inode, entry->modified);
	if (store(number, &inode, err) < 0)
		return -1;
	if (!entry->attributes.len)
		return 0;
	return set_attributes(number, buffer_bytes(&entry->attributes), err);
}

/* As the kernel's new_encode_dev. */
static uint32_t device_number(const struct tar_entry *entry)
{
	return (uint32_t)((entry->minor & 0xff) | (entry->major & 0xfff) << 8 |
			  (entry->minor & ~0xffU) << 12);
}

static int begin_inode(uint32_t number, const struct tar_entry *entry, struct error *err)
{
	struct ext2_inode_large inode = {
		.i_mode = (uint16_t)tar_file_type(entry->type),
		.i_links_count = 1,
		.i_extra_isize = sizeof(inode) - EXT2_GOOD_OLD_INODE_SIZE,
	};
	ext2fs_inode_alloc_stats2(fs, number, 1, entry->type == TAR_FOLDER);
	if (has_blocks(entry)) {
		ext2_extent_handle_t extents; /* opening them makes their header */
		errcode_t code = ext2fs_extent_open2(fs, number, EXT2_INODE(&inode), &extents);
		if (check(code, "make an inode", err) < 0)
			return -1;
		ext2fs_extent_free(extents);
	} else if (entry->type == TAR_SYMLINK) {
		inode.i_size = (uint32_t)strlen(entry->link);
		memcpy(inode.i_block, entry->link, inode.i_size);
	} else if (entry->type != TAR_FIFO) {
		inode.i_block[1] = device_number(entry);
	}
	if (store(number, &inode, err) < 0)
		return -1;
	return ext4_set_metadata(number, entry, err);
}

int ext4_create(const char *path, struct error *err)
{
	struct ext2_super_block plan = {
		.s_blocks_count = IMAGE_BLOCKS,
		.s_inodes_count = IMAGE_FILES_MAX + BLOCK,
		.s_log_block_size = 2,
		.s_log_groups_per_flex = 8,
		.s_rev_level = EXT2_DYNAMIC_REV,
		.s_inode_size = INODE_SIZE,
		.s_feature_compat =
			EXT2_FEATURE_COMPAT_EXT_ATTR | EXT4_FEATURE_COMPAT_SPARSE_SUPER2,
		.s_feature_incompat = EXT2_FEATURE_INCOMPAT_FILETYPE |
				      EXT3_FEATURE_INCOMPAT_EXTENTS | EXT4_FEATURE_INCOMPAT_FLEX_BG,
		.s_feature_ro_compat =
			EXT2_FEATURE_RO_COMPAT_SPARSE_SUPER | EXT2_FEATURE_RO_COMPAT_LARGE_FILE |
			EXT4_FEATURE_RO_COMPAT_HUGE_FILE | EXT4_FEATURE_RO_COMPAT_DIR_NLINK,
	};
	initialize_ext2_error_table();
	if (check(ext2fs_initialize(path, EXT2_FLAG_64BITS, &plan, unix_io_manager, &fs),
		  "make the file system", err) < 0)
		return -1;
	fs->now = fs->super->s_mkfs_time = fs->super->s_lastcheck = FIXED_TIME;
	if (check(ext2fs_allocate_tables(fs), "make the file system", err) < 0)
		return -1;
	for (uint32_t reserved = 1; reserved < EXT2_FIRST_INODE(fs->super); reserved++)
		if (reserved != EXT4_ROOT)
			ext2fs_inode_alloc_stats2(fs, reserved, 1, false);
	return begin_inode(EXT4_ROOT, &(struct tar_entry){ TAR_FOLDER, .mode = 0755 }, err);
}

/* The imager makes such file systems, and so does mke2fs for the seed. */
static bool has_known_layout(struct ext2_super_block *super)
{
	if (fs->blocksize != BLOCK || super->s_inode_size != INODE_SIZE)
		return false;
	if (super->s_blocks_per_group != 8 * BLOCK || ext2fs_blocks_count(super) > IMAGE_BLOCKS)
		return false;
	if (ext2fs_has_feature_resize_inode(super) || ext2fs_has_feature_inline_data(super))
		return false;
	return ext2fs_has_feature_extents(super) && ext2fs_has_feature_filetype(super);
}

int ext4_open(const char *base, const char *output, struct error *err)
{
	if (delta_open(base, output, err) < 0)
		return -1;
	initialize_ext2_error_table();
	if (check(ext2fs_open(base, EXT2_FLAG_RW | EXT2_FLAG_64BITS, 0, 0, delta_io_manager, &fs),
		  "open the base image", err) < 0)
		return -1;
	if (!has_known_layout(fs->super))
		return error_set(err, ERR_INVALID, "the base image has an unknown layout");
	if (delta_base_blocks() < ext2fs_blocks_count(fs->super))
		return error_set(err, ERR_INVALID, "the base image is damaged: it is cut short");
	fs->now = FIXED_TIME;
	if (check(ext2fs_read_bitmaps(fs), "read the base image", err) < 0)
		return -1;
	delta_watch(fs);
	return check(grow_to_full_size(fs), "grow the base image", err);
}

int ext4_close(struct error *err)
{
	delta_end_watch(fs);
	return check(ext2fs_close_free(&fs), "finish the file system", err);
}

/* What is all zeros becomes a hole, so the image does not depend on how its layers were cut up. */
static errcode_t write_or_skip(ext2_file_t file, struct bytes part)
{
	bool is_zeros = !part.at[0] && memcmp(part.at, part.at + 1, part.len - 1) == 0;
	if (is_zeros)
		return ext2fs_file_llseek(file, part.len, EXT2_SEEK_CUR, NULL);
	return ext2fs_file_write(file, part.at, (unsigned)part.len, NULL);
}

static int put_piece(void *file, struct bytes data, struct error *err)
{
	while (data.len) {
		__u64 at;
		ext2fs_file_llseek(file, 0, EXT2_SEEK_CUR, &at);
		struct bytes within_block;
		bytes_split(&data, lesser(data.len, BLOCK - at % BLOCK), &within_block);
		if (check(write_or_skip(file, within_block), "write", err) < 0)
			return -1;
	}
	return 0;
}

static int write_contents(ext2_file_t file, const struct byte_source *contents, uint64_t size,
			  struct error *err)
{
	/* With its size set, the inode is not written again for each block. */
	if (check(ext2fs_file_set_size2(file, (ext2_off64_t)size), "size", err) < 0)
		return -1;
	return flow_copy(contents, &(struct byte_sink){ put_piece, file }, err);
}

static int fill(uint32_t number, const struct byte_source *contents, uint64_t size,
		struct error *err)
{
	ext2_file_t file;
	if (check(ext2fs_file_open(fs, number, EXT2_FILE_WRITE, &file), "open", err) < 0)
		return -1;
	int written = write_contents(file, contents, size, err);
	errcode_t closed = ext2fs_file_close(file);
	if (written < 0)
		return -1;
	return check(closed, "write", err);
}

static int fill_with(uint32_t number, struct bytes data, struct error *err)
{
	struct byte_source source = source_of_bytes(&data);
	return fill(number, &source, data.len, err);
}

int ext4_add(const struct tar_entry *entry, const struct byte_source *contents, uint32_t *inode,
	     struct error *err)
{
	if (entry->size > IMAGE_BYTES_MAX)
		return too_large(err);
	if (check(ext2fs_new_inode(fs, EXT4_ROOT, 0, NULL, inode), "make an inode", err) < 0)
		return -1;
	if (begin_inode(*inode, entry, err) < 0)
		return -1;
	if (entry->type == TAR_SYMLINK && has_blocks(entry))
		return fill_with(*inode, bytes_of_text(entry->link), err);
	if (entry->size)
		return fill(*inode, contents, entry->size, err);
	return 0;
}

static int note_name(char *name, char *value, size_t length, void *names)
{
	strings_add(names, "%s", name);
	return 0;
}

int ext4_replace_metadata(uint32_t number, const struct tar_entry *entry, struct error *err)
{
	struct ext2_xattr_handle *handle;
	if (check(ext2fs_xattrs_open(fs, number, &handle), "read attributes", err) < 0)
		return -1;
	scoped(strings) names = { 0 };
	errcode_t code = ext2fs_xattrs_read(handle);
	if (!code)
		code = ext2fs_xattrs_iterate(handle, note_name, &names);
	for (size_t i = 0; !code && i < names.count; i++)
		code = ext2fs_xattr_remove(handle, names.items[i]);
	ext2fs_xattrs_close(&handle);
	if (check(code, "remove its extended attributes", err) < 0)
		return -1;
	return ext4_set_metadata(number, entry, err);
}

int ext4_link(uint32_t number, struct error *err)
{
	struct ext2_inode_large inode;
	if (load(number, &inode, err) < 0)
		return -1;
	if (inode.i_links_count >= EXT2_LINK_MAX)
		return error_set(err, ERR_TOO_LARGE, "it has over %d links", EXT2_LINK_MAX);
	inode.i_links_count++;
	return store(number, &inode, err);
}

int ext4_unlink(uint32_t number, struct error *err)
{
	struct ext2_inode_large inode;
	if (load(number, &inode, err) < 0)
		return -1;
	bool is_folder = S_ISDIR(inode.i_mode);
	if (!is_folder && inode.i_links_count > 1) {
		inode.i_links_count--;
		return store(number, &inode, err);
	}
	if (check(ext2fs_free_ext_attr(fs, number, &inode), "remove", err) < 0)
		return -1;
	if (inode.i_flags & EXT4_EXTENTS_FL) {
		errcode_t code = ext2fs_punch(fs, number, EXT2_INODE(&inode), NULL, 0, ~0ULL);
		if (check(code, "remove", err) < 0)
			return -1;
	}
	ext2fs_inode_alloc_stats2(fs, number, -1, is_folder);
	uint8_t nothing[INODE_SIZE] = { 0 };
	return check(ext2fs_write_inode_full(fs, number, (struct ext2_inode *)nothing, INODE_SIZE),
		     "remove", err);
}

int ext4_read(uint32_t number, size_t most, struct buffer *out, struct error *err)
{
	struct ext2_inode_large inode;
	if (load(number, &inode, err) < 0)
		return -1;
	size_t length = lesser(EXT2_I_SIZE(&inode), most);
	if (ext2fs_is_fast_symlink(EXT2_INODE(&inode))) {
		buffer_add(out, bytes_of(inode.i_block, length));
		return 0;
	}
	ext2_file_t file;
	if (check(ext2fs_file_open(fs, number, 0, &file), "open", err) < 0)
		return -1;
	unsigned got = 0;
	errcode_t code = ext2fs_file_read(file, buffer_room(out, length), (unsigned)length, &got);
	buffer_grew(out, got);
	ext2fs_file_close(file);
	return check(code, "read", err);
}

struct visit {
	entry_visitor *visit;
	void *context;
};

static int visit_entry(struct ext2_dir_entry *entry, int offset, int size, char *block,
		       void *context)
{
	const struct visit *visit = context;
	char name[EXT2_NAME_LEN + 1];
	text_print(name, "%.*s", ext2fs_dirent_name_len(entry), entry->name);
	mode_t type = entry_types[ext2fs_dirent_file_type(entry) % EXT2_FT_MAX];
	if (!text_among(name, STRINGS(".", "..")))
		visit->visit(visit->context, name, entry->inode, type);
	return 0;
}

int ext4_list(uint32_t number, entry_visitor *visit, void *context, struct error *err)
{
	return check(ext2fs_dir_iterate(fs, number, 0, NULL, visit_entry,
					&(struct visit){ visit, context }),
		     "read a folder", err);
}

/* Where the file system has checksums, each block of a folder ends with one. */
static size_t tail_size(void)
{
	return ext2fs_has_feature_metadata_csum(fs->super) ? sizeof(struct ext2_dir_entry_tail) : 0;
}

/* A block's last entry reaches to its tail. */
static void end_block(struct listing *listing)
{
	struct buffer *out = &listing->blocks;
	size_t rest = -out->len % BLOCK;
	memset(buffer_room(out, rest), 0, rest);
	buffer_grew(out, rest);
	((struct ext2_dir_entry *)(out->at + listing->last))->rec_len +=
		(uint16_t)(rest - tail_size());
	if (tail_size())
		ext2fs_initialize_dirent_tail(fs, (void *)(out->at + out->len - tail_size()));
}

void listing_add(struct listing *listing, const char *name, uint32_t inode, mode_t type)
{
	struct buffer *out = &listing->blocks;
	size_t length = strlen(name);
	size_t size = EXT2_DIR_REC_LEN(length);
	size_t kind = EXT2_FT_MAX - 1;
	while (kind && entry_types[kind] != type)
		kind--;
	if (out->len % BLOCK + size > BLOCK - tail_size())
		end_block(listing);
	listing->last = out->len;
	listing->folders += S_ISDIR(type);
	buffer_add_uint(out, 4, inode);
	buffer_add_uint(out, 2, size);
	buffer_add_uint(out, 1, length);
	buffer_add_uint(out, 1, kind);
	buffer_add_text(out, name);
	buffer_add_uint(out, listing->last + size - out->len, 0);
}

void listing_clear(struct listing *listing)
{
	buffer_clear(&listing->blocks);
}

int ext4_fill_folder(uint32_t number, struct listing *listing, struct error *err)
{
	struct ext2_inode_large inode;
	if (load(number, &inode, err) < 0)
		return -1;
	/* For a folder, 1 stands for more links than can be counted. */
	inode.i_links_count = listing->folders > EXT2_LINK_MAX ? 1 : (uint16_t)listing->folders;
	inode.i_flags &= ~(uint32_t)EXT2_INDEX_FL;
	if (store(number, &inode, err) < 0)
		return -1;
	end_block(listing);
	for (size_t at = 0; at < listing->blocks.len; at += BLOCK)
		if (check(ext2fs_dir_block_csum_set(fs, number, (void *)(listing->blocks.at + at)),
			  "write a folder", err) < 0)
			return -1;
	return fill_with(number, buffer_bytes(&listing->blocks), err);
}
