#include "node/storage/derived_image.h"

#include <errno.h>
#include <sys/stat.h>

#include "node/storage/artifacts.h"

#define RANGES_MAX (2 * IMAGE_FILES_MAX)
/* Cloning a range waits for it to reach the disk, so a short one is written a second time. */
#define WORTH_CLONING MIB(1)

bool block_ranges_add(struct block_ranges *ranges, struct block_range range)
{
	uint64_t end = (uint64_t)range.first + range.count;
	if (!range.count || range.first < ranges->end || end > IMAGE_BLOCKS)
		return false;
	if (ranges->items.len / sizeof(range) == RANGES_MAX)
		return false;
	buffer_add(&ranges->items, bytes_of(&range, sizeof(range)));
	ranges->end = end;
	if (!range.is_hole)
		ranges->bytes += (uint64_t)range.count * IMAGE_BLOCK;
	return true;
}

void block_ranges_clear(struct block_ranges *ranges)
{
	buffer_clear(&ranges->items);
}

struct assembly {
	int delta, draft;
	struct digester *sum;
};

static int clone_range(const struct assembly *assembly, off_t at, off_t end, struct error *err)
{
	for (off_t to = at; at < end;)
		if (copy_file_range(assembly->delta, &at, assembly->draft, &to, (size_t)(end - at),
				    0) <= 0)
			return error_sys(err, "write the image");
	return 0;
}

static int put_contents(struct assembly *assembly, off_t start, off_t end, struct error *err)
{
	uint8_t space[KIB(64)];
	bool is_cloned = end - start >= (off_t)WORTH_CLONING;
	for (off_t at = start; at < end; at += (off_t)sizeof(space)) {
		struct bytes piece = bytes_of(space, lesser((size_t)(end - at), sizeof(space)));
		errno = EIO; /* for a read that comes up short */
		if (pread(assembly->delta, space, piece.len, at) != (ssize_t)piece.len)
			return error_sys(err, "read the image");
		digester_add(assembly->sum, piece);
		if (!is_cloned && fd_write_at(assembly->draft, piece, (uint64_t)at) < 0)
			return error_sys(err, "write the image");
	}
	return is_cloned ? clone_range(assembly, start, end, err) : 0;
}

static int put_range(struct assembly *assembly, const struct block_range *range, struct error *err)
{
	off_t start = (off_t)range->first * IMAGE_BLOCK;
	off_t length = (off_t)range->count * IMAGE_BLOCK;
	digester_add(assembly->sum, bytes_of(range, sizeof(*range)));
	if (!range->is_hole)
		return put_contents(assembly, start, start + length, err);
	if (fallocate(assembly->draft, FALLOC_FL_KEEP_SIZE | FALLOC_FL_PUNCH_HOLE, start, length) <
	    0)
		return error_sys(err, "free a part of the image");
	return 0;
}

static int clone_base(const struct derivation *derivation, struct error *err)
{
	auto_fd int base = open(artifact_path(derivation->base->hex).text, O_RDONLY | O_CLOEXEC);
	if (base < 0)
		return error_sys(err, "open the base image");
	auto_fd int draft = open(derivation->draft, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	if (draft < 0)
		return error_sys(err, "create %s", derivation->draft);
	if (file_clone(base, draft, err) < 0)
		return -1;
	if (ftruncate(draft, (off_t)IMAGE_BYTES_MAX) < 0)
		return error_sys(err, "size %s", derivation->draft);
	return fd_take(&draft);
}

int derived_image_store(const struct derivation *derivation, struct image_report *report,
			struct error *err)
{
	auto_fd int delta = open(derivation->delta, O_RDONLY | O_CLOEXEC);
	if (delta < 0)
		return error_sys(err, "open %s", derivation->delta);
	auto_fd int draft = clone_base(derivation, err);
	if (draft < 0)
		return -1;
	owned(digester) sum = digester_new();
	digester_add(sum, bytes_of_text("derived from "));
	digester_add(sum, bytes_of_text(derivation->base->hex));

	struct assembly assembly = { delta, draft, sum };
	const struct buffer *items = &derivation->ranges->items;
	for (size_t at = 0; at < items->len; at += sizeof(struct block_range))
		if (put_range(&assembly, (const struct block_range *)(items->at + at), err) < 0)
			return -1;
	/* Without its name, what is left of the delta need never be written to the disk. */
	unlink(derivation->delta);
	fd_close(&delta);

	report->digest = digester_result(sum);
	if (artifact_adopt(draft, derivation->draft, &report->digest, err) < 0)
		return -1;
	report->size_bytes = artifact_size(report->digest.hex);
	return 0;
}
