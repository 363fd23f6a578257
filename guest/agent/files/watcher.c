#include "agent/files/watcher.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/inotify.h>
#include <sys/ioctl.h>
#include <unistd.h>
#include <uthash.h>

#include "agent/files/session.h"
#include "base/alloc.h"
#include "base/temp_file.h"

#define EVENTS                                                                                     \
	(IN_CREATE | IN_MODIFY | IN_DELETE | IN_MOVE | IN_ATTRIB | IN_DELETE_SELF | IN_MOVE_SELF | \
	 IN_EXCL_UNLINK)

struct watched_folder {
	int number;
	char *path;
	UT_hash_handle hh;
};

char *watcher_join(const char *folder, const char *name)
{
	return xformat("%s%s%s", folder, *folder && *name ? "/" : "", name);
}

static struct watched_folder *find(const struct watcher *watcher, int number)
{
	struct watched_folder *folder;
	HASH_FIND_INT(watcher->folders, &number, folder);
	return folder;
}

static void remember(struct watcher *watcher, int number, const char *path)
{
	struct watched_folder *folder = find(watcher, number);
	if (!folder) {
		folder = xzalloc(sizeof(*folder));
		folder->number = number;
		HASH_ADD_INT(watcher->folders, number, folder);
	}
	free(folder->path);
	folder->path = xstrdup(path);
}

static bool is_skipped(const struct watcher *watcher, const char *path)
{
	return watcher->skips && watcher->skips(watcher->context, path);
}

/* A new folder may have been filled before its watch was in place, so what is in it is reported. */
static int add_tree(struct watcher *watcher, const char *path, bool is_new, struct error *err)
{
	auto_free char *whole = watcher_join(watcher->root, path);
	scoped(strings) names = { 0 };
	int number = inotify_add_watch(watcher->fd, whole,
				       EVENTS | (*path ? IN_DONT_FOLLOW | IN_ONLYDIR : 0));
	if (number < 0) {
		if (*path && errno != ENOSPC)
			return 0;
		return error_sys(err, "watch");
	}
	remember(watcher, number, path);
	if (!watcher->recursive || folder_list(AT_FDCWD, whole, &names, err) < 0)
		return 0;
	for (size_t i = 0; i < names.count; i++) {
		auto_free char *inner = watcher_join(path, names.items[i]);
		if (is_new && !text_after(names.items[i], TEMP_FILE_PREFIX))
			watcher->changed(watcher->context, inner, CHANGE_CREATED);
		if (is_skipped(watcher, inner))
			continue;
		if (add_tree(watcher, inner, is_new, err) < 0)
			return -1;
	}
	return 0;
}

/* For a folder that has been renamed: its watches would go on reporting under the old name. */
static void drop_tree(struct watcher *watcher, const char *path)
{
	for (struct watched_folder *folder = watcher->folders; folder; folder = folder->hh.next) {
		const char *rest = text_after(folder->path, path);
		if (rest && (!*rest || *rest == '/')) {
			inotify_rm_watch(watcher->fd, folder->number);
			free(take(folder->path));
		}
	}
}

int watcher_start(struct watcher *watcher, struct error *err)
{
	watcher->fd = inotify_init1(IN_NONBLOCK);
	if (watcher->fd < 0)
		return error_sys(err, "watch");
	return add_tree(watcher, "", false, err);
}

static enum change_kind kind_of(uint32_t mask)
{
	if (mask & (IN_CREATE | IN_MOVED_TO))
		return CHANGE_CREATED;
	if (mask & IN_MODIFY)
		return CHANGE_MODIFIED;
	if (mask & (IN_DELETE | IN_DELETE_SELF))
		return CHANGE_REMOVED;
	if (mask & (IN_MOVED_FROM | IN_MOVE_SELF))
		return CHANGE_RENAMED;
	return CHANGE_CHMOD;
}

/* The file service writes a temporary file and renames it. The two halves of a rename share a
 * cookie, by which the second is recognised. */
static struct {
	uint32_t of_new_file, of_replacement;
} cookies;

static void note_temp_file(const struct inotify_event *event)
{
	if (!(event->mask & IN_MOVED_FROM))
		return;
	if (text_after(event->name, TEMP_FILE_REPLACEMENT))
		cookies.of_replacement = event->cookie;
	else
		cookies.of_new_file = event->cookie;
}

static bool has_cookie(const struct inotify_event *event, uint32_t cookie)
{
	return event->cookie && event->cookie == cookie;
}

/* Keeps the watches in step with a folder that has come or gone. */
static void follow_folder(struct watcher *watcher, const char *path, enum change_kind kind)
{
	if (kind == CHANGE_RENAMED)
		drop_tree(watcher, path);
	if (kind != CHANGE_CREATED || is_skipped(watcher, path))
		return;
	struct error ignored;
	if (add_tree(watcher, path, true, &ignored) < 0)
		watcher->changed(watcher->context, "", CHANGE_MISSED);
}

static void report(struct watcher *watcher, const char *folder, const struct inotify_event *event)
{
	const char *name = event->len ? event->name : "";
	if (text_after(name, TEMP_FILE_PREFIX)) {
		note_temp_file(event);
		return;
	}
	/* Below the root, what happens to a folder itself is reported by its parent too. */
	if (!*name && *folder)
		return;

	auto_free char *path = watcher_join(folder, name);
	enum change_kind kind = kind_of(event->mask);
	if (has_cookie(event, cookies.of_replacement))
		kind = CHANGE_MODIFIED;
	watcher->changed(watcher->context, path, kind);
	/* A new file got its owner and its contents under its temporary name. */
	if (session_is_detailed() && kind == CHANGE_CREATED &&
	    has_cookie(event, cookies.of_new_file)) {
		watcher->changed(watcher->context, path, CHANGE_CHMOD);
		watcher->changed(watcher->context, path, CHANGE_MODIFIED);
	}

	bool is_root = !*name;
	if (is_root && (kind == CHANGE_REMOVED || kind == CHANGE_RENAMED))
		watcher->root_is_gone = true;
	if (!is_root && event->mask & IN_ISDIR && watcher->recursive)
		follow_folder(watcher, path, kind);
}

static void handle(struct watcher *watcher, const struct inotify_event *event)
{
	struct watched_folder *folder = find(watcher, event->wd);
	if (event->mask & IN_Q_OVERFLOW) {
		struct error ignored;
		add_tree(watcher, "", false, &ignored);
		watcher->changed(watcher->context, "", CHANGE_MISSED);
	} else if (folder && event->mask & IN_IGNORED) {
		HASH_DEL(watcher->folders, folder);
		free(folder->path);
		free(folder);
	} else if (folder && folder->path && !(event->mask & IN_UNMOUNT)) {
		report(watcher, folder->path, event);
	}
}

/* Reads only the events that are there now, or a busy guest would keep us here. */
void watcher_drain(struct watcher *watcher)
{
	static _Alignas(struct inotify_event) char space[KIB(64)];
	int waiting = 0;
	ioctl(watcher->fd, FIONREAD, &waiting);
	while (waiting > 0) {
		ssize_t n = read(watcher->fd, space, sizeof(space));
		if (n <= 0)
			return;
		waiting -= (int)n;
		for (char *at = space; at < space + n;) {
			const struct inotify_event *event = (void *)at;
			handle(watcher, event);
			at += sizeof(*event) + event->len;
		}
	}
}
