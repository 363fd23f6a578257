#include "vmm/private_pages.h"

#include <errno.h>
#include <stdatomic.h>

#include "base/alloc.h"
#include "base/fd.h"
#include "base/fiber.h"
#include "base/parallel.h"
#include "vmm/saved_pages.h"

/* A thread takes this much of the memory at a time, and reads as much as its cache holds. */
#define BATCH_PAGES 512
#define RUN_PAGES 64

/* Documentation/admin-guide/mm/pagemap.rst */
#define PAGE_PRESENT (1ULL << 63)
#define PAGE_SWAPPED (1ULL << 62)
#define PAGE_OF_FILE (1ULL << 61)

struct range {
	uint64_t address; /* in the VMM */
	uint64_t offset;  /* in the guest's memory */
	uint64_t length;
};

/* One look at all of the guest's memory. */
struct pass {
	const struct vm_memory *memory;
	struct saved_pages *saved;
	uint64_t size;
	bool only_new;         /* it leaves out the pages that an earlier pass has seen */
	struct buffer batches; /* of `struct range` */
	atomic_size_t batches_taken;
};

static void pass_clear(struct pass *pass)
{
	buffer_clear(&pass->batches);
}

static bool is_wanted(const struct pass *pass, uint64_t entry, uint64_t offset)
{
	if (!(entry & (PAGE_PRESENT | PAGE_SWAPPED)) || entry & PAGE_OF_FILE)
		return false;
	return !pass->only_new || !saved_pages_knows(pass->saved, offset);
}

static int save_run(const struct pass *pass, struct range run, uint8_t *room, struct error *err)
{
	const struct vm_memory *memory = pass->memory;
	struct saved_files files = { memory->original, memory->next };
	if (pass->only_new)
		saved_pages_learn(pass->saved, files, run.offset, room, run.length);
	errno = EIO; /* for a short read */
	if (pread(memory->mem, room, run.length, (off_t)run.address) != (ssize_t)run.length)
		return error_sys(err, "read the guest's memory");
	return saved_pages_update(pass->saved, files, run.offset, bytes_of(room, run.length), err);
}

static int save_batch(const struct pass *pass, struct range batch, uint8_t *room, struct error *err)
{
	uint64_t entries[BATCH_PAGES];
	size_t pages = batch.length / GUEST_PAGE;
	size_t size = pages * sizeof(*entries);
	off_t first_entry = (off_t)(batch.address / GUEST_PAGE * sizeof(*entries));
	errno = EIO; /* for a short read */
	if (pread(pass->memory->pagemap, entries, size, first_entry) != (ssize_t)size)
		return error_sys(err, "read the VMM's page map");

	for (size_t first = 0; first < pages;) {
		size_t limit = lesser(pages, first + RUN_PAGES);
		size_t end = first;
		while (end < limit &&
		       is_wanted(pass, entries[end], batch.offset + end * GUEST_PAGE))
			end++;
		struct range run = {
			.address = batch.address + first * GUEST_PAGE,
			.offset = batch.offset + first * GUEST_PAGE,
			.length = (end - first) * GUEST_PAGE,
		};
		if (run.length && save_run(pass, run, room, err) < 0)
			return -1;
		first = greater(end, first + 1);
	}
	return 0;
}

/* Runs on several threads, until no batch is left. */
static int save_batches(void *arg, struct error *err)
{
	struct pass *pass = arg;
	const struct range *batches = (const struct range *)pass->batches.at;
	size_t count = pass->batches.len / sizeof(*batches);
	auto_free uint8_t *room = xrealloc(NULL, RUN_PAGES * GUEST_PAGE);
	for (size_t i = pass->batches_taken++; i < count; i = pass->batches_taken++)
		if (save_batch(pass, batches[i], room, err) < 0)
			return -1;
	return 0;
}

static enum parallel_step lend_thread(void *pass, struct error *err)
{
	if (fiber_offload(save_batches, pass, err) < 0)
		return PARALLEL_FAILED;
	return PARALLEL_NONE_LEFT;
}

/* Parses a line of maps, "start-end permissions offset device inode path", if it is the guest's
 * memory. */
static bool parse_guest_mapping(const char *line, struct range *mapping)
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

static void add_batches(struct pass *pass, struct range mapping)
{
	for (uint64_t done = 0; done < mapping.length; done += BATCH_PAGES * GUEST_PAGE) {
		struct range batch = {
			.address = mapping.address + done,
			.offset = mapping.offset + done,
			.length = lesser(BATCH_PAGES * GUEST_PAGE, mapping.length - done),
		};
		buffer_add(&pass->batches, bytes_of(&batch, sizeof(batch)));
	}
}

/* The mappings must cover the guest's memory exactly once, and in order. */
static int find_batches(void *arg, struct error *err)
{
	struct pass *pass = arg;
	if (lseek(pass->memory->maps, 0, SEEK_SET) < 0)
		return error_sys(err, "read the VMM's memory map");
	scoped(buffer) maps = { 0 };
	if (fd_read_all(pass->memory->maps, &maps, MIB(16)) < 0)
		return error_sys(err, "read the VMM's memory map");

	uint64_t seen = 0;
	for (char *rest = (char *)maps.at; rest;) {
		struct range mapping;
		if (!parse_guest_mapping(strsep(&rest, "\n"), &mapping))
			continue;
		if (mapping.offset != seen || mapping.length > pass->size - seen)
			break;
		add_batches(pass, mapping);
		seen += mapping.length;
	}
	if (seen != pass->size)
		return error_set(err, ERR_INTERNAL,
				 "the VMM does not map the guest's memory as expected");
	return 0;
}

static int run_pass(struct vm *vm, const struct vm_memory *memory, bool only_new, struct error *err)
{
	scoped(pass) pass = { memory, vm->saved_pages, MIB(vm->size.memory_mib), only_new };
	if (fiber_offload(find_batches, &pass, err) < 0)
		return -1;
	return parallel_run(uv_available_parallelism(), lend_thread, &pass, err);
}

int private_pages_prepare(struct vm *vm, struct vm_memory *memory, struct error *err)
{
	if (memory->is_first)
		saved_pages_free(take(vm->saved_pages));
	if (!vm->saved_pages)
		vm->saved_pages = saved_pages_new(MIB(vm->size.memory_mib), memory->is_first);
	saved_pages_set_limit(vm->saved_pages, memory->bytes_max);
	return run_pass(vm, memory, true, err);
}

int private_pages_save(struct vm *vm, const struct vm_memory *memory, struct error *err)
{
	return run_pass(vm, memory, false, err);
}
