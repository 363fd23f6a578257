#include "loopfs/btrfs.h"

#include <endian.h>
#include <linux/btrfs.h>
#include <linux/btrfs_tree.h>
#include <linux/fiemap.h>
#include <sys/ioctl.h>
#include <sys/mount.h>

#include "base/alloc.h"
#include "base/file.h"

/* <linux/fs.h> has this, but cannot be included beside <sys/mount.h>. */
#define IOCTL_FIEMAP _IOWR('f', 11, struct fiemap)
#define EXTENTS_AT_ONCE 256
#define DEVICE_ID 1

static int configure_mount(int context, int device, struct error *err)
{
	struct path source = { 0 };
	struct path link = path_of("/proc/self/fd/%d", device);
	if (readlink(link.text, source.text, sizeof(source.text) - 1) < 0)
		return error_sys(err, "name the loop device");
	if (fsconfig(context, FSCONFIG_SET_STRING, "source", source.text, 0) < 0)
		return error_sys(err, "mount %s", source.text);
	/* A discard would make a hole in the loop file where btrfs may write later. */
	if (fsconfig(context, FSCONFIG_SET_FLAG, "nodiscard", NULL, 0) < 0)
		return error_sys(err, "mount %s", source.text);
	/* Freed blocks count as free only after a commit. */
	if (fsconfig(context, FSCONFIG_SET_STRING, "commit", "5", 0) < 0)
		return error_sys(err, "mount %s", source.text);
	if (fsconfig(context, FSCONFIG_CMD_CREATE, NULL, NULL, 0) < 0)
		return error_sys(err, "mount %s", source.text);
	return 0;
}

