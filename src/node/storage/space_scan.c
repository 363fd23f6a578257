#include "node/storage/space_scan.h"

#include <errno.h>

#include "base/clock.h"
#include "base/file.h"
#include "node/storage/file_blocks.h"
#include "node/storage/space_files.h"

/* These take 80 MiB, and as much again while two layers are merged. */
#define RANGES_MAX (1 << 21)

/* The bit in `kinds` for whatever holds a block from outside the survey. */
#define OUTSIDE (1 << SPACE_KIND_COUNT)

/* What the current folder is called. */
#define STATE_FOLDER "state"

struct scan {
	struct space_survey *survey;
	struct space_files files;
	struct block_map of_holder, of_all;
	struct file_system_id file_system_ids[SPACE_FILE_SYSTEMS_MAX];
	bool is_cut_short;
};

static void scan_clear(struct scan *scan)
{
	space_files_clear(&scan->files);
	block_map_clear(&scan->of_holder);
	block_map_clear(&scan->of_all);
}

static bool may_go_on(struct scan *scan)
{
	size_t ranges = block_map_count(&scan->of_holder) + block_map_count(&scan->of_all);
	if (ranges > RANGES_MAX || now_ms() >= scan->survey->deadline)
		scan->is_cut_short = true;
	return !scan->is_cut_short;
}

/* Returns the index of the file system that `fd` is on. A new one is named after `folder`. */
static int find_file_system(struct scan *scan, int fd, const char *folder, struct error *err)
{
	struct space_survey *survey = scan->survey;
	struct file_system_id id;
	struct space_file_system figures;
	if (file_system_examine(fd, &id, &figures, err) < 0)
		return -1;
	for (size_t i = 0; i < survey->file_system_count; i++)
		if (memcmp(&id, &scan->file_system_ids[i], sizeof(id)) == 0)
			return (int)i;
	if (survey->file_system_count == SPACE_FILE_SYSTEMS_MAX)
		return error_set(err, ERR_INTERNAL, "the files are on over %d file systems",
				 SPACE_FILE_SYSTEMS_MAX);
	figures.folder = folder;
	scan->file_system_ids[survey->file_system_count] = id;
	survey->file_systems[survey->file_system_count] = figures;
	return (int)survey->file_system_count++;
}

static int add_file_system_of(struct scan *scan, const char *path, const char *folder,
			      struct error *err)
{
	auto_fd int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	if (fd < 0)
		return errno == ENOENT ? 0 : error_sys(err, "open %s", folder);
	if (find_file_system(scan, fd, folder, err) < 0)
		return error_wrap(err, "%s", folder);
	return 0;
}

static int add_file_systems(struct scan *scan, struct error *err)
{
	for (const char *const *folder = space_folders; *folder; folder++)
		if (add_file_system_of(scan, *folder, *folder, err) < 0)
			return -1;
	return add_file_system_of(scan, ".", STATE_FOLDER, err);
}

static struct block_users users_of(const struct scan *scan, const struct space_file *file)
{
	struct block_users users = {
		.holder = file->holder,
		.file = file->number,
		.kinds = 1 << scan->survey->holders[file->holder].kind,
	};
	if (file->is_pinned) {
		users.holder = SEVERAL;
		users.kinds |= OUTSIDE;
	}
	return users;
}

/* A file that the server may not read is not the server's, and is left out like one that has gone.
 */
static int map_file(struct scan *scan, const struct space_file *file, struct error *err)
{
	auto_fd int fd = open(file->path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
	if (fd < 0)
		return errno == ENOENT || errno == EACCES ? 0 : error_sys(err, "open it");
	int file_system = find_file_system(scan, fd, STATE_FOLDER, err);
	if (file_system < 0)
		return -1;
	struct extent_reader reader = {
		.fd = fd,
		.like = { .file_system = (uint8_t)file_system, .users = users_of(scan, file) },
	};
	while (!reader.is_done && may_go_on(scan))
		if (extents_read_batch(&reader, &scan->of_holder, err) < 0)
			return -1;
	return 0;
}

/* Maps the holder's files, which start at `*next`, and moves `*next` past them. */
static int map_holder(struct scan *scan, uint32_t index, size_t *next, struct error *err)
{
	for (; *next < scan->files.count && scan->files.items[*next].holder == index; ++*next) {
		const struct space_file *file = &scan->files.items[*next];
		if (map_file(scan, file, err) < 0)
			return error_wrap(err, "%s", file->path);
	}
	if (scan->is_cut_short)
		return 0;
	struct space_holder *holder = &scan->survey->holders[index];
	const struct block_layer *own = block_map_flatten(&scan->of_holder);
	for (size_t i = 0; i < own->count; i++) {
		holder->use.bytes += own->ranges[i].end - own->ranges[i].start;
		block_map_add(&scan->of_all, &own->ranges[i]);
	}
	holder->is_measured = true;
	block_map_clear(&scan->of_holder);
	return 0;
}

/* A block that is shared, though only one file in the survey refers to it, is held from outside. On
 * btrfs that includes a block whose extent another file uses a different part of: an extent stays
 * allocated as a whole until no part of it is used. */
static bool is_held_from_outside(const struct block_users *users)
{
	return users->is_shared && users->file != SEVERAL;
}

static void add_up(struct space_survey *survey, const struct mapped_range *range)
{
	const struct block_users *users = &range->users;
	uint64_t bytes = range->end - range->start;
	bool can_be_freed = !is_held_from_outside(users);
	survey->total_bytes += bytes;
	survey->file_systems[range->file_system].counted_bytes += bytes;
	if (can_be_freed && users->holder != SEVERAL)
		survey->holders[users->holder].use.exclusive_bytes += bytes;
	for (int kind = 0; kind < SPACE_KIND_COUNT; kind++) {
		if (users->kinds & 1 << kind)
			survey->kinds[kind].bytes += bytes;
		if (can_be_freed && users->kinds == 1 << kind)
			survey->kinds[kind].exclusive_bytes += bytes;
	}
}

int space_scan(struct space_survey *survey, struct error *err)
{
	scoped(scan) scan = { survey };
	if (space_files_find(survey, &scan.files, err) < 0)
		return -1;
	if (survey->covers_host && add_file_systems(&scan, err) < 0)
		return -1;
	size_t next_file = 0;
	for (uint32_t i = 0; i < survey->holder_count && may_go_on(&scan); i++)
		if (map_holder(&scan, i, &next_file, err) < 0)
			return -1;
	const struct block_layer *all = block_map_flatten(&scan.of_all);
	for (size_t i = 0; i < all->count; i++)
		add_up(survey, &all->ranges[i]);
	survey->is_complete = !scan.is_cut_short;
	return 0;
}
