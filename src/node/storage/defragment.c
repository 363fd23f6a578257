#include "node/storage/defragment.h"

#include "base/alloc.h"
#include "base/fd.h"
#include "base/fiber.h"
#include "node/storage/extents.h"

#define WINDOW KIB(256)
#define EXTENTS_TOLERATED 1024
#define GAIN_WORTH_A_WRITE 4

struct window {
	uint64_t offset;
	int gain; /* about how many extents a rewrite removes for good */
};

struct job {
	int file;
	const struct extent *extents;
	size_t count;
};

static uint64_t newest_generation(const struct job *job)
{
	uint64_t newest = 0;
	for (size_t i = 0; i < job->count; i++)
		newest = greater(newest, job->extents[i].generation);
	return newest;
}

/* What the last save wrote, the next one is likely to write again, which splits a window anew. */
static size_t rate_windows(const struct job *job, struct window *windows)
{
	uint64_t newest = newest_generation(job);
	size_t count = 0;
	for (size_t i = 0; i < job->count; i++) {
		const struct extent *extent = &job->extents[i];
		uint64_t offset = extent->offset - extent->offset % WINDOW;
		if (!count || windows[count - 1].offset != offset)
			windows[count++].offset = offset;
		windows[count - 1].gain += extent->generation == newest ? -1 : 1;
	}
	return count;
}

static int by_falling_gain(const void *a, const void *b)
{
	return ((const struct window *)b)->gain - ((const struct window *)a)->gain;
}

static int rewrite_worst(void *arg, struct error *err)
{
	const struct job *job = arg;
	auto_free struct window *windows = xzalloc(job->count * sizeof(*windows));
	size_t count = rate_windows(job, windows);
	qsort(windows, count, sizeof(*windows), by_falling_gain);
	count = lesser(count, MIB(DEFRAGMENT_MIB) / WINDOW);
	while (count && windows[count - 1].gain < GAIN_WORTH_A_WRITE)
		count--;

	for (size_t i = 0; i < count; i++)
		posix_fadvise(job->file, (off_t)windows[i].offset, WINDOW, POSIX_FADV_WILLNEED);
	auto_free uint8_t *room = xrealloc(NULL, WINDOW);
	for (size_t i = 0; i < count; i++) {
		ssize_t got = pread(job->file, room, WINDOW, (off_t)windows[i].offset);
		if (got < 0)
			return error_sys(err, "read");
		if (fd_write_at(job->file, bytes_of(room, (size_t)got), windows[i].offset) < 0)
			return error_sys(err, "write");
	}
	return 0;
}

void file_defragment(int file)
{
	scoped(extents) extents = { 0 };
	extents_find(file, &extents);
	struct job job = { file, (const struct extent *)extents.list.at,
			   extents.list.len / sizeof(struct extent) };
	struct error ignored; /* the save that follows reports a disk that is full or failing */
	if (extents.are_known && job.count > EXTENTS_TOLERATED)
		fiber_offload(rewrite_worst, &job, &ignored);
}
