#include "vmm/private_pages.h"

#include <errno.h>

#include "base/alloc.h"
#include "base/fd.h"

#define PAGE 4096UL
#define BATCH_PAGES 512

/* Documentation/admin-guide/mm/pagemap.rst */
#define PAGE_PRESENT (1ULL << 63)
#define PAGE_SWAPPED (1ULL << 62)
#define PAGE_OF_FILE (1ULL << 61)

struct job {
	const struct vm_memory *memory;
	uint64_t size;
	uint8_t *batch;
};

static bool is_private(uint64_t entry)
{
	return entry & (PAGE_PRESENT | PAGE_SWAPPED) && !(entry & PAGE_OF_FILE);
}

static int copy_run(const struct job *job, uint64_t address, uint64_t offset, size_t length)
{
	errno = EIO;
	if (pread(job->memory->mem, job->batch, length, (off_t)address) != (ssize_t)length ||
	    lseek(job->memory->next, (off_t)offset, SEEK_SET) < 0)
		return -1;
	return fd_write_all(job->memory->next, bytes_of(job->batch, length));
}

static int copy_batch(const struct job *job, uint64_t address, uint64_t offset, size_t pages)
{
	uint64_t entries[BATCH_PAGES];
	size_t size = pages * sizeof(*entries);
	errno = EIO;
	if (pread(job->memory->pagemap, entries, size,
		  (off_t)(address / PAGE * sizeof(*entries))) != (ssize_t)size)
		return -1;
	for (size_t first = 0, end; first < pages; first = end + 1) {
		for (end = first; end < pages && is_private(entries[end]);)
			end++;
		if (end > first && copy_run(job, address + first * PAGE, offset + first * PAGE,
					    (end - first) * PAGE) < 0)
			return -1;
	}
	return 0;
}

/* A line of maps: "start-end permissions offset device inode path". */
static bool maps_guest_memory(const char *line, uint64_t *start, uint64_t *length, uint64_t *offset)
{
	const char *path = strchr(line, '/');
	if (!text_equal(path, "/" VM_MEMORY) && !text_equal(path, "/" VM_MEMORY " (deleted)"))
		return false;
	char *at;
	*start = strtoull(line, &at, 16);
	*length = strtoull(at + 1, &at, 16) - *start;
	*offset = strtoull(at + strlen(" rw-p "), NULL, 16);
	return true;
}

static int save(void *arg, struct error *err)
{
	const struct job *job = arg;
	scoped(buffer) maps = { 0 };
	if (fd_read_all(job->memory->maps, &maps, MIB(16)) < 0)
		return error_sys(err, "read the VMM's memory map");
	uint64_t seen = 0, start, length, offset;
	char *rest = (char *)maps.at;
	for (const char *line; (line = strsep(&rest, "\n"));) {
		if (!maps_guest_memory(line, &start, &length, &offset))
			continue;
		if (offset != seen || length > job->size - seen)
			break;
		for (uint64_t done = 0; done < length; done += BATCH_PAGES * PAGE)
			if (copy_batch(job, start + done, offset + done,
				       lesser(BATCH_PAGES, (length - done) / PAGE)) < 0)
				return error_sys(err, "save the guest's memory");
		seen += length;
	}
	if (seen == job->size)
		return 0;
	return error_set(err, ERR_INTERNAL, "the VMM does not map the guest's memory as expected");
}

int private_pages_save(const struct vm_memory *memory, uint64_t size, struct error *err)
{
	auto_free uint8_t *batch = xzalloc(BATCH_PAGES * PAGE);
	return fiber_offload(save, &(struct job){ memory, size, batch }, err);
}
