#include "fileserver/volume/held.h"

#include <inttypes.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "base/clock.h"
#include "base/file.h"

#define HELD_FOLDER "held"
#define MARKS_FILE "marks"

/* Each file has two bytes in `marks`. */
enum mark { MARK_OPEN, MARK_CLAIMED };

int held_files_open(struct held_files *held, int top, bool is_read_only)
{
	if (!is_read_only && mkdirat(top, HELD_FOLDER, 0700) < 0 && errno != EEXIST)
		return -1;
	held->folder = tree_open_beneath(top, HELD_FOLDER, O_RDONLY | O_DIRECTORY);
	if (held->folder < 0)
		return -1;
	int flags = is_read_only ? O_RDONLY : O_RDWR | O_CREAT;
	held->own_marks = openat(top, MARKS_FILE, flags | O_NOFOLLOW | O_CLOEXEC, 0600);
	if (held->own_marks < 0)
		return -1;
	held->all_marks = tree_open_beneath(top, MARKS_FILE, O_RDONLY);
	return held->all_marks < 0 ? -1 : 0;
}

void held_files_clear(struct held_files *held)
{
	fd_close(&held->folder);
	fd_close(&held->own_marks);
	fd_close(&held->all_marks);
}

static struct flock lock_of(uint64_t id, enum mark mark, short type)
{
	off_t place = (off_t)(id % (1ULL << 60));
	return (struct flock){ .l_type = type, .l_start = 2 * place + mark, .l_len = 1 };
}

static int set_mark(const struct held_files *held, uint64_t id, enum mark mark, short type)
{
	struct flock lock = lock_of(id, mark, type);
	return fcntl(held->own_marks, F_OFD_SETLK, &lock);
}

/* It is true if in doubt. */
static bool is_marked(const struct held_files *held, uint64_t id)
{
	struct flock lock = lock_of(id, MARK_OPEN, F_WRLCK);
	return fcntl(held->all_marks, F_OFD_GETLK, &lock) < 0 || lock.l_type != F_UNLCK;
}

int held_files_mark(const struct held_files *held, uint64_t id)
{
	return set_mark(held, id, MARK_OPEN, F_RDLCK);
}

/* Guests that only read cannot disturb each other, and so share a claim. */
int held_files_claim(const struct held_files *held, uint64_t id, bool is_read_only)
{
	return set_mark(held, id, MARK_CLAIMED, is_read_only ? F_RDLCK : F_WRLCK);
}

void held_files_unmark(const struct held_files *held, uint64_t id)
{
	struct flock both = lock_of(id, MARK_OPEN, F_UNLCK);
	both.l_len = 2;
	fcntl(held->own_marks, F_OFD_SETLK, &both);
}

struct held_name held_name_of(uint64_t id)
{
	struct held_name name;
	text_print(name.text, "%" PRIx64, id);
	return name;
}

bool held_files_have(const struct held_files *held, uint64_t id)
{
	return file_exists(held->folder, held_name_of(id).text);
}

/* A full disk must not keep a file from being removed. A file that is not held lasts as long as
 * the servers that have it open. */
int held_files_add(const struct held_files *held, int folder, const char *name, uint64_t id)
{
	if (linkat(folder, name, held->folder, held_name_of(id).text, 0) == 0)
		return 0;
	return errno == EEXIST || errno == ENOSPC || errno == EDQUOT ? 0 : -1;
}

int64_t held_files_release(const struct held_files *held, uint64_t id)
{
	struct held_name name = held_name_of(id);
	struct stat status;
	if (fstatat(held->folder, name.text, &status, AT_SYMLINK_NOFOLLOW) < 0)
		return 0;
	bool has_other_name = status.st_nlink > 1;
	if (!has_other_name && is_marked(held, id))
		return 0;
	if (unlinkat(held->folder, name.text, 0) < 0 || has_other_name)
		return 0;
	return cost_of_contents(S_IFREG, (uint64_t)status.st_size);
}

int64_t held_files_sweep(const struct held_files *held, int64_t older_than_ms)
{
	scoped(strings) names = { 0 };
	struct error ignored;
	folder_list(held->folder, ".", &names, &ignored);
	int64_t freed = 0;
	for (size_t i = 0; i < names.count; i++) {
		struct stat status;
		if (fstatat(held->folder, names.items[i], &status, AT_SYMLINK_NOFOLLOW) < 0)
			continue;
		if (wall_ms() - SECONDS(status.st_ctim.tv_sec) >= older_than_ms)
			freed += held_files_release(held, strtoull(names.items[i], NULL, 16));
	}
	return freed;
}

int64_t held_files_cost(const struct held_files *held)
{
	scoped(strings) names = { 0 };
	struct error ignored;
	folder_list(held->folder, ".", &names, &ignored);
	int64_t cost = 0;
	for (size_t i = 0; i < names.count; i++) {
		struct stat status;
		if (fstatat(held->folder, names.items[i], &status, AT_SYMLINK_NOFOLLOW) < 0)
			continue;
		int64_t own = cost_of_contents(S_IFREG, (uint64_t)status.st_size);
		cost = lesser(cost + own, COST_MAX);
	}
	return cost;
}
