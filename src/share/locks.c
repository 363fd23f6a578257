#include "share/locks.h"

#include <errno.h>
#include <sys/file.h>
#include <utlist.h>

#include "base/alloc.h"
#include "base/text.h"

#define SQLITE_WAL_INDEX_SUFFIX "-shm"

struct lock_owner {
	uint64_t id;
	bool is_flock;
	int fd;
	struct lock_ranges ranges;
	struct lock_owner *prev, *next;
};

static struct lock_owner *find_owner(const struct file_locks *locks,
				     const struct lock_request *request)
{
	for (struct lock_owner *owner = locks->owners; owner; owner = owner->next)
		if (owner->id == request->owner && owner->is_flock == request->is_flock)
			return owner;
	return NULL;
}

/* A lock for writing needs a description for writing, which a lock for reading may have to do
 * without. */
static int open_description(struct tree *tree, const struct tree_file *file)
{
	bool may_write = !tree->is_read_only && !file->is_protected;
	int fd = may_write ? tree->ops->reopen(tree, file, O_RDWR) : -1;
	return fd >= 0 ? fd : tree->ops->reopen(tree, file, O_RDONLY);
}

static struct lock_owner *add_owner(struct file_locks *locks, struct tree *tree,
				    const struct tree_file *file,
				    const struct lock_request *request)
{
	if (*locks->owners_in_all == LOCK_OWNERS_MAX) {
		errno = ENOLCK;
		return NULL;
	}
	int fd = open_description(tree, file);
	if (fd < 0)
		return NULL;
	struct lock_owner *owner = xzalloc(sizeof(*owner));
	*owner = (struct lock_owner){ request->owner, request->is_flock, fd };
	DL_APPEND(locks->owners, owner);
	++*locks->owners_in_all;
	return owner;
}

static void remove_owner(struct file_locks *locks, struct lock_owner *owner)
{
	// NOLINTNEXTLINE(clang-analyzer-core.NullDereference): it is on that list
	DL_DELETE(locks->owners, owner);
	--*locks->owners_in_all;
	fd_close(&owner->fd);
	lock_ranges_clear(&owner->ranges);
	free(owner);
}

/* SQLite's WAL mode shares this file through a mapping, which two guests' kernels would each cache
 * for themselves. Its locks are therefore given to one guest at a time. */
static int claim_if_wal_index(struct tree *tree, const struct tree_file *file)
{
	const char *suffix = file->path ? strrchr(file->path, '-') : NULL;
	if (!tree->ops->claim || !text_equal(suffix, SQLITE_WAL_INDEX_SUFFIX))
		return 0;
	return tree->ops->claim(tree, file->attributes.id);
}

static struct flock host_lock_of(const struct lock_range *range)
{
	return (struct flock){
		.l_type = (short)range->type,
		.l_whence = SEEK_SET,
		.l_start = (off_t)range->first,
		.l_len = range->last == INT64_MAX ? 0 : (off_t)(range->last - range->first + 1),
	};
}

static int lock_on_host(const struct lock_owner *owner, const struct lock_range *range)
{
	static const int flock_operations[] = {
		[F_RDLCK] = LOCK_SH,
		[F_WRLCK] = LOCK_EX,
		[F_UNLCK] = LOCK_UN,
	};
	if (owner->is_flock)
		return flock(owner->fd, flock_operations[range->type] | LOCK_NB);
	struct flock lock = host_lock_of(range);
	return fcntl(owner->fd, F_OFD_SETLK, &lock);
}

static int set_for_owner(struct lock_owner *owner, const struct lock_range *range)
{
	if (!lock_ranges_have_room(&owner->ranges, range))
		return fail_with(ENOLCK);
	if (lock_on_host(owner, range) == 0) {
		lock_ranges_apply(&owner->ranges, range);
		return 0;
	}
	/* flock(2) gives up the old lock before it tries for the new one. */
	if (owner->is_flock)
		lock_ranges_clear(&owner->ranges);
	return -1;
}

int file_locks_set(struct file_locks *locks, struct tree *tree, const struct tree_file *file,
		   const struct lock_request *request)
{
	bool unlocks = request->range.type == F_UNLCK;
	if (!unlocks && claim_if_wal_index(tree, file) < 0)
		return -1;
	struct lock_owner *owner = find_owner(locks, request);
	if (!owner && unlocks)
		return 0;
	if (!owner)
		owner = add_owner(locks, tree, file, request);
	if (!owner)
		return -1;
	int result = set_for_owner(owner, &request->range);
	if (!owner->ranges.count)
		remove_owner(locks, owner);
	return result;
}

int file_locks_test(struct file_locks *locks, struct tree *tree, const struct tree_file *file,
		    const struct lock_request *request, struct lock_range *in_the_way)
{
	if (claim_if_wal_index(tree, file) < 0) {
		*in_the_way = (struct lock_range){ 0, INT64_MAX, F_WRLCK };
		return errno == EAGAIN ? 0 : -1;
	}
	const struct lock_owner *owner = find_owner(locks, request);
	struct flock lock = host_lock_of(&request->range);
	if (fcntl(owner ? owner->fd : file->fd, F_OFD_GETLK, &lock) < 0)
		return -1;
	*in_the_way = (struct lock_range){
		.first = (uint64_t)lock.l_start,
		.last = lock.l_len ? (uint64_t)(lock.l_start + (lock.l_len - 1)) : INT64_MAX,
		.type = (uint64_t)lock.l_type,
	};
	return 0;
}

void file_locks_clear(struct file_locks *locks)
{
	while (locks->owners)
		remove_owner(locks, locks->owners);
}
