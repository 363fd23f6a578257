#include "build/sources/bundle.h"

#include <fcntl.h>
#include <unistd.h>

#include "archive/decompress.h"
#include "archive/tar_header.h"
#include "base/alloc.h"
#include "base/fd.h"
#include "node/node.h"

#define BLOCK MIB(1)
#define LINKS_FOLLOWED_MAX 40
#define INDEX_BYTES_MAX MIB(128)

struct bundle *bundle_in_file(struct node *node, int fd)
{
	struct bundle *bundle = xzalloc(sizeof(*bundle));
	*bundle = (struct bundle){ node, fd };
	return bundle;
}

struct bundle *bundle_new(struct node *node, struct error *err)
{
	int fd = open(".", O_TMPFILE | O_RDWR | O_CLOEXEC, 0600);
	if (fd < 0) {
		error_sys(err, "make a temporary file");
		return NULL;
	}
	return bundle_in_file(node, fd);
}

static void item_clear(struct bundle_item *item)
{
	free(item->name);
	free(item->link);
	buffer_clear(&item->attributes);
}

struct bundle *bundle_share(struct bundle *bundle)
{
	bundle->extra_references++;
	return bundle;
}

void bundle_free(struct bundle *bundle)
{
	if (!bundle)
		return;
	if (bundle->extra_references) {
		bundle->extra_references--;
		return;
	}
	for (size_t i = 0; i < bundle->count; i++)
		item_clear(&bundle->items[i]);
	free(bundle->items);
	buffer_clear(&bundle->unwritten);
	fd_close(&bundle->fd);
	free(bundle);
}

static int flush(void *arg, struct error *err)
{
	struct bundle *bundle = arg;
	int result = 0;
	if (fd_write_all(bundle->fd, buffer_bytes(&bundle->unwritten)) < 0)
		result = error_sys(err, "write a temporary file");
	buffer_drop(&bundle->unwritten, SIZE_MAX);
	return result;
}

static int put_piece(void *context, struct bytes piece, struct error *err)
{
	struct bundle *bundle = context;
	bundle->size += piece.len;
	if (bundle->size > MIB(1024 * BUNDLE_GIB_MAX))
		return error_set(err, ERR_TOO_LARGE, "the files are over %d GiB", BUNDLE_GIB_MAX);
	buffer_add(&bundle->unwritten, piece);
	if (bundle->unwritten.len < BLOCK)
		return 0;
	if (node_check_disk(bundle->node, err) < 0)
		return -1;
	return fiber_offload(flush, bundle, err);
}

struct byte_sink bundle_sink(struct bundle *bundle)
{
	return (struct byte_sink){ put_piece, bundle };
}

static int hash_piece(void *digester, struct bytes piece, struct error *err)
{
	digester_add(digester, piece);
	return 0;
}

/* The array doubles whenever the count is one less than a power of two. */
static void append_item(struct bundle *bundle, const struct bundle_item *item)
{
	if ((bundle->count & (bundle->count + 1)) == 0)
		bundle->items = xrealloc(bundle->items, (2 * bundle->count + 1) * sizeof(*item));
	bundle->items[bundle->count++] = *item;
}

static int add_entry(struct bundle *bundle, struct tar_entry *entry, struct tar_reader *reader,
		     struct error *err)
{
	if (!tar_name_tidy(entry->name) ||
	    (entry->type == TAR_HARD_LINK && !tar_name_tidy(entry->link)))
		return error_set(err, ERR_INVALID, "the archive has a name with '..' in it");

	uint64_t offset = (uint64_t)lseek(bundle->fd, 0, SEEK_CUR) - reader->pending.len;
	struct byte_source contents = tar_contents(reader);
	owned(digester) sum = digester_new();
	if (flow_copy(&contents, &(struct byte_sink){ hash_piece, sum }, err) < 0)
		return -1;

	const struct bundle_item item = {
		.name = xstrdup(entry->name),
		.link = xstrdup(entry->link),
		.type = entry->type,
		.mode = entry->mode,
		.uid = entry->uid,
		.gid = entry->gid,
		.size = entry->size,
		.major = entry->major,
		.minor = entry->minor,
		.offset = offset,
		.modified = entry->modified,
		.attributes = entry->attributes,
		.digest = digester_result(sum),
		.position = bundle->count,
	};
	entry->attributes = (struct buffer){ 0 };
	append_item(bundle, &item);
	return 0;
}

