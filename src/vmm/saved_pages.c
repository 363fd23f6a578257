#include "vmm/saved_pages.h"

#include <errno.h>
#include <xxhash.h>

#include "base/alloc.h"
#include "base/fd.h"
#include "base/id.h"

/* Two values that no hash of other data has. */
#define HASH_UNKNOWN 0
#define HASH_OF_ZEROS 1

struct saved_pages {
	bool holds_original; /* in the pages whose hash is unknown */
	uint64_t seed;       /* so that no two pages collide in every sandbox */
	uint64_t bytes_max;
	_Atomic uint64_t bytes_written;
	uint64_t hashes[];
};

struct saved_pages *saved_pages_new(uint64_t memory_bytes, bool holds_original)
{
	struct saved_pages *saved =
		xzalloc(sizeof(*saved) + memory_bytes / GUEST_PAGE * sizeof(*saved->hashes));
	saved->holds_original = holds_original;
	random_fill(&saved->seed, sizeof(saved->seed));
	return saved;
}

void saved_pages_free(struct saved_pages *saved)
{
	free(saved);
}

void saved_pages_set_limit(struct saved_pages *saved, uint64_t bytes)
{
	saved->bytes_max = bytes;
	saved->bytes_written = 0;
}

bool saved_pages_knows(const struct saved_pages *saved, uint64_t offset)
{
	return saved->hashes[offset / GUEST_PAGE] != HASH_UNKNOWN;
}

static uint64_t hash_of(const struct saved_pages *saved, const uint8_t *page)
{
	if (bytes_are_zero(bytes_of(page, GUEST_PAGE)))
		return HASH_OF_ZEROS;
	uint64_t hash = XXH3_64bits_withSeed(page, GUEST_PAGE, saved->seed);
	return greater(hash, HASH_OF_ZEROS + 1);
}

/* What cannot be read stays unknown, and so is written. */
void saved_pages_learn(struct saved_pages *saved, struct saved_files files, uint64_t offset,
		       uint8_t *room, size_t length)
{
	int file = saved->holds_original ? files.original : files.next;
	if (pread(file, room, length, (off_t)offset) != (ssize_t)length)
		return;
	for (size_t at = 0; at < length; at += GUEST_PAGE)
		saved->hashes[(offset + at) / GUEST_PAGE] = hash_of(saved, room + at);
}

enum change { UNCHANGED, NEW_DATA, NEW_ZEROS };

static enum change note_page(struct saved_pages *saved, uint64_t offset, const uint8_t *page)
{
	uint64_t *known = &saved->hashes[offset / GUEST_PAGE];
	uint64_t hash = hash_of(saved, page);
	if (hash == *known)
		return UNCHANGED;
	*known = hash;
	return hash == HASH_OF_ZEROS ? NEW_ZEROS : NEW_DATA;
}

/* Returns false if the write would exceed the limit. */
static bool count_write(struct saved_pages *saved, size_t length)
{
	uint64_t total = saved->bytes_written += length;
	return !saved->bytes_max || total <= saved->bytes_max;
}

/* Returns -1 with errno set. */
static int apply(int file, enum change change, uint64_t offset, struct bytes pages)
{
	if (change == UNCHANGED)
		return 0;
	if (change == NEW_DATA)
		return fd_write_at(file, pages, offset);
	int punch = FALLOC_FL_PUNCH_HOLE | FALLOC_FL_KEEP_SIZE;
	if (fallocate(file, punch, (off_t)offset, (off_t)pages.len) == 0)
		return 0;
	return errno == EOPNOTSUPP ? fd_write_at(file, pages, offset) : -1;
}

int saved_pages_update(struct saved_pages *saved, struct saved_files files, uint64_t offset,
		       struct bytes pages, struct error *err)
{
	enum change run = UNCHANGED;
	size_t start = 0;
	for (size_t at = 0; at <= pages.len; at += GUEST_PAGE) {
		enum change change = UNCHANGED;
		if (at < pages.len)
			change = note_page(saved, offset + at, pages.at + at);
		if (change == run)
			continue;
		struct bytes alike = bytes_of(pages.at + start, at - start);
		if (run == NEW_DATA && !count_write(saved, alike.len))
			return error_set(err, ERR_CAPACITY,
					 "the host has too little free disk for the memory that "
					 "has changed");
		if (apply(files.next, run, offset + start, alike) < 0)
			return error_sys(err, "save the guest's memory");
		run = change;
		start = at;
	}
	return 0;
}
