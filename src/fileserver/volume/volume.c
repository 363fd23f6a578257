#include "fileserver/volume/volume.h"

#include <sys/stat.h>
#include <sys/statvfs.h>

#include "base/alloc.h"
#include "base/clock.h"
#include "fileserver/volume/held.h"
#include "fileserver/volume/ledger.h"
#include "fileserver/volume/metadata.h"
#include "fileserver/volume/walk.h"

#define FILES_FOLDER "files"
#define HELD_FOR_THE_SUSPENDED HOURS(30 * 24)
/* Counting keeps every guest of the volume waiting, so it takes at most this part of the time. */
#define COUNTING_SHARE 20
#define COUNTING_PAUSE_MIN SECONDS(1)
/* Sandboxes are paused at the reserve, so a volume stops well before it. */
#define HEADROOM_SHARE 10
#define HEADROOM_MAX ((uint64_t)MIB(4096))

struct volume {
	struct tree tree;
	struct ledger ledger;
	struct held_files held;
	uint64_t reserve;
	bool is_writing; /* the ledger is locked for that */
};

static struct volume *volume_of(const struct tree *tree)
{
	return container_of(tree, struct volume, tree);
}

static int begin(struct tree *tree, enum tree_access access)
{
	struct volume *volume = volume_of(tree);
	if (ledger_lock(&volume->ledger, access) < 0)
		return -1;
	volume->is_writing = access == TREE_WRITES;
	ledger_report_changes(&volume->ledger, tree);
	return 0;
}

static void end(struct tree *tree)
{
	struct volume *volume = volume_of(tree);
	tree->position = volume->ledger.head.position; /* past the guest's own changes */
	volume->is_writing = false;
	ledger_unlock(&volume->ledger);
}

static void rewind_changes(struct tree *tree, uint64_t era, uint64_t position)
{
	buffer_clear(&tree->changes);
	tree->has_everything_changed = era != tree->era;
	tree->position = position;
}

static void note_file(struct tree *tree, uint64_t id, const char *path)
{
	ledger_add_change(&volume_of(tree)->ledger, id, NULL);
}

static void note_name(struct tree *tree, uint64_t id, const char *name)
{
	ledger_add_change(&volume_of(tree)->ledger, id, name);
}

static int look(struct tree *tree, int folder, const char *path, struct tree_file *file)
{
	file->fd = tree_open_beneath(folder, path, O_RDONLY | O_NONBLOCK);
	/* An operator may have put a real link or a socket there. */
	if (file->fd < 0 && (errno == ELOOP || errno == ENXIO))
		file->fd = tree_open_beneath(folder, path, O_PATH);
	return file->fd < 0 ? -1 : metadata_read(file->fd, &file->attributes);
}

static int describe(struct tree *tree, struct tree_file *file)
{
	struct share_attributes *attributes = &file->attributes;
	if (metadata_read(file->fd, attributes) < 0)
		return -1;
	if (attributes->links && held_files_have(&volume_of(tree)->held, attributes->id))
		attributes->links--;
	return 0;
}

static int recover(struct tree *tree, uint64_t id, struct tree_file *file)
{
	if (look(tree, volume_of(tree)->held.folder, held_name_of(id).text, file) == 0)
		return describe(tree, file);
	tree_file_clear(file);
	scoped(buffer) path = { 0 };
	if (volume_search(tree, id, &path) < 0)
		return -1;
	return look(tree, tree->root, buffer_text(&path), file);
}

/* Returns -1 unless the file at that path has that id. */
static int open_if_same(int folder, const char *path, uint64_t id, int access)
{
	auto_fd int fd = tree_open_beneath(folder, path, access | O_NONBLOCK);
	struct share_attributes found;
	if (fd < 0 || metadata_read(fd, &found) < 0)
		return -1;
	return found.id == id ? fd_take(&fd) : fail_with(ESTALE);
}

static int reopen(struct tree *tree, const struct tree_file *file, int access)
{
	uint64_t id = file->attributes.id;
	int fd = file->path ? open_if_same(tree->root, file->path, id, access) : -1;
	if (fd < 0)
		fd = open_if_same(volume_of(tree)->held.folder, held_name_of(id).text, id, access);
	if (fd >= 0 || errno != ENOENT)
		return fd;
	scoped(buffer) path = { 0 };
	if (volume_search(tree, id, &path) < 0)
		return -1;
	return open_if_same(tree->root, buffer_text(&path), id, access);
}