static int by_name_and_position(const void *a, const void *b)
{
	const struct bundle_item *one = a, *other = b;
	int order = strcmp(one->name, other->name);
	if (order)
		return order;
	return one->position < other->position ? -1 : 1;
}

/* Of two items with one name, the later in the archive is kept. */
static void sort_and_deduplicate(struct bundle *bundle)
{
	struct bundle_item *items = bundle->items;
	if (!bundle->count)
		return;
	qsort(items, bundle->count, sizeof(*items), by_name_and_position);
	size_t kept = 0;
	for (size_t i = 0; i < bundle->count; i++) {
		if (i + 1 < bundle->count && text_equal(items[i].name, items[i + 1].name))
			item_clear(&items[i]);
		else
			items[kept++] = items[i];
	}
	bundle->count = kept;
}

/* Makes a hard link a copy of its target, so that either can be sent without the other. */
static int resolve_hard_link(struct bundle *bundle, struct bundle_item *item, struct error *err)
{
	struct bundle_item *target = (struct bundle_item *)bundle_find(bundle, item->link);
	if (!target || target->type == TAR_HARD_LINK || target->type == TAR_FOLDER)
		return error_set(err, ERR_INVALID, "%.200s is a link to no file", item->name);
	target->has_hard_links = true;
	item->has_hard_links = true;
	free(item->link);
	item->link = xstrdup(target->link);
	item->type = target->type;
	item->size = target->size;
	item->offset = target->offset;
	item->digest = target->digest;
	return 0;
}

static int read_entries(struct bundle *bundle, struct error *err)
{
	auto_free struct fd_source *file = xzalloc(sizeof(*file));
	file->fd = bundle->fd;
	lseek(bundle->fd, 0, SEEK_SET);
	struct tar_reader reader = { source_of_fd(file) };
	scoped(tar_entry) entry = { 0 };
	for (;;) {
		int found = tar_next(&reader, &entry, err);
		if (found < 0)
			return -1;
		if (!found)
			return 0;
		bundle->index_bytes +=
			strlen(entry.name) + strlen(entry.link) + entry.attributes.len;
		if (bundle->count == BUNDLE_ITEMS_MAX || bundle->index_bytes > INDEX_BYTES_MAX)
			return error_set(err, ERR_TOO_LARGE,
					 "there are over %d files, or 128 MiB of names",
					 BUNDLE_ITEMS_MAX);
		if (add_entry(bundle, &entry, &reader, err) < 0)
			return -1;
	}
}

static int index_archive(void *arg, struct error *err)
{
	struct bundle *bundle = arg;
	if (flush(bundle, err) < 0 || read_entries(bundle, err) < 0)
		return -1;
	sort_and_deduplicate(bundle);
	for (size_t i = 0; i < bundle->count; i++) {
		struct bundle_item *item = &bundle->items[i];
		if (item->type == TAR_HARD_LINK && resolve_hard_link(bundle, item, err) < 0)
			return -1;
	}
	return 0;
}

int bundle_index_archive(struct bundle *bundle, struct error *err)
{
	return fiber_offload(index_archive, bundle, err);
}

static int index_file(void *arg, struct error *err)
{
	struct bundle *bundle = arg;
	if (flush(bundle, err) < 0)
		return -1;
	return digest_of_file(bundle->fd, &bundle->items->digest, err);
}

int bundle_index_file(struct bundle *bundle, const char *name, uint64_t mode, struct error *err)
{
	const struct bundle_item item = {
		.name = xstrdup(name),
		.link = xstrdup(""),
		.type = TAR_FILE,
		.mode = mode,
		.size = bundle->size,
		.modified = { wall_ms() / 1000 },
	};
	append_item(bundle, &item);
	return fiber_offload(index_file, bundle, err);
}

int bundle_fill_with_archive(struct bundle *bundle, struct byte_source maybe_compressed,
			     struct error *err)
{
	owned(decompressor) decompressor = decompressor_new(maybe_compressed);
	struct byte_source archive = decompressor_source(decompressor);
	struct byte_sink sink = bundle_sink(bundle);
	if (flow_copy(&archive, &sink, err) < 0)
		return -1;
	return bundle_index_archive(bundle, err);
}

struct bundle *bundle_of_archive(struct node *node, struct byte_source maybe_compressed,
				 struct error *err)
{
	owned(bundle) bundle = bundle_new(node, err);
	if (!bundle || bundle_fill_with_archive(bundle, maybe_compressed, err) < 0)
		return NULL;
	return take(bundle);
}

