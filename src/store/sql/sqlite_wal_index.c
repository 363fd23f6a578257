/* The index has three parts, which other processes change under different locks:
 *
 *   the header            says how many frames of the log are committed; under the write lock
 *   the checkpoint words  the count of backfilled frames, and the read marks; each has its own lock
 *   the hash tables       find a page's frame; under the write lock, and all the rest of the file
 */
#include "store/sql/sqlite_wal_index.h"

#include <errno.h>
#include <stdatomic.h>
#include <string.h>

#include "base/alloc.h"
#include "base/fd.h"

#define HEADER_SIZE 96
#define WORD_SIZE sizeof(uint32_t)
#define TABLES_OFFSET (HEADER_SIZE + WAL_INDEX_CHECKPOINT_WORDS * WORD_SIZE)
#define BACKFILL_WORD 0

static uint32_t *own_checkpoint(const struct wal_index *index)
{
	return (uint32_t *)(index->regions[0].copy + HEADER_SIZE);
}

static const volatile uint32_t *shared_checkpoint(const struct wal_index *index)
{
	return (const volatile uint32_t *)(index->regions[0].shared + HEADER_SIZE);
}

static bool word_has_changed(const struct wal_index *index, size_t word)
{
	return own_checkpoint(index)[word] != index->checkpoint_seen[word];
}

static bool header_differs(const struct wal_index *index)
{
	return memcmp(index->regions[0].copy, index->regions[0].shared, HEADER_SIZE) != 0;
}

static size_t tables_offset(size_t region)
{
	return region == 0 ? TABLES_OFFSET : 0;
}

static int write_out(const struct wal_index *index, size_t region, size_t offset, size_t size)
{
	struct bytes data = bytes_of(index->regions[region].copy + offset, size);
	return fd_write_at(index->fd, data, region * index->region_size + offset);
}

static int publish_tables(const struct wal_index *index)
{
	for (size_t i = 0; i < index->region_count; i++) {
		const struct wal_index_region *region = &index->regions[i];
		size_t offset = tables_offset(i);
		size_t size = index->region_size - offset;
		if (memcmp(region->copy + offset, region->shared + offset, size) == 0)
			continue;
		if (write_out(index, i, offset, size) < 0)
			return -1;
	}
	return 0;
}

/* Starting the log over resets the header and the count of backfilled frames. Either change without
 * the other would mislead readers, so one write within one page carries both. */
static int publish_header(const struct wal_index *index)
{
	size_t size = HEADER_SIZE;
	if (word_has_changed(index, BACKFILL_WORD))
		size += WORD_SIZE;
	return write_out(index, 0, 0, size);
}

/* Each word goes by itself, because its neighbours may be another process's to change. */
static int publish_checkpoint(const struct wal_index *index)
{
	for (size_t word = 0; word < WAL_INDEX_CHECKPOINT_WORDS; word++) {
		if (!word_has_changed(index, word))
			continue;
		if (write_out(index, 0, HEADER_SIZE + word * WORD_SIZE, WORD_SIZE) < 0)
			return -1;
	}
	return 0;
}

/* Readers ignore the tables' entries for frames that the header does not count. So the tables go
 * first, and only with a new header. */
static int publish(const struct wal_index *index)
{
	if (index->holds_write_lock && header_differs(index)) {
		if (publish_tables(index) < 0)
			return -1;
		if (publish_header(index) < 0)
			return -1;
	}
	return publish_checkpoint(index);
}

void wal_index_publish(struct wal_index *index)
{
	if (!index->region_count)
		return;
	if (!index->errnum && publish(index) < 0)
		index->errnum = errno;
	/* Whatever has not reached the file is given up, and the next refresh overwrites it. */
	memcpy(index->checkpoint_seen, own_checkpoint(index), sizeof(index->checkpoint_seen));
}

/* The header comes first, so that the tables hold at least the frames that it counts. */
static void refresh_header_and_tables(struct wal_index *index)
{
	memcpy(index->regions[0].copy, index->regions[0].shared, HEADER_SIZE);
	atomic_thread_fence(memory_order_acquire);
	for (size_t i = 0; i < index->region_count; i++) {
		const struct wal_index_region *region = &index->regions[i];
		size_t offset = tables_offset(i);
		memcpy(region->copy + offset, region->shared + offset, index->region_size - offset);
	}
}

void wal_index_refresh(struct wal_index *index)
{
	if (!index->region_count)
		return;
	if (!index->holds_write_lock && header_differs(index))
		refresh_header_and_tables(index);
	atomic_thread_fence(memory_order_acquire);
	for (size_t word = 0; word < WAL_INDEX_CHECKPOINT_WORDS; word++) {
		if (word_has_changed(index, word))
			continue;
		index->checkpoint_seen[word] = shared_checkpoint(index)[word];
		own_checkpoint(index)[word] = index->checkpoint_seen[word];
	}
}

int wal_index_take_error(struct wal_index *index)
{
	int errnum = index->errnum;
	if (!index->holds_write_lock)
		index->errnum = 0;
	return errnum;
}

int wal_index_add_region(struct wal_index *index, const char *path, const void *shared, size_t size)
{
	bool is_first = index->region_count == 0;
	if (is_first) {
		index->fd = open(path, O_WRONLY | O_NOFOLLOW | O_CLOEXEC);
		if (index->fd < 0)
			return -1;
		index->region_size = size;
	}
	uint8_t *copy = xzalloc(size);
	index->regions =
		xrealloc(index->regions, (index->region_count + 1) * sizeof(*index->regions));
	index->regions[index->region_count++] = (struct wal_index_region){ shared, copy };
	if (is_first) {
		refresh_header_and_tables(index);
		wal_index_refresh(index);
	} else {
		memcpy(copy, shared, size);
	}
	return 0;
}

void wal_index_clear(struct wal_index *index)
{
	if (index->region_count)
		fd_close(&index->fd);
	for (size_t i = 0; i < index->region_count; i++)
		free(index->regions[i].copy);
	free(index->regions);
	*index = (struct wal_index){ 0 };
}