static struct share_attributes attributes_of_new(const struct share_attributes *folder,
						 const struct new_file *wanted)
{
	struct share_attributes attributes = {
		.id = metadata_new_id(),
		.mode = wanted->mode,
		.uid = wanted->uid,
		.gid = wanted->gid,
		.device = wanted->device,
	};
	if (folder->mode & S_ISGID)
		attributes.gid = folder->gid;
	if (S_ISDIR(wanted->mode))
		attributes.mode |= folder->mode & S_ISGID;
	return attributes;
}

static int create(int folder, const char *name, uint32_t mode)
{
	if (!S_ISDIR(mode))
		return openat(folder, name, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	if (mkdirat(folder, name, 0700) < 0)
		return -1;
	return tree_open_beneath(folder, name, O_RDONLY | O_DIRECTORY);
}

static int fill_new(int fd, const struct share_attributes *attributes, const char *target)
{
	if (S_ISLNK(attributes->mode) && fd_write_all(fd, bytes_of_text(target)) < 0)
		return -1;
	return metadata_write(fd, attributes);
}

static int make(struct tree *tree, const struct tree_file *folder, const char *name,
		const struct new_file *wanted, struct tree_file *made)
{
	made->fd = create(folder->fd, name, wanted->mode);
	if (made->fd < 0)
		return -1;
	struct share_attributes attributes = attributes_of_new(&folder->attributes, wanted);
	if (fill_new(made->fd, &attributes, wanted->target) == 0)
		return metadata_read(made->fd, &made->attributes);
	int errnum = errno;
	tree_file_clear(made);
	unlinkat(folder->fd, name, S_ISDIR(wanted->mode) ? AT_REMOVEDIR : 0);
	return fail_with(errnum);
}

static int read_link(struct tree *tree, const struct tree_file *link, struct buffer *target)
{
	char *room = (char *)buffer_room(target, PATH_MAX);
	ssize_t length = pread(link->fd, room, PATH_MAX - 1, 0);
	if (length < 0 && errno == EBADF) /* it is a real link */
		length = readlinkat(link->fd, "", room, PATH_MAX - 1);
	if (length < 0)
		return -1;
	buffer_grew(target, (size_t)length);
	return 0;
}

static int set_owner_and_mode(struct tree *tree, const struct tree_file *file,
			      const struct share_attributes *wanted)
{
	return metadata_write(file->fd, wanted);
}

static int measure_host(const struct volume *volume, uint64_t *size, uint64_t *available)
{
	struct statvfs system;
	if (fstatvfs(volume->tree.root, &system) < 0)
		return -1;
	uint64_t free_bytes = system.f_bavail * system.f_frsize;
	bool lacks_inodes = system.f_files && system.f_favail < system.f_files / 100;
	*size = system.f_blocks * system.f_frsize;
	uint64_t kept_free = volume->reserve + lesser(*size / HEADROOM_SHARE, HEADROOM_MAX);
	*available = lacks_inodes ? 0 : free_bytes - lesser(free_bytes, kept_free);
	return 0;
}

static uint64_t room_within_limit(const struct ledger_head *head)
{
	uint64_t limit = head->limit ? head->limit : COST_MAX;
	return limit - lesser(head->used, limit);
}

static int measure(struct tree *tree, uint64_t *size, uint64_t *available)
{
	const struct ledger_head *head = &volume_of(tree)->ledger.head;
	if (measure_host(volume_of(tree), size, available) < 0)
		return -1;
	*available = lesser(*available, room_within_limit(head));
	*size = head->limit ? head->limit : head->used + *available;
	return 0;
}

static void give_back(struct volume *volume, int64_t cost)
{
	if (!cost)
		return;
	volume->ledger.head.used -= lesser(volume->ledger.head.used, (uint64_t)cost);
	volume->ledger.is_changed = true;
}

/* A server that was killed in the middle of a request has left too much charged, and perhaps files
 * held for a guest that has gone. */
static void count_afresh(struct volume *volume)
{
	struct ledger_head *head = &volume->ledger.head;
	int64_t started = wall_ms();
	if (started < head->countable_at_ms)
		return;
	give_back(volume, held_files_sweep(&volume->held, 0));
	int64_t cost;
	if (volume_count_cost(&volume->tree, &cost) == 0)
		head->used = (uint64_t)(cost + held_files_cost(&volume->held));
	int64_t pause = COUNTING_SHARE * (wall_ms() - started);
	head->countable_at_ms = wall_ms() + greater(pause, COUNTING_PAUSE_MIN);
	volume->ledger.is_changed = true;
}

static int check_host_room(const struct volume *volume, uint64_t written)
{
	uint64_t size, available;
	if (measure_host(volume, &size, &available) < 0)
		return -1;
	return written > available ? fail_with(ENOSPC) : 0;
}

static int charge(struct tree *tree, int64_t growth, uint64_t written)
{
	struct volume *volume = volume_of(tree);
	struct ledger_head *head = &volume->ledger.head;
	if (written && check_host_room(volume, written) < 0)
		return -1;
	if (growth <= 0) {
		give_back(volume, -growth);
		return 0;
	}
	if ((uint64_t)growth > room_within_limit(head))
		count_afresh(volume);
	if ((uint64_t)growth > room_within_limit(head))
		return fail_with(ENOSPC);
	head->used += (uint64_t)growth;
	return ledger_save(&volume->ledger);
}

static int hold(struct tree *tree, int folder, const char *name, uint64_t id)
{
	return held_files_add(&volume_of(tree)->held, folder, name, id);
}

/* It may clean up after a failure, so it keeps errno. */
static void release(struct tree *tree, uint64_t id)
{
	struct volume *volume = volume_of(tree);
	int errnum = errno;
	if (volume->is_writing)
		give_back(volume, held_files_release(&volume->held, id));
	errno = errnum;
}

static int mark_open(struct tree *tree, uint64_t id)
{
	return held_files_mark(&volume_of(tree)->held, id);
}

static void mark_closed(struct tree *tree, uint64_t id)
{
	held_files_unmark(&volume_of(tree)->held, id);
	release(tree, id);
}

static int claim(struct tree *tree, uint64_t id)
{
	return held_files_claim(&volume_of(tree)->held, id, tree->is_read_only);
}

static const struct tree_ops ops = {
	.begin = begin,
	.end = end,
	.rewind = rewind_changes,
	.note_file = note_file,
	.note_name = note_name,
	.look = look,
	.describe = describe,
	.reopen = reopen,
	.make = make,
	.read_link = read_link,
	.set_owner_and_mode = set_owner_and_mode,
	.measure = measure,
	.charge = charge,
	.recover = recover,
	.mark_open = mark_open,
	.mark_closed = mark_closed,
	.hold = hold,
	.release = release,
	.claim = claim,
};

/* Any user of any image may write to a new volume. */
static int lay_out(const struct volume *volume, int top)
{
	struct share_attributes root;
	if (metadata_read(volume->tree.root, &root) < 0)
		return -1;
	if (root.id == SHARE_ROOT_ID)
		return 0;
	root = (struct share_attributes){ .id = SHARE_ROOT_ID, .mode = S_IFDIR | 0777 };
	if (metadata_write(volume->tree.root, &root) < 0 || fsync(volume->tree.root) < 0)
		return -1;
	return fsync(top);
}

static int take_up(struct volume *volume, int top, uint64_t limit)
{
	struct tree *tree = &volume->tree;
	if (tree_begin(tree, TREE_WRITES) < 0)
		return -1;
	int result = lay_out(volume, top);
	volume->ledger.is_changed = volume->ledger.head.limit != limit;
	volume->ledger.head.limit = limit;
	give_back(volume, held_files_sweep(&volume->held, HELD_FOR_THE_SUSPENDED));
	tree_end(tree);
	return result;
}

static int open_parts(struct volume *volume, int top, const struct volume_options *options)
{
	if (!options->is_read_only && mkdirat(top, FILES_FOLDER, 0700) < 0 && errno != EEXIST)
		return -1;
	volume->tree.root = tree_open_beneath(top, FILES_FOLDER, O_RDONLY | O_DIRECTORY);
	if (volume->tree.root < 0)
		return -1;
	if (ledger_open(&volume->ledger, top, options->is_read_only) < 0)
		return -1;
	if (held_files_open(&volume->held, top, options->is_read_only) < 0)
		return -1;
	return options->is_read_only ? 0 : take_up(volume, top, options->limit);
}

struct tree *volume_open(int top, const struct volume_options *options)
{
	struct volume *volume = xzalloc(sizeof(*volume));
	*volume = (struct volume){
		/* No guest is at any position yet, so none of the earlier changes need be read. */
		.tree = { &ops, -1, options->is_read_only, .era = options->era,
			  .has_everything_changed = true },
		.ledger.fd = -1,
		.held = { -1, -1, -1 },
		.reserve = options->reserve,
	};
	if (open_parts(volume, top, options) == 0)
		return &volume->tree;
	volume_close(&volume->tree);
	return NULL;
}

void volume_close(struct tree *tree)
{
	if (!tree)
		return;
	struct volume *volume = volume_of(tree);
	held_files_clear(&volume->held);
	fd_close(&volume->ledger.fd);
	fd_close(&tree->root);
	buffer_clear(&tree->changes);
	free(volume);
}

uint64_t volume_used(const struct tree *tree)
{
	return volume_of(tree)->ledger.head.used;
}
