#include "agent/files/tracker.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>
#include <uthash.h>

#include "agent/files/records.h"
#include "agent/files/watcher.h"
#include "base/alloc.h"
#include "base/clock.h"
#include "base/fd.h"
#include "base/glob.h"
#include "wire/agent_protocol.h"

#define ROOTS_MAX 32

static const struct sockaddr_un address = { AF_UNIX, GUEST_MEMORY_FOLDER "/changes" };

struct change {
	char *key; /* the root's index plus 1 as one byte, and then the path */
	unsigned kinds;
	uint64_t time_ns, cursor;
	UT_hash_handle hh;
};

static struct {
	struct strings roots, includes, excludes;
	struct watcher watchers[ROOTS_MAX];
	struct change *changes; /* the oldest first */
	/* Cursors count up from the starting time, so that an earlier tracker's are too old. */
	uint64_t started_ns, last_cursor;
	uint64_t lost_until_ns, lost_until_cursor;
} tracker;

/* As in .gitignore, a pattern without a slash is a name at any depth. */
static bool covers(const char *pattern, const char *path)
{
	if (!strchr(pattern, '/'))
		return glob_covers(path_of("**/%s", pattern).text, path);
	if (pattern[0] == '/')
		pattern++;
	return glob_covers(pattern, path);
}

static bool any_covers(const struct strings *patterns, const char *path)
{
	for (size_t i = 0; i < patterns->count; i++)
		if (covers(patterns->items[i], path))
			return true;
	return false;
}

static bool is_excluded(void *watcher, const char *path)
{
	return any_covers(&tracker.excludes, path);
}

static void forget(struct change *change)
{
	HASH_DEL(tracker.changes, change);
	free(change->key);
	free(change);
}

static void forget_oldest(void)
{
	struct change *oldest = tracker.changes;
	tracker.lost_until_ns = greater(tracker.lost_until_ns, oldest->time_ns);
	tracker.lost_until_cursor = greater(tracker.lost_until_cursor, oldest->cursor);
	forget(oldest);
}

static bool is_tracked(const char *path)
{
	if (!*path || any_covers(&tracker.excludes, path))
		return false;
	return !tracker.includes.count || any_covers(&tracker.includes, path);
}

/* A path has one record, which gathers the kinds of all its changes and moves to the end. */
static void note_change(void *context, const char *path, enum change_kind kind)
{
	if (kind == CHANGE_MISSED) {
		tracker.lost_until_ns = (uint64_t)wall_ns();
		tracker.lost_until_cursor = ++tracker.last_cursor;
	}
	if (!is_tracked(path))
		return;
	const struct watcher *watcher = context;
	int root = (int)(watcher - tracker.watchers);
	struct change *change = xzalloc(sizeof(*change));
	*change = (struct change){
		.key = xformat("%c%s", root + 1, path),
		.kinds = kind,
		.time_ns = (uint64_t)wall_ns(),
		.cursor = ++tracker.last_cursor,
	};
	struct change *earlier;
	HASH_FIND_STR(tracker.changes, change->key, earlier);
	if (earlier) {
		change->kinds |= earlier->kinds;
		forget(earlier);
	} else if (HASH_COUNT(tracker.changes) == FILE_CHANGES_MAX) {
		forget_oldest();
	}
	// NOLINTNEXTLINE(clang-analyzer-unix.Malloc): it cannot tell that the head has moved on
	HASH_ADD_KEYPTR(hh, tracker.changes, change->key, strlen(change->key), change);
}

static void put_status(struct buffer *out, uint64_t since_ns, uint64_t cursor)
{
	bool is_foreign = cursor && (cursor < tracker.started_ns || cursor > tracker.last_cursor);
	bool has_lost_some =
		cursor < tracker.lost_until_cursor && since_ns <= tracker.lost_until_ns;
	scoped(buffer) fields = { 0 };
	field_put_u64(&fields, FF_TIME_NS, tracker.started_ns);
	field_put_u64(&fields, FF_RETAINED_NS, greater(tracker.started_ns, tracker.lost_until_ns));
	field_put_u64(&fields, FF_CURSOR, tracker.last_cursor);
	field_put_u64(&fields, FF_OVERFLOWED, is_foreign || has_lost_some);
	field_put(out, FR_STATUS, buffer_bytes(&fields));
}

static void put_changes(struct buffer *out, struct bytes request)
{
	uint64_t since_ns = field_get_u64(request, FF_TIME_NS);
	uint64_t cursor = field_get_u64(request, FF_CURSOR);
	put_status(out, since_ns, cursor);
	for (const struct change *change = tracker.changes; change; change = change->hh.next) {
		if (change->time_ns < since_ns ||
		    (change->cursor <= cursor && cursor <= tracker.last_cursor))
			continue;
		scoped(buffer) fields = { 0 };
		field_put_text(&fields, FF_ROOT, tracker.roots.items[change->key[0] - 1]);
		field_put_text(&fields, FF_PATH, change->key + 1);
		field_put_u64(&fields, FF_KINDS, change->kinds);
		field_put_u64(&fields, FF_TIME_NS, change->time_ns);
		field_put(out, FR_CHANGE, buffer_bytes(&fields));
	}
}

