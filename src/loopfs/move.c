#include "loopfs/move.h"

#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <sys/stat.h>

#include "base/file.h"
#include "base/log.h"
#include "loopfs/balloon.h"
#include "loopfs/sizing.h"
#include "loopfs/trees.h"
#include "wire/storage_layout.h"

#define DRAFT LOOP_FILE ".new"
#define MACHINES "machines"
#define ARRIVING "arriving" /* in the mount's root: where a machine from outside is copied to */

static const char *const stored[] = { STORED_FOLDERS };

/* The daemon's user may have put links anywhere in its folders, and root follows none. */
static int open_folder(int dir, const char *name, struct error *err)
{
	int folder = openat(dir, name, O_RDONLY | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
	if (folder < 0)
		return error_sys(err, "open %s", name);
	return folder;
}

static int ensure_daemons_folder(const struct move *move, int dir, const char *name,
				 struct error *err)
{
	if (folder_ensure(dir, name, 0700, err) < 0)
		return -1;
	if (fchownat(dir, name, move->owner, move->owner, AT_SYMLINK_NOFOLLOW) < 0)
		return error_sys(err, "give %s to the daemon", name);
	return 0;
}

static struct path target_of(int dir, const char *name)
{
	struct path target = { 0 };
	if (readlinkat(dir, name, target.text, sizeof(target.text) - 1) < 0)
		target.text[0] = 0;
	return target;
}

static bool links_into_mount(const struct move *move, const char *name)
{
	return text_equal(target_of(move->state, name).text,
			  path_of(STORAGE_MOUNT "/%s", name).text);
}

/* The room that files of this size take in btrfs, with their checksums and the headroom. */
static uint64_t room_for(uint64_t bytes)
{
	uint64_t room = bytes + bytes / 50 + HEADROOM;
	return room - room % BALLOON_STEP + BALLOON_STEP;
}

static int check_room(const struct move *move, uint64_t room, struct error *err)
{
	uint64_t free = host_free_bytes(move->private);
	if (free >= room + move->reserve)
		return 0;
	return error_set(err, ERR_CAPACITY,
			 "that takes %" PRIu64 " MiB of free disk, and there are %" PRIu64,
			 (room + move->reserve) >> 20, free >> 20);
}

static int put_back(const struct move *move, const char *name, struct error *err)
{
	if (links_into_mount(move, name) && unlinkat(move->state, name, 0) < 0)
		return error_sys(err, "remove the link %s", name);
	if (file_is_absent(move->state, OUTSIDE))
		return 0;
	auto_fd int outside = open_folder(move->state, OUTSIDE, err);
	if (outside < 0)
		return -1;
	if (renameat(outside, name, move->state, name) < 0 && errno != ENOENT)
		return error_sys(err, "put " OUTSIDE "/%s back", name);
	return 0;
}

static int check_nothing_is_linked(const struct move *move, struct error *err)
{
	FOREACH(name, stored)
		if (links_into_mount(move, *name))
			return error_set(err, ERR_PRECONDITION,
					 "private/" LOOP_FILE " is missing from the data folder, "
					 "and with it every disk and snapshot; put it back");
	return 0;
}

int move_undo(const struct move *move, struct error *err)
{
	if (file_is_absent(move->private, DRAFT))
		return check_nothing_is_linked(move, err);
	FOREACH(name, stored)
		if (put_back(move, *name, err) < 0)
			return -1;
	unlinkat(move->state, OUTSIDE, AT_REMOVEDIR);
	unlinkat(move->state, STORAGE_MOUNT, AT_REMOVEDIR);
	if (file_sync(move->state, ".", err) < 0)
		return -1;
	return tree_remove(move->private, DRAFT, err);
}

/* Lists the stored folders that exist. */
static int list_present(const struct move *move, struct strings *names, struct error *err)
{
	if (!file_is_absent(move->state, OUTSIDE))
		return error_set(err, ERR_PRECONDITION, "private/state/" OUTSIDE " is in the way");
	FOREACH(name, stored) {
		if (file_is_absent(move->state, *name))
			continue;
		auto_fd int folder = open_folder(move->state, *name, err);
		if (folder < 0)
			return -1;
		strings_add(names, "%s", *name);
	}
	return 0;
}

static int link_to_outside(int machines, const char *id, struct error *err)
{
	if (symlinkat(path_of(OUTSIDE_MACHINES_FROM_INSIDE "%s", id).text, machines, id) < 0)
		return error_sys(err, "link to %s", id);
	return 0;
}

/* Lists the machines that do not run, and makes links for the others. */
static int sort_machines(const struct move *move, const struct loopfs *fs, struct strings *paths,
			 struct error *err)
{
	scoped(strings) ids = { 0 };
	if (folder_list(move->state, MACHINES, &ids, err) < 0)
		return -1;
	auto_fd int inside = open_folder(fs->root, MACHINES, err);
	if (inside < 0)
		return -1;
	for (size_t i = 0; i < ids.count; i++) {
		if (!strings_contain(&move->running, ids.items[i]))
			strings_add(paths, MACHINES "/%s", ids.items[i]);
		else if (link_to_outside(inside, ids.items[i], err) < 0)
			return -1;
	}
	return 0;
}

/* One copy takes everything, so that files which share a link still do. */
static int copy_in(const struct move *move, const struct strings *present, const struct loopfs *fs,
		   struct error *err)
{
	FOREACH(name, stored)
		if (ensure_daemons_folder(move, fs->root, *name, err) < 0)
			return -1;
	scoped(strings) paths = { 0 };
	for (size_t i = 0; i < present->count; i++) {
		if (!text_equal(present->items[i], MACHINES))
			strings_add(&paths, "%s", present->items[i]);
		else if (sort_machines(move, fs, &paths, err) < 0)
			return -1;
	}
	if (trees_copy(move->state, &paths, STORAGE_MOUNT, err) < 0)
		return -1;
	if (syncfs(fs->root) < 0)
		return error_sys(err, "sync the loop file system");
	return 0;
}

static int replace_by_links(const struct move *move, struct error *err)
{
	if (ensure_daemons_folder(move, move->state, OUTSIDE, err) < 0)
		return -1;
	auto_fd int outside = open_folder(move->state, OUTSIDE, err);
	if (outside < 0)
		return -1;
	FOREACH(name, stored) {
		if (renameat(move->state, *name, outside, *name) < 0 && errno != ENOENT)
			return error_sys(err, "move %s aside", *name);
		if (symlinkat(path_of(STORAGE_MOUNT "/%s", *name).text, move->state, *name) < 0)
			return error_sys(err, "link %s", *name);
	}
	if (file_sync(outside, ".", err) < 0)
		return -1;
	return file_sync(move->state, ".", err);
}

int move_in(const struct move *move, struct loopfs *fs, struct error *err)
{
	scoped(strings) present = { 0 };
	uint64_t bytes;
	if (list_present(move, &present, err) < 0)
		return -1;
	if (trees_measure(move->state, &present, &bytes, err) < 0)
		return -1;
	if (check_room(move, room_for(bytes), err) < 0)
		return -1;
	if (present.count)
		log_info("moving %" PRIu64 " MiB into private/" LOOP_FILE, bytes >> 20);

	if (loopfs_create(move->private, DRAFT, room_for(bytes), err) < 0)
		return -1;
	if (loopfs_mount(fs, move->private, DRAFT, move->state, err) < 0)
		return -1;
	if (copy_in(move, &present, fs, err) < 0)
		return -1;
	if (replace_by_links(move, err) < 0)
		return -1;
	if (renameat(move->private, DRAFT, move->private, LOOP_FILE) < 0)
		return error_sys(err, "name " LOOP_FILE);
	return 0;
}

int move_check_links(const struct move *move, struct error *err)
{
	FOREACH(name, stored)
		if (!links_into_mount(move, *name))
			return error_set(err, ERR_PRECONDITION,
					 "private/state/%s is not a link to " STORAGE_MOUNT
					 "/%s, although the data folder has private/" LOOP_FILE
					 "; move one of the two away",
					 *name, *name);
	return 0;
}

/* A link inside, and the machine outside that it stands for. */
struct outsider {
	int folder;
	const char *link, *id;
};

static int make_room_for(const struct move *move, const struct loopfs *fs, uint64_t bytes,
			 struct error *err)
{
	struct btrfs_space space;
	if (balloon_measure(fs, &space, err) < 0)
		return -1;
	uint64_t size = space.used + room_for(bytes);
	if (size <= space.size)
		return 0;
	if (check_room(move, size - space.size, err) < 0)
		return -1;
	return balloon_resize(fs, size, err);
}

/* The copy takes the link's place in one step. */
static int bring_in(const struct move *move, const struct loopfs *fs, int outside_machines,
		    const struct outsider *outsider, struct error *err)
{
	scoped(strings) paths = { 0 };
	strings_add(&paths, "%s", outsider->id);
	uint64_t bytes;
	if (trees_measure(outside_machines, &paths, &bytes, err) < 0)
		return -1;
	if (make_room_for(move, fs, bytes, err) < 0)
		return -1;
	if (folder_ensure(fs->root, ARRIVING, 0700, err) < 0)
		return -1;
	if (trees_copy(outside_machines, &paths, "../../" STORAGE_MOUNT "/" ARRIVING, err) < 0)
		return -1;
	if (syncfs(fs->root) < 0)
		return error_sys(err, "sync the loop file system");
	struct path copy = path_of(ARRIVING "/%s", outsider->id);
	if (renameat2(fs->root, copy.text, outsider->folder, outsider->link, RENAME_EXCHANGE) < 0)
		return error_sys(err, "put it in place");
	return 0;
}

/* Adds to `needed` the machines outside that links in the folder `name` still lead to. */
static int bring_in_stopped(const struct move *move, const struct loopfs *fs, int outside_machines,
			    const char *name, struct strings *needed, struct error *err)
{
	auto_fd int folder = open_folder(fs->root, name, err);
	scoped(strings) links = { 0 };
	if (folder < 0 || folder_list(folder, ".", &links, err) < 0)
		return -1;
	for (size_t i = 0; i < links.count; i++) {
		struct path target = target_of(folder, links.items[i]);
		const char *id = text_after(target.text, OUTSIDE_MACHINES_FROM_INSIDE);
		if (!text_made_of(id, LETTERS DIGITS "_-", 1, NAME_MAX))
			continue;
		if (strings_contain(&move->running, id)) {
			strings_add(needed, "%s", id);
			continue;
		}
		const struct outsider outsider = { folder, links.items[i], id };
		if (bring_in(move, fs, outside_machines, &outsider, err) < 0) {
			log_warning("%s stays outside " LOOP_FILE ": %s", id, err->text);
			strings_add(needed, "%s", id);
		}
		if (tree_remove(fs->root, ARRIVING, err) < 0)
			return -1;
	}
	return 0;
}

static int remove_except(int folder, const struct strings *kept, struct error *err)
{
	scoped(strings) names = { 0 };
	if (folder_list(folder, ".", &names, err) < 0)
		return -1;
	for (size_t i = 0; i < names.count; i++) {
		if (strings_contain(kept, names.items[i]))
			continue;
		if (tree_remove(folder, names.items[i], err) < 0)
			return -1;
	}
	return 0;
}

static int finish_machines(const struct move *move, const struct loopfs *fs, int outside,
			   struct error *err)
{
	if (file_is_absent(outside, MACHINES))
		return 0;
	auto_fd int machines = open_folder(outside, MACHINES, err);
	if (machines < 0)
		return -1;
	if (tree_remove(fs->root, ARRIVING, err) < 0)
		return -1;
	scoped(strings) needed = { 0 };
	if (bring_in_stopped(move, fs, machines, MACHINES, &needed, err) < 0)
		return -1;
	if (bring_in_stopped(move, fs, machines, "unclaimed", &needed, err) < 0)
		return -1;
	if (syncfs(fs->root) < 0)
		return error_sys(err, "sync the loop file system");
	if (remove_except(machines, &needed, err) < 0)
		return -1;
	unlinkat(outside, MACHINES, AT_REMOVEDIR);
	return 0;
}

int move_finish(const struct move *move, const struct loopfs *fs, struct error *err)
{
	if (file_is_absent(move->state, OUTSIDE))
		return 0;
	/* The loop file's name must be safe before the old copies go. */
	if (file_sync(move->private, ".", err) < 0)
		return -1;
	auto_fd int outside = open_folder(move->state, OUTSIDE, err);
	if (outside < 0)
		return -1;
	FOREACH(name, stored)
		if (!text_equal(*name, MACHINES) && tree_remove(outside, *name, err) < 0)
			return -1;
	if (finish_machines(move, fs, outside, err) < 0)
		return -1;
	unlinkat(move->state, OUTSIDE, AT_REMOVEDIR);
	return 0;
}
