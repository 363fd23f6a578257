#include "launcher/extents.h"

#include <linux/btrfs.h>
#include <linux/btrfs_tree.h>
#include <linux/fs.h>
#include <linux/magic.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/vfs.h>

#include "base/alloc.h"

/* About 12,000 extents. The launcher serves nobody else meanwhile. */
#define BATCH_BYTES MIB(1)
#define INODE_WITHOUT_CHECKSUMS 1 /* BTRFS_INODE_NODATASUM, which older headers lack */

/* Finds the file's items of one type, from the offset `from` on. The caller frees the result. */
static struct btrfs_ioctl_search_args_v2 *search(int file, uint32_t type, uint64_t from,
						 size_t room, struct error *err)
{
	struct stat status;
	if (fstat(file, &status) < 0) {
		error_sys(err, "examine the file");
		return NULL;
	}
	auto_free struct btrfs_ioctl_search_args_v2 *found = xrealloc(NULL, sizeof(*found) + room);
	found->buf_size = room;
	found->key = (struct btrfs_ioctl_search_key){
		.min_objectid = status.st_ino,
		.max_objectid = status.st_ino,
		.min_type = type,
		.max_type = type,
		.min_offset = from,
		.max_offset = UINT64_MAX,
		.max_transid = UINT64_MAX,
		.nr_items = UINT32_MAX,
	};
	if (ioctl(file, BTRFS_IOC_TREE_SEARCH_V2, found) < 0) {
		error_sys(err, "search the file's tree");
		return NULL;
	}
	return take(found);
}

/* Copies the next item out of a search's result, if it has the expected size. */
static bool split_item(struct bytes *items, uint64_t *offset, void *item, size_t size)
{
	struct btrfs_ioctl_search_header header;
	struct bytes part;
	if (!bytes_split(items, sizeof(header), &part))
		return false;
	memcpy(&header, part.at, sizeof(header));
	if (header.len != size || !bytes_split(items, size, &part))
		return false;
	memcpy(item, part.at, size);
	*offset = header.offset;
	return true;
}

static int check_file(int file, struct error *err)
{
	struct statfs system;
	if (fstatfs(file, &system) < 0 || system.f_type != BTRFS_SUPER_MAGIC)
		return error_set(err, ERR_PRECONDITION, "the file is not on btrfs");
	int flags = 0;
	if (ioctl(file, FS_IOC_GETFLAGS, &flags) < 0 || flags & FS_NOCOW_FL)
		return error_set(err, ERR_PRECONDITION, "the file is overwritten in place");

	auto_free struct btrfs_ioctl_search_args_v2 *found =
		search(file, BTRFS_INODE_ITEM_KEY, 0, KIB(1), err);
	if (!found)
		return -1;
	struct bytes items = bytes_of(found->buf, found->key.nr_items ? found->buf_size : 0);
	struct btrfs_inode_item inode;
	uint64_t offset;
	if (!split_item(&items, &offset, &inode, sizeof(inode)))
		return error_set(err, ERR_PRECONDITION, "the file has no inode");
	if (inode.flags & INODE_WITHOUT_CHECKSUMS)
		return error_set(err, ERR_PRECONDITION, "the file has no checksums");
	return 0;
}

static int add_extent(struct bytes *items, uint64_t *cursor, struct buffer *extents,
		      struct error *err)
{
	struct btrfs_file_extent_item item;
	uint64_t offset;
	if (!split_item(items, &offset, &item, sizeof(item)) ||
	    item.type == BTRFS_FILE_EXTENT_INLINE)
		return error_set(err, ERR_PRECONDITION, "the file has data outside of extents");
	*cursor = offset + 1;
	/* A hole and preallocated room both read as zeros. */
	if (item.type != BTRFS_FILE_EXTENT_REG || !item.disk_bytenr)
		return 0;
	struct extent extent = {
		.offset = offset,
		.length = item.num_bytes,
		.whole_length = item.ram_bytes,
		.generation = item.generation,
		.address = item.disk_bytenr,
		.skipped = item.offset,
	};
	buffer_add(extents, bytes_of(&extent, sizeof(extent)));
	return 0;
}

int extents_list(int file, uint64_t *cursor, struct buffer *extents, struct error *err)
{
	if (check_file(file, err) < 0)
		return -1;
	auto_free struct btrfs_ioctl_search_args_v2 *found =
		search(file, BTRFS_EXTENT_DATA_KEY, *cursor, BATCH_BYTES, err);
	if (!found)
		return -1;
	struct bytes items = bytes_of(found->buf, found->buf_size);
	for (uint32_t i = 0; i < found->key.nr_items; i++)
		if (add_extent(&items, cursor, extents, err) < 0)
			return -1;
	/* The search stops early only at an item that does not fit, and none is this large. */
	if (items.len > BATCH_BYTES / 2)
		*cursor = EXTENTS_END;
	return 0;
}