static void catch_up(void)
{
	for (size_t i = 0; i < tracker.roots.count; i++)
		watcher_drain(&tracker.watchers[i]);
}

/* Serves one file service, whose socket stands in for standard input. Any verb but FILE_CHANGES
 * ends the tracker. */
static void answer(int listener)
{
	auto_fd int caller = accept(listener, NULL, NULL);
	scoped(buffer) request = { 0 }, reply = { 0 };
	struct error err;
	if (caller < 0 || dup2(caller, STDIN_FILENO) < 0)
		return;
	if (record_expect(FR_REQUEST, &request, &err) == 0) {
		if (field_get_u64(buffer_bytes(&request), FF_VERB) != FILE_CHANGES)
			_exit(0);
		catch_up();
		put_changes(&reply, buffer_bytes(&request));
		fd_write_all(caller, buffer_bytes(&reply));
	}
	shutdown(caller, SHUT_RDWR);
}

static _Noreturn void track_forever(int listener)
{
	struct pollfd fds[1 + ROOTS_MAX] = { { listener, POLLIN } };
	for (size_t i = 0; i < tracker.roots.count; i++)
		fds[1 + i] = (struct pollfd){ tracker.watchers[i].fd, POLLIN };
	dup2(STDERR_FILENO, STDIN_FILENO);
	dup2(STDERR_FILENO, STDOUT_FILENO);
	while (poll(fds, 1 + tracker.roots.count, -1) > 0) {
		catch_up();
		if (fds[0].revents)
			answer(listener);
	}
	_exit(1);
}

/* `reply` stays empty if there is no tracker. */
static int ask_tracker(struct bytes request, struct buffer *reply, struct error *err)
{
	scoped(buffer) record = { 0 };
	field_put(&record, FR_REQUEST, request);
	auto_fd int fd = socket(AF_UNIX, SOCK_STREAM, 0);
	if (fd < 0)
		return error_sys(err, "ask the tracker");
	if (connect(fd, (const struct sockaddr *)&address, sizeof(address)) < 0)
		return 0;
	if (fd_write_all(fd, buffer_bytes(&record)) < 0)
		return error_sys(err, "ask the tracker");
	if (fd_read_all(fd, reply, MIB(64)) < 0)
		return error_sys(err, "ask the tracker");
	return 0;
}

static void pass_on(struct bytes records)
{
	for (struct field record; field_next(&records, &record);)
		record_send((enum file_record)record.number, record.value);
}

int serve_changes(const char *path, struct bytes request, struct error *err)
{
	scoped(buffer) reply = { 0 };
	if (ask_tracker(request, &reply, err) < 0)
		return -1;
	if (!reply.len)
		record_send(FR_STATUS, bytes_of("", 0));
	pass_on(buffer_bytes(&reply));
	return 0;
}

int serve_untrack(const char *path, struct bytes request, struct error *err)
{
	scoped(buffer) nothing = { 0 };
	return ask_tracker(request, &nothing, err);
}

static int start_watching(const char *home, struct bytes request, struct error *err)
{
	scoped(strings) roots = { 0 };
	if (!field_get_texts(request, FF_ROOT, &roots) || roots.count > ROOTS_MAX)
		return error_set(err, ERR_INVALID, "track");
	if (!field_get_texts(request, FF_INCLUDE, &tracker.includes) ||
	    !field_get_texts(request, FF_EXCLUDE, &tracker.excludes))
		return error_set(err, ERR_INVALID, "track");
	if (!roots.count)
		strings_add(&roots, "%s", home);
	tracker.started_ns = tracker.last_cursor = (uint64_t)wall_ns();
	for (size_t i = 0; i < roots.count; i++) {
		struct watcher *watcher = &tracker.watchers[i];
		strings_add(&tracker.roots, "%s", session_resolve(roots.items[i]).text);
		*watcher = (struct watcher){
			.root = tracker.roots.items[i],
			.recursive = true,
			.skips = is_excluded,
			.changed = note_change,
			.context = watcher,
		};
		if (watcher_start(watcher, err) < 0)
			return -1;
	}
	return 0;
}

/* The last tracker goes only once the new one watches. */
int serve_track(const char *path, struct bytes request, struct error *err)
{
	if (start_watching(path, request, err) < 0)
		return -1;
	if (serve_untrack(path, request, err) < 0)
		return -1;
	unlink(address.sun_path);
	umask(077);
	auto_fd int listener = socket(AF_UNIX, SOCK_STREAM, 0);
	if (listener < 0 || bind(listener, (const struct sockaddr *)&address, sizeof(address)) < 0)
		return error_sys(err, "listen");
	if (listen(listener, 64) < 0)
		return error_sys(err, "listen");
	pid_t pid = fork();
	if (pid < 0)
		return error_sys(err, "start the tracker");
	if (pid == 0)
		track_forever(listener);
	scoped(buffer) status = { 0 };
	put_status(&status, 0, 0);
	pass_on(buffer_bytes(&status));
	return 0;
}
