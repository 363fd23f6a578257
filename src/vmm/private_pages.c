#include "vmm/private_pages.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "base/fd.h"

#define PAGE 4096UL
#define BATCH_PAGES 512

/* Documentation/admin-guide/mm/pagemap.rst */
#define PAGE_PRESENT (1ULL << 63)
#define PAGE_SWAPPED (1ULL << 62)
#define PAGE_OF_FILE (1ULL << 61)

struct job {
	const struct vm_memory *memory;
	int (*visit)(const struct vm_memory *, uint64_t address, uint64_t offset, size_t length);
};

static bool is_private(uint64_t entry)
{
	return entry & (PAGE_PRESENT | PAGE_SWAPPED) && !(entry & PAGE_OF_FILE);
}

/* What fails here only makes the copy slower, or fails there too. */
static int make_room(const struct vm_memory *memory, uint64_t address, uint64_t offset,
		     size_t length)
{
	madvise(memory->mapped + offset, length, MADV_POPULATE_WRITE);
	return 0;
}

/* Only the kernel touches the mapping, so a full disk is EFAULT and not SIGBUS. */
static int copy_run(const struct vm_memory *memory, uint64_t address, uint64_t offset,
		    size_t length)
{
	errno = EIO;
	if (pread(memory->mem, memory->mapped + offset, length, (off_t)address) == (ssize_t)length)
		return 0;
	errno = errno == EFAULT ? ENOSPC : errno;
	return -1;
}

static int visit_batch(const struct job *job, uint64_t address, uint64_t offset, size_t pages)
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
		if (end > first && job->visit(job->memory, address + first * PAGE,
					      offset + first * PAGE, (end - first) * PAGE) < 0)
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

static int visit_private_pages(void *arg, struct error *err)
{
	const struct job *job = arg;
	uint64_t size = job->memory->mapped_size;
	scoped(buffer) maps = { 0 };
	if (lseek(job->memory->maps, 0, SEEK_SET) < 0 ||
	    fd_read_all(job->memory->maps, &maps, MIB(16)) < 0)
		return error_sys(err, "read the VMM's memory map");
	uint64_t seen = 0, start, length, offset;
	char *rest = (char *)maps.at;
	for (const char *line; (line = strsep(&rest, "\n"));) {
		if (!maps_guest_memory(line, &start, &length, &offset))
			continue;
		if (offset != seen || length > size - seen)
			break;
		for (uint64_t done = 0; done < length; done += BATCH_PAGES * PAGE)
			if (visit_batch(job, start + done, offset + done,
					lesser(BATCH_PAGES, (length - done) / PAGE)) < 0)
				return error_sys(err, "save the guest's memory");
		seen += length;
	}
	if (seen == size)
		return 0;
	return error_set(err, ERR_INTERNAL, "the VMM does not map the guest's memory as expected");
}

int private_pages_prepare(struct vm *vm, struct vm_memory *memory, struct error *err)
{
	size_t size = MIB(vm->size.memory_mib);
	void *mapped = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, memory->next, 0);
	if (mapped == MAP_FAILED)
		return error_sys(err, "map " VM_NEXT_MEMORY);
	memory->mapped = mapped;
	memory->mapped_size = size;
	/* Reading ahead would fill the file's holes. */
	madvise(mapped, size, MADV_RANDOM);
	return fiber_offload(visit_private_pages, &(struct job){ memory, make_room }, err);
}

int private_pages_save(const struct vm_memory *memory, struct error *err)
{
	return fiber_offload(visit_private_pages, &(struct job){ memory, copy_run }, err);
}
