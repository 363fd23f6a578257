#include "node/storage/file_sums.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>
#include <xxhash.h>

#include "base/alloc.h"
#include "base/fd.h"

#define PAGE KIB(4)
#define FORMAT_1_BLOCK KIB(64)
#define READ_AT_ONCE KIB(256)

/* Extents are cut into pieces at multiples of this. A write in the middle of a piece has the rest
 * of that piece read again, and each piece takes an entry in the cache. */
#define PIECE KIB(128)
#define CACHE_BYTES_MAX MIB(256)
#define READ_AHEAD MIB(8)

typedef uint64_t block_adder(uint64_t sum, struct bytes block, uint64_t offset);

struct reader {
	int file;
	uint64_t block_size;
	block_adder *add;
	uint8_t *room; /* for READ_AT_ONCE */
};

static uint64_t add_page(uint64_t sum, struct bytes page, uint64_t offset)
{
	uint64_t placed[] = { XXH3_64bits(page.at, page.len), offset };
	return sum + XXH3_64bits(placed, sizeof(placed));
}

static uint64_t add_format_1_block(uint64_t sum, struct bytes block, uint64_t offset)
{
	return XXH3_64bits_withSeed(block.at, block.len, sum + offset);
}

static int add_range(const struct reader *reader, uint64_t offset, size_t length, uint64_t *sum)
{
	errno = EIO; /* for a short read */
	if (pread(reader->file, reader->room, length, (off_t)offset) != (ssize_t)length)
		return -1;
	struct bytes rest = bytes_of(reader->room, length);
	for (struct bytes block; rest.len; offset += block.len) {
		bytes_split(&rest, lesser(rest.len, reader->block_size), &block);
		if (!bytes_are_zero(block))
			*sum = reader->add(*sum, block, offset);
	}
	return 0;
}

static int sum_whole(int file, uint64_t block_size, block_adder *add, uint64_t *sum)
{
	struct stat status;
	if (fstat(file, &status) < 0)
		return -1;
	auto_free uint8_t *room = xrealloc(NULL, READ_AT_ONCE);
	struct reader reader = { file, block_size, add, room };
	*sum = (uint64_t)status.st_size;
	for (off_t at = 0; at < status.st_size; at += (off_t)READ_AT_ONCE) {
		at = lseek(file, at, SEEK_DATA);
		if (at < 0)
			return errno == ENXIO ? 0 : -1; /* the rest is a hole */
		at -= at % (off_t)block_size;
		size_t length = lesser(READ_AT_ONCE, (size_t)(status.st_size - at));
		if (add_range(&reader, (uint64_t)at, length, sum) < 0)
			return -1;
	}
	return 0;
}

int file_sum(int file, uint64_t *sum)
{
	return sum_whole(file, PAGE, add_page, sum);
}

int file_sum_of_format_1(int file, uint64_t *sum)
{
	return sum_whole(file, FORMAT_1_BLOCK, add_format_1_block, sum);
}

/* A cache is an array of these, by offset, followed by a hash of that array. */
struct piece {
	uint64_t offset, length;
	uint64_t identity; /* a hash of where and when it was written */
	uint64_t sum;
};

struct pieces {
	struct piece *items;
	size_t count;
};

static struct pieces pieces_in(const struct buffer *buffer)
{
	return (struct pieces){ (struct piece *)buffer->at, buffer->len / sizeof(struct piece) };
}

static void cut_extent(const struct extent *extent, uint64_t file_system, uint64_t file_size,
		       struct buffer *pieces)
{
	uint64_t end = lesser(extent->offset + extent->length, file_size);
	for (uint64_t at = extent->offset; at < end;) {
		uint64_t origin[] = { file_system, extent->generation, extent->address,
				      extent->skipped + (at - extent->offset) };
		struct piece piece = {
			.offset = at,
			.length = lesser(end - at, PIECE - at % PIECE),
			.identity = XXH3_64bits(origin, sizeof(origin)),
		};
		buffer_add(pieces, bytes_of(&piece, sizeof(piece)));
		at += piece.length;
	}
}