int btrfs_mount(int device, int place, struct error *err)
{
	auto_fd int context = fsopen("btrfs", FSOPEN_CLOEXEC);
	if (context < 0)
		return error_sys(err, "find btrfs in the kernel");
	if (configure_mount(context, device, err) < 0)
		return -1;
	unsigned attributes = MOUNT_ATTR_NOATIME | MOUNT_ATTR_NOSUID | MOUNT_ATTR_NODEV;
	auto_fd int mounted = fsmount(context, FSMOUNT_CLOEXEC, attributes);
	if (mounted < 0)
		return error_sys(err, "mount the loop file");
	unsigned by_descriptors = MOVE_MOUNT_F_EMPTY_PATH | MOVE_MOUNT_T_EMPTY_PATH;
	if (move_mount(mounted, "", place, "", by_descriptors) < 0)
		return error_sys(err, "mount the loop file");
	int root = openat(mounted, ".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (root < 0)
		return error_sys(err, "open the loop file system");
	return root;
}

/* statfs leaves out what is pending, so the kernel's own counters are read. */
static int open_counters(int root, struct error *err)
{
	struct btrfs_ioctl_fs_info_args info = { 0 };
	if (ioctl(root, BTRFS_IOC_FS_INFO, &info) < 0)
		return error_sys(err, "identify the loop file system");
	scoped(buffer) path = { 0 };
	buffer_add_text(&path, "/sys/fs/btrfs/");
	for (size_t i = 0; i < sizeof(info.fsid); i++) {
		bool starts_group = i == 4 || i == 6 || i == 8 || i == 10;
		buffer_printf(&path, "%s%02x", starts_group ? "-" : "", info.fsid[i]);
	}
	buffer_add_text(&path, "/allocation");
	int folder = open(buffer_text(&path), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (folder < 0)
		return error_sys(err, "open %s", buffer_text(&path));
	return folder;
}

int btrfs_measure(int root, struct btrfs_space *space, struct error *err)
{
	struct btrfs_ioctl_dev_info_args device = { .devid = DEVICE_ID };
	if (ioctl(root, BTRFS_IOC_DEV_INFO, &device) < 0)
		return error_sys(err, "measure the loop file system");
	auto_fd int folder = open_counters(root, err);
	if (folder < 0)
		return -1;
	*space = (struct btrfs_space){ .size = device.total_bytes };
	const struct {
		const char *name;
		uint64_t *sum;
	} counters[] = {
		{ "system/total_bytes", &space->used },
		{ "mixed/bytes_used", &space->used },
		{ "mixed/bytes_pinned", &space->used },
		{ "mixed/bytes_readonly", &space->used },
		{ "mixed/bytes_reserved", &space->used },
		{ "mixed/bytes_may_use", &space->pending },
	};
	FOREACH(counter, counters) {
		scoped(buffer) text = { 0 };
		if (file_read(folder, counter->name, &text, err) < 0)
			return -1;
		*counter->sum += strtoull(buffer_text(&text), NULL, 10);
	}
	return 0;
}

int btrfs_commit(int root, struct error *err)
{
	uint64_t transaction;
	if (ioctl(root, BTRFS_IOC_START_SYNC, &transaction) < 0)
		return error_sys(err, "commit the loop file system");
	if (ioctl(root, BTRFS_IOC_WAIT_SYNC, &transaction) < 0)
		return error_sys(err, "commit the loop file system");
	return 0;
}

int btrfs_fill_device(int root, struct error *err)
{
	struct btrfs_ioctl_vol_args size = { .name = "max" };
	if (ioctl(root, BTRFS_IOC_RESIZE, &size) < 0)
		return error_sys(err, "enlarge the loop file system");
	return 0;
}

/* FIEMAP gives addresses of btrfs's own. A chunk maps a range of those onto the device. */
struct chunk {
	uint64_t address, length, device_start;
};

struct chunks {
	struct chunk *items;
	size_t count;
};

static void chunks_clear(struct chunks *chunks)
{
	free(chunks->items);
}

static int add_chunk(struct chunks *chunks, uint64_t address, const char *item, struct error *err)
{
	struct btrfs_chunk chunk;
	memcpy(&chunk, item, sizeof(chunk));
	if (le16toh(chunk.num_stripes) != 1 || le64toh(chunk.stripe.devid) != DEVICE_ID)
		return error_set(err, ERR_PRECONDITION,
				 "the loop file system has been given another device or profile");
	chunks->items = xrealloc(chunks->items, (chunks->count + 1) * sizeof(*chunks->items));
	chunks->items[chunks->count++] =
		(struct chunk){ address, le64toh(chunk.length), le64toh(chunk.stripe.offset) };
	return 0;
}

static int read_chunks(int root, struct chunks *chunks, struct error *err)
{
	for (uint64_t next_address = 0;;) {
		struct btrfs_ioctl_search_args search;
		search.key = (struct btrfs_ioctl_search_key){
			.tree_id = BTRFS_CHUNK_TREE_OBJECTID,
			.min_objectid = BTRFS_FIRST_CHUNK_TREE_OBJECTID,
			.max_objectid = BTRFS_FIRST_CHUNK_TREE_OBJECTID,
			.min_type = BTRFS_CHUNK_ITEM_KEY,
			.max_type = BTRFS_CHUNK_ITEM_KEY,
			.min_offset = next_address,
			.max_offset = UINT64_MAX,
			.max_transid = UINT64_MAX,
			.nr_items = UINT32_MAX,
		};
		if (ioctl(root, BTRFS_IOC_TREE_SEARCH, &search) < 0)
			return error_sys(err, "read the loop file system's chunks");
		if (!search.key.nr_items)
			return 0;
		const char *at = search.buf;
		for (uint32_t i = 0; i < search.key.nr_items; i++) {
			struct btrfs_ioctl_search_header header;
			memcpy(&header, at, sizeof(header));
			if (add_chunk(chunks, header.offset, at + sizeof(header), err) < 0)
				return -1;
			at += sizeof(header) + header.len;
			next_address = header.offset + 1;
		}
	}
}

static int compare_with_chunk(const void *key, const void *item)
{
	const uint64_t *address = key;
	const struct chunk *chunk = item;
	if (*address < chunk->address)
		return -1;
	return *address - chunk->address >= chunk->length;
}

/* FIEMAP joins neighbouring extents, so one of its results may lie in several chunks. */
static int add_extent(const struct chunks *chunks, const struct fiemap_extent *extent,
		      struct device_ranges *ranges, struct error *err)
{
	if ((extent->fe_flags & ~(uint32_t)FIEMAP_EXTENT_LAST) != FIEMAP_EXTENT_UNWRITTEN)
		return error_set(err, ERR_PRECONDITION, "it has been written to, or copied");
	uint64_t end = extent->fe_physical + extent->fe_length;
	for (uint64_t address = extent->fe_physical; address < end;) {
		const struct chunk *chunk = bsearch(&address, chunks->items, chunks->count,
						    sizeof(*chunk), compare_with_chunk);
		if (!chunk)
			return error_set(err, ERR_INTERNAL, "a block of it lies in no chunk");
		uint64_t skipped = address - chunk->address;
		uint64_t length = lesser(end - address, chunk->length - skipped);
		ranges->items =
			xrealloc(ranges->items, (ranges->count + 1) * sizeof(*ranges->items));
		ranges->items[ranges->count++] =
			(struct device_range){ chunk->device_start + skipped, length };
		address += length;
	}
	return 0;
}

static int compare_ranges(const void *left, const void *right)
{
	const struct device_range *a = left, *b = right;
	return (a->start > b->start) - (a->start < b->start);
}

int btrfs_locate_unwritten(int file, uint64_t offset, struct device_ranges *ranges,
			   struct error *err)
{
	scoped(chunks) chunks = { 0 };
	if (read_chunks(file, &chunks, err) < 0)
		return -1;
	if (!chunks.count)
		return error_set(err, ERR_INTERNAL, "the loop file system has no chunks");
	auto_free struct fiemap *map =
		xzalloc(sizeof(*map) + EXTENTS_AT_ONCE * sizeof(*map->fm_extents));
	do {
		map->fm_start = offset;
		map->fm_length = FIEMAP_MAX_OFFSET - offset;
		map->fm_extent_count = EXTENTS_AT_ONCE;
		if (ioctl(file, IOCTL_FIEMAP, map) < 0)
			return error_sys(err, "list its extents");
		for (uint32_t i = 0; i < map->fm_mapped_extents; i++) {
			struct fiemap_extent extent = map->fm_extents[i];
			uint64_t before = offset - lesser(offset, extent.fe_logical);
			offset = extent.fe_logical + extent.fe_length;
			extent.fe_physical += before;
			extent.fe_length -= before;
			if (add_extent(&chunks, &extent, ranges, err) < 0)
				return -1;
		}
	} while (map->fm_mapped_extents);
	if (ranges->count)
		qsort(ranges->items, ranges->count, sizeof(*ranges->items), compare_ranges);
	return 0;
}

void device_ranges_clear(struct device_ranges *ranges)
{
	free(ranges->items);
	*ranges = (struct device_ranges){ 0 };
}