const struct bundle_item *bundle_end(const struct bundle *bundle)
{
	return bundle->count ? bundle->items + bundle->count : bundle->items;
}

const struct bundle_item *bundle_lower_bound(const struct bundle *bundle, const char *name)
{
	size_t low = 0, high = bundle->count;
	while (low < high) {
		size_t middle = low + (high - low) / 2;
		if (strcmp(bundle->items[middle].name, name) < 0)
			low = middle + 1;
		else
			high = middle;
	}
	if (low == bundle->count)
		return bundle_end(bundle);
	return &bundle->items[low];
}

const struct bundle_item *bundle_find(const struct bundle *bundle, const char *name)
{
	const struct bundle_item *item = bundle_lower_bound(bundle, name);
	if (item == bundle_end(bundle) || !text_equal(item->name, name))
		return NULL;
	return item;
}

bool bundle_has_items_below(const struct bundle *bundle, const char *folder)
{
	auto_free char *prefix = xformat("%s/", folder);
	const struct bundle_item *first = bundle_lower_bound(bundle, prefix);
	return first != bundle_end(bundle) && text_after(first->name, prefix);
}

void bundle_remove(struct bundle *bundle, const char *name)
{
	struct bundle_item *item = (struct bundle_item *)bundle_find(bundle, name);
	if (!item)
		return;
	item_clear(item);
	memmove(item, item + 1, (size_t)(bundle_end(bundle) - item - 1) * sizeof(*item));
	bundle->count--;
}

bool bundle_holds_plain_tar(const struct bundle *bundle, const struct bundle_item *item)
{
	char magic[5];
	off_t at = (off_t)(item->offset + offsetof(struct tar_header, magic));
	if (item->size < TAR_BLOCK || pread(bundle->fd, magic, sizeof(magic), at) != sizeof(magic))
		return false;
	return memcmp(magic, "ustar", sizeof(magic)) == 0;
}

static void drop_last_component(char *name)
{
	char *slash = strrchr(name, '/');
	if (slash)
		*slash = 0;
	else
		name[0] = 0;
}

/* Appends the components of `path` to `name`, which is resolved already. */
static bool walk(const struct bundle *bundle, const char *path, char *name, unsigned *links)
{
	if (path[0] == '/')
		name[0] = 0;
	auto_free char *copy = xstrdup(path);
	char *rest = copy;
	while (rest) {
		const char *component = strsep(&rest, "/");
		if (text_equal(component, ".."))
			drop_last_component(name);
		if (text_among(component, STRINGS("", ".", "..")))
			continue;

		size_t length = strlen(name);
		if (!text_format(name + length, TAR_NAME_MAX - length, "%s%s", length ? "/" : "",
				 component))
			return false;
		const struct bundle_item *item = bundle ? bundle_find(bundle, name) : NULL;
		if (!item || item->type != TAR_SYMLINK)
			continue;

		name[length] = 0;
		(*links)++;
		if (*links > LINKS_FOLLOWED_MAX || !walk(bundle, item->link, name, links))
			return false;
	}
	return true;
}

bool bundle_resolve(const struct bundle *bundle, const char *path, char name[static TAR_NAME_MAX])
{
	name[0] = 0;
	return walk(bundle, path, name, &(unsigned){ 0 });
}

struct item_reader item_reader_of(const struct bundle *bundle, const struct bundle_item *item)
{
	return (struct item_reader){ bundle, item->offset, item->size };
}

static int read_block(void *arg, struct error *err)
{
	struct item_reader *reader = arg;
	size_t size = lesser(reader->left, BLOCK);
	if (pread(reader->bundle->fd, buffer_room(&reader->block, size), size,
		  (off_t)reader->offset) != (ssize_t)size)
		return error_sys(err, "read a temporary file");
	buffer_grew(&reader->block, size);
	reader->offset += size;
	reader->left -= size;
	return 0;
}

static int next_piece(void *context, struct bytes *piece, struct error *err)
{
	struct item_reader *reader = context;
	buffer_drop(&reader->block, SIZE_MAX);
	*piece = buffer_bytes(&reader->block);
	if (fiber_interrupted())
		return error_set(err, ERR_UNAVAILABLE, "interrupted");
	if (reader->left && fiber_offload(read_block, reader, err) < 0)
		return -1;
	*piece = buffer_bytes(&reader->block);
	return 0;
}

struct byte_source item_source(struct item_reader *reader)
{
	return (struct byte_source){ next_piece, reader };
}

void item_reader_clear(struct item_reader *reader)
{
	buffer_clear(&reader->block);
}