static struct pieces load_cache(int dir, const char *name, struct buffer *contents)
{
	uint64_t hash;
	auto_fd int fd = openat(dir, name, O_RDONLY | O_CLOEXEC);
	if (fd < 0 || fd_read_all(fd, contents, CACHE_BYTES_MAX) < 0)
		return (struct pieces){ 0 };
	if (contents->len % sizeof(struct piece) != sizeof(hash))
		return (struct pieces){ 0 };
	size_t size = contents->len - sizeof(hash);
	memcpy(&hash, contents->at + size, sizeof(hash));
	if (hash != XXH3_64bits(contents->at, size))
		return (struct pieces){ 0 };
	return pieces_in(contents);
}

/* The old file is not reused, as other folders link to it. */
static void store_cache(int dir, const char *name, struct buffer *pieces)
{
	buffer_add_uint(pieces, sizeof(uint64_t), XXH3_64bits(pieces->at, pieces->len));
	unlinkat(dir, name, 0);
	auto_fd int fd = openat(dir, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	if (fd >= 0)
		fd_write_all(fd, buffer_bytes(pieces));
}

/* Copies the sums that the cache knows, and adds a pointer to each other piece to `unknown`. */
static size_t look_up(struct pieces pieces, struct pieces cache, struct piece **unknown)
{
	size_t count = 0;
	size_t next = 0;
	for (size_t i = 0; i < pieces.count; i++) {
		struct piece *piece = &pieces.items[i];
		while (next < cache.count && cache.items[next].offset < piece->offset)
			next++;
		if (next < cache.count &&
		    memcmp(&cache.items[next], piece, offsetof(struct piece, sum)) == 0)
			piece->sum = cache.items[next].sum;
		else
			unknown[count++] = piece;
	}
	return count;
}

/* The pieces are scattered, so the kernel is told which ones come next rather than left to guess.
 */
static int read_pieces(int file, struct piece *const *pieces, size_t count)
{
	auto_free uint8_t *room = xrealloc(NULL, READ_AT_ONCE);
	struct reader reader = { file, PAGE, add_page, room };
	posix_fadvise(file, 0, 0, POSIX_FADV_RANDOM);
	size_t announced = 0;
	uint64_t bytes_ahead = 0;
	for (size_t i = 0; i < count; i++) {
		for (; announced < count && bytes_ahead < READ_AHEAD; announced++) {
			const struct piece *coming = pieces[announced];
			posix_fadvise(file, (off_t)coming->offset, (off_t)coming->length,
				      POSIX_FADV_WILLNEED);
			bytes_ahead += coming->length;
		}
		if (add_range(&reader, pieces[i]->offset, pieces[i]->length, &pieces[i]->sum) < 0)
			return -1;
		bytes_ahead -= pieces[i]->length;
	}
	return 0;
}

int file_sum_cached(int file, const struct extents *extents, int dir, const char *cache,
		    uint64_t *sum)
{
	struct stat status;
	if (fstat(file, &status) < 0)
		return -1;
	scoped(buffer) present = { 0 };
	const struct extent *list = (const struct extent *)extents->list.at;
	for (size_t i = 0; i < extents->list.len / sizeof(*list); i++)
		cut_extent(&list[i], extents->file_system, (uint64_t)status.st_size, &present);
	struct pieces pieces = pieces_in(&present);

	scoped(buffer) cached = { 0 };
	auto_free struct piece **unknown = xzalloc((pieces.count + 1) * sizeof(struct piece *));
	size_t unknown_count = look_up(pieces, load_cache(dir, cache, &cached), unknown);
	if (read_pieces(file, unknown, unknown_count) < 0)
		return -1;

	*sum = (uint64_t)status.st_size;
	for (size_t i = 0; i < pieces.count; i++)
		*sum += pieces.items[i].sum;
	if (unknown_count)
		store_cache(dir, cache, &present);
	return 0;
}
