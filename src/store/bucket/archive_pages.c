#include "store/bucket/archive_pages.h"

#include <errno.h>

#include "base/alloc.h"
#include "base/fd.h"

#define READ_AT_ONCE KIB(256)
#define RUN_PAGES_MAX UINT32_MAX

static const uint8_t zeros[ARCHIVE_PAGE];

struct cutter {
	struct buffer *piece;
	size_t count_at; /* where the last run has its count */
	uint64_t count, next_page;
	bool has_data;
};

static void add_page(struct cutter *cutter, uint64_t number, const uint8_t *page)
{
	struct buffer *piece = cutter->piece;
	bool has_data = memcmp(page, zeros, ARCHIVE_PAGE) != 0;
	bool extends_run = piece->len && number == cutter->next_page &&
			   has_data == cutter->has_data && cutter->count < RUN_PAGES_MAX;
	if (!extends_run) {
		buffer_add_uint(piece, 8, number);
		*cutter = (struct cutter){ piece, piece->len, .has_data = has_data };
		buffer_add_uint(piece, 4, 0);
		buffer_add_uint(piece, 1, has_data);
	}
	cutter->next_page = number + 1;
	cutter->count++;
	for (size_t i = 0; i < 4; i++)
		piece->at[cutter->count_at + i] = (uint8_t)(cutter->count >> (8 * i));
	if (has_data)
		buffer_add(piece, bytes_of(page, ARCHIVE_PAGE));
}

/* Lowers `*first` to the page where `fd` next has data. */
static int find_data(int fd, uint64_t from, uint64_t *first)
{
	if (fd < 0)
		return 0;
	off_t found = lseek(fd, (off_t)from, SEEK_DATA);
	if (found < 0)
		return errno == ENXIO ? 0 : -1;
	*first = lesser(*first, (uint64_t)found - (uint64_t)found % ARCHIVE_PAGE);
	return 0;
}

/* Finds the first of the ranges that ends after `at`, or NULL. */
static const struct archive_range *find_range(const struct archive_ranges *ranges, uint64_t at)
{
	size_t low = 0, high = ranges->count;
	while (low < high) {
		size_t middle = low + (high - low) / 2;
		if (ranges->items[middle].end <= at)
			low = middle + 1;
		else
			high = middle;
	}
	return low < ranges->count ? &ranges->items[low] : NULL;
}

/* Moves `*at` to where the file may next differ from its base. `size` gets how much to read there,
 * which is 0 at the end. */
static int find_block(const struct archive_file *file, uint64_t *at, size_t *size)
{
	for (*size = 0; *at < file->size;) {
		const struct archive_range *same = find_range(&file->unchanged, *at);
		if (same && same->start <= *at) {
			*at = same->end;
			continue;
		}
		uint64_t end = same ? lesser(same->start, file->size) : file->size;
		uint64_t first = end;
		if (find_data(file->fd, *at, &first) < 0 ||
		    find_data(file->base_fd, *at, &first) < 0)
			return -1;
		*at = first;
		*size = lesser(READ_AT_ONCE, end - first);
		if (*size)
			break;
	}
	return 0;
}

/* The last page is zero past `size` bytes and past the file's end. All is zero if `fd` is -1. */
static int read_block(int fd, uint64_t at, size_t size, uint8_t block[static READ_AT_ONCE])
{
	size_t done = 0;
	while (fd >= 0 && done < size) {
		ssize_t n = pread(fd, block + done, size - done, (off_t)(at + done));
		if (n < 0)
			return -1;
		if (n == 0)
			break;
		done += (size_t)n;
	}
	size_t whole_pages = (size + ARCHIVE_PAGE - 1) / ARCHIVE_PAGE * ARCHIVE_PAGE;
	memset(block + done, 0, whole_pages - done);
	return 0;
}

int pages_cut(const struct archive_file *file, uint64_t *at, struct buffer *piece,
	      struct error *err)
{
	auto_free uint8_t *own = xrealloc(NULL, READ_AT_ONCE), *base = xrealloc(NULL, READ_AT_ONCE);
	struct cutter cutter = { piece };
	buffer_room(piece, lesser(PIECE_MAX, file->size));
	while (*at < file->size && piece->len < PIECE_FULL) {
		size_t size;
		if (find_block(file, at, &size) < 0)
			return error_sys(err, "read %s", file->name);
		uint64_t first = *at;
		if (read_block(file->fd, first, size, own) < 0 ||
		    read_block(file->base_fd, first, size, base) < 0)
			return error_sys(err, "read %s", file->name);
		size_t done = 0;
		for (; done < size && piece->len < PIECE_FULL; done += ARCHIVE_PAGE)
			if (memcmp(own + done, base + done, ARCHIVE_PAGE) != 0)
				add_page(&cutter, (first + done) / ARCHIVE_PAGE, own + done);
		*at = first + done;
	}
	return 0;
}

static int write_zeros(int fd, uint64_t at, uint64_t size)
{
	if (fallocate(fd, FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE, (off_t)at, (off_t)size) == 0)
		return 0;
	if (errno != EOPNOTSUPP)
		return -1;
	for (uint64_t done = 0; done < size; done += ARCHIVE_PAGE)
		if (fd_write_at(fd, bytes_of(zeros, lesser(ARCHIVE_PAGE, size - done)), at + done) <
		    0)
			return -1;
	return 0;
}

struct run {
	uint64_t first, count, has_data;
	struct bytes data;
};

/* False unless the run is whole, and lies within a file of that many pages. */
static bool split_run(struct bytes *piece, uint64_t pages, struct run *run)
{
	if (!bytes_split_uint(piece, 8, &run->first) || run->first >= pages)
		return false;
	if (!bytes_split_uint(piece, 4, &run->count) || !run->count ||
	    run->count > pages - run->first)
		return false;
	if (!bytes_split_uint(piece, 1, &run->has_data) || run->has_data > 1)
		return false;
	return bytes_split(piece, run->has_data ? run->count * ARCHIVE_PAGE : 0, &run->data);
}

static int write_run(const struct archive_file *file, const struct run *run)
{
	uint64_t at = run->first * ARCHIVE_PAGE;
	uint64_t size = lesser(run->count * ARCHIVE_PAGE, file->size - at);
	if (!run->has_data)
		return write_zeros(file->fd, at, size);
	return fd_write_at(file->fd, bytes_of(run->data.at, size), at);
}

enum piece_result pages_write(const struct archive_file *file, struct bytes piece,
			      struct error *err)
{
	uint64_t pages = (file->size + ARCHIVE_PAGE - 1) / ARCHIVE_PAGE;
	while (piece.len) {
		struct run run;
		if (!split_run(&piece, pages, &run))
			return PIECE_MALFORMED;
		if (write_run(file, &run) < 0)
			return error_sys(err, "write %s", file->name);
	}
	return PIECE_WRITTEN;
}
