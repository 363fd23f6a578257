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

/* Allocates the pages that a run will be copied to. A failure only makes that copy slower, or shows
 * there too. */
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
	if (errno == EFAULT)
		errno = ENOSPC;
	return -1;
}

/* Visits each run of private pages among `pages` pages. Returns -1 with errno set. */
static int visit_batch(const struct job *job, uint64_t address, uint64_t offset, size_t pages)
{
	uint64_t entries[BATCH_PAGES];
	size_t size = pages * sizeof(*entries);
	off_t first_entry = (off_t)(address / PAGE * sizeof(*entries));
	errno = EIO; /* for a short read */
	if (pread(job->memory->pagemap, entries, size, first_entry) != (ssize_t)size)
		return -1;
	for (size_t first = 0; first < pages;) {
		size_t end = first;
		while (end < pages && is_private(entries[end]))
			end++;
		uint64_t skipped = first * PAGE;
		size_t length = (end - first) * PAGE;
		if (length &&
		    job->visit(job->memory, address + skipped, offset + skipped, length) < 0)
			return -1;
		first = end + 1;
	}
	return 0;
}

struct mapping {
	uint64_t address, length, offset;
};

static int visit_mapping(const struct job *job, const struct mapping *mapping)
{
	for (uint64_t done = 0; done < mapping->length; done += BATCH_PAGES * PAGE) {
		size_t pages = lesser(BATCH_PAGES, (mapping->length - done) / PAGE);
		if (visit_batch(job, mapping->address + done, mapping->offset + done, pages) < 0)
			return -1;
	}
	return 0;
}

/* Parses a line of maps, "start-end permissions offset device inode path", if it is the guest's
 * memory. */
static bool parse_guest_mapping(const char *line, struct mapping *mapping)
{
	const char *path = strchr(line, '/');
	if (!text_equal(path, "/" VM_MEMORY) && !text_equal(path, "/" VM_MEMORY " (deleted)"))
		return false;
	char *at;
	mapping->address = strtoull(line, &at, 16);
	mapping->length = strtoull(at + 1, &at, 16) - mapping->address;
	mapping->offset = strtoull(at + strlen(" rw-p "), NULL, 16);
	return true;
}

/* The mappings must cover the guest's memory exactly once, and in order. */
static int visit_private_pages(void *arg, struct error *err)
{
	const struct job *job = arg;
	if (lseek(job->memory->maps, 0, SEEK_SET) < 0)
		return error_sys(err, "read the VMM's memory map");
	scoped(buffer) maps = { 0 };
	if (fd_read_all(job->memory->maps, &maps, MIB(16)) < 0)
		return error_sys(err, "read the VMM's memory map");

	uint64_t size = job->memory->mapped_size;
	uint64_t seen = 0;
	for (char *rest = (char *)maps.at; rest;) {
		struct mapping mapping;
		if (!parse_guest_mapping(strsep(&rest, "\n"), &mapping))
			continue;
		if (mapping.offset != seen || mapping.length > size - seen)
			break;
		if (visit_mapping(job, &mapping) < 0)
			return error_sys(err, "save the guest's memory");
		seen += mapping.length;
	}
	if (seen != size)
		return error_set(err, ERR_INTERNAL,
				 "the VMM does not map the guest's memory as expected");
	return 0;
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
