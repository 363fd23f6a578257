#include "agent/files/watching.h"

#include <poll.h>

#include "agent/files/entries.h"
#include "agent/files/records.h"
#include "agent/files/watcher.h"
#include "base/alloc.h"

static void put_changed_entry(struct buffer *fields, const char *path, enum change_kind kind)
{
	struct stat status;
	if (kind & (CHANGE_REMOVED | CHANGE_RENAMED) || lstat(path, &status) < 0)
		return;
	scoped(buffer) entry = { 0 };
	put_entry(&entry, path, &status);
	field_put(fields, FF_ENTRY, buffer_bytes(&entry));
}

static char *join_to_root(const char *root, const char *path)
{
	if (text_equal(root, "/"))
		return xformat("/%s", path);
	return watcher_join(root, path);
}

static void send_change(void *root, const char *path, enum change_kind kind)
{
	auto_free char *whole = join_to_root(root, path);
	scoped(buffer) fields = { 0 };
	field_put_text(&fields, FF_PATH, whole);
	field_put_u64(&fields, FF_KINDS, kind);
	if (session_is_detailed())
		put_changed_entry(&fields, whole, kind);
	record_send(FR_CHANGE, buffer_bytes(&fields));
}

/* A file is watched through its folder, since an atomic write puts another in its place. */
static struct {
	struct path folder, name;
} lone_file;

static bool find_lone_file(const char *path)
{
	struct path real;
	struct stat status;
	if (!realpath(path, real.text) || stat(path, &status) < 0 || S_ISDIR(status.st_mode))
		return false;
	const char *name = strrchr(real.text, '/') + 1;
	lone_file.folder = path_of("%.*s", (int)(name - real.text), real.text);
	lone_file.name = path_of("%s", name);
	return true;
}

static void send_change_of_file(void *path, const char *name, enum change_kind kind)
{
	if (kind == CHANGE_MISSED || text_equal(name, lone_file.name.text))
		send_change(path, "", kind);
}

/* Waits for changes, and sends them. The daemon's FR_READY is echoed after all that came before it.
 * Fails once the daemon has gone. */
static int send_next_changes(struct watcher *watcher, struct error *err)
{
	if (records_flush(err) < 0)
		return -1;
	struct pollfd fds[] = { { watcher->fd, POLLIN }, { STDIN_FILENO, POLLIN } };
	if (poll(fds, COUNT(fds), -1) <= 0)
		return error_sys(err, "watch");
	bool wants_echo = fds[1].revents;
	scoped(buffer) nothing = { 0 };
	if (wants_echo && record_expect(FR_READY, &nothing, err) < 0)
		return -1;
	watcher_drain(watcher);
	if (wants_echo)
		record_send(FR_READY, bytes_of("", 0));
	return 0;
}

int serve_watch(const char *path, struct bytes request, struct error *err)
{
	static struct watcher watcher;
	watcher = (struct watcher){ .context = (void *)path };
	if (find_lone_file(path)) {
		watcher.root = lone_file.folder.text;
		watcher.changed = send_change_of_file;
	} else {
		watcher.root = path;
		watcher.recursive = field_get_u64(request, FF_RECURSIVE);
		watcher.changed = send_change;
	}
	if (watcher_start(&watcher, err) < 0)
		return -1;
	record_send(FR_READY, bytes_of("", 0));
	while (!watcher.root_is_gone)
		if (send_next_changes(&watcher, err) < 0)
			break;
	return 0;
}
