/* envd's watches of a folder: as a stream, or as a watcher that is asked now and then. */
#include <utlist.h>

#include "api/e2b/envd.h"
#include "api/e2b/handlers.h"
#include "api/e2b/rpc.h"
#include "base/alloc.h"
#include "base/fiber.h"
#include "control/sessions/file_changes.h"

#define WATCHERS_PER_SANDBOX 64
#define EVENT_BYTES_MAX MIB(4)
#define MARK_TIMEOUT SECONDS(30)
#define ABANDONED_AFTER HOURS(24)

struct folder_watch {
	struct file_link link;
	struct path root, user;
	bool is_recursive, shows_entries;
};

static void folder_watch_clear(struct folder_watch *watch)
{
	file_link_clear(&watch->link);
}

static int begin(struct e2b_call *call, struct folder_watch *watch, struct error *err)
{
	struct file_info folder;
	watch->link = (struct file_link){ .user = watch->user.text, .is_passive = true };
	if (envd_open_files(call, &watch->link, err) < 0 ||
	    envd_find_folder(&watch->link, watch->root.text, &folder, err) < 0)
		return -1;
	watch->root = folder.path;
	return changes_watch(&watch->link, watch->root.text, watch->is_recursive, err);
}

static int begin_as_asked(struct e2b_call *call, struct folder_watch *watch, struct error *err)
{
	const char *path;
	if (envd_read_path(call, "path", &path, err) < 0 ||
	    member_bool(call->body, "recursive", &watch->is_recursive, err) < 0 ||
	    member_bool(call->body, "includeEntry", &watch->shows_entries, err) < 0)
		return -1;
	watch->root = path_of("%s", path);
	watch->user = path_of("%s", buffer_text(&call->user));
	return begin(call, watch, err);
}

static void add_events(const struct folder_watch *watch, const struct file_change *change,
		       json_t *events)
{
	static const struct {
		enum change_kind kind;
		const char *type;
	} types[] = {
		{ CHANGE_CREATED, "EVENT_TYPE_CREATE" }, { CHANGE_CHMOD, "EVENT_TYPE_CHMOD" },
		{ CHANGE_MODIFIED, "EVENT_TYPE_WRITE" }, { CHANGE_RENAMED, "EVENT_TYPE_RENAME" },
		{ CHANGE_REMOVED, "EVENT_TYPE_REMOVE" },
	};
	struct file_info info;
	const char *below = text_after(change->path, watch->root.text),
		   *name = below ? below + (*below == '/') : change->path;
	bool has_entry = watch->shows_entries && change->entry.len &&
			 file_info_read(change->entry, &info, &(struct error){ 0 }) == 0;
	FOREACH(each, types)
		if (change->kinds & each->kind)
			json_array_append_new(events,
					      json_pack("{so ss so*}", "name",
							json_text(*name ? name : "."), "type",
							each->type, "entry",
							has_entry ? envd_entry_view(&info) : NULL));
}

static int refuse_overflow(struct error *err)
{
	return error_set(err, ERR_RATE_LIMITED,
			 "there were more changes than could be kept up with");
}

int envd_watch(struct e2b_call *call, struct error *err)
{
	scoped(folder_watch) watch = { 0 };
	if (begin_as_asked(call, &watch, err) < 0 ||
	    rpc_send(call, json_pack("{s{}}", "start"), err) < 0)
		return -1;
	for (struct file_change change; !fiber_interrupted();) {
		json_auto_t *events = json_array();
		enum watch_event news = changes_next(&watch.link, rpc_patience(call), &change, err);
		if (news == WATCH_FAILED || news == WATCH_ENDED || news == WATCH_RESTARTED) {
			if (news == WATCH_ENDED)
				return 0;
			if (news == WATCH_FAILED)
				return -1;
			return refuse_overflow(err);
		}
		if (news == WATCH_CHANGE)
			add_events(&watch, &change, events);
		for (size_t i = 0; i < json_array_size(events); i++)
			if (rpc_send(call,
				     json_pack("{sO}", "filesystem", json_array_get(events, i)),
				     err) < 0)
				return -1;
		if (rpc_idle(call, "{\"keepalive\":{}}", err) < 0)
			return -1;
	}
	return error_set(err, ERR_UNAVAILABLE, "the reader has gone");
}

/* Its changes wait in the guest until they are asked for. A fiber of its own frees it. */
struct watcher {
	struct folder_watch watch;
	const struct services *services;
	struct id id, sandbox_id;
	json_t *events; /* that have been read, and not yet asked for */
	size_t event_bytes;
	int64_t asked_at;
	unsigned users;
	bool is_removed, has_ended, awaits_mark;
	struct semaphore turn;
	struct waitq removed;
	struct watcher *prev, *next;
};

static struct watcher *watchers;

static bool is_abandoned(const struct watcher *watcher)
{
	scoped(sandbox) sandbox = { 0 };
	struct error err;
	if (sandbox_find(watcher->services->db, watcher->sandbox_id.text, &sandbox, &err) < 0)
		return err.kind == ERR_NOT_FOUND;
	return now_ms() - watcher->asked_at > ABANDONED_AFTER || !e2b_state(&sandbox);
}

static void look_after(void *arg)
{
	struct watcher *watcher = arg;
	while (!(watcher->is_removed || is_abandoned(watcher)) || watcher->users)
		waitq_wait(&watcher->removed, deadline_in(SECONDS(10)));
	DL_DELETE(watchers, watcher);
	folder_watch_clear(&watcher->watch);
	json_decref(watcher->events);
	free(watcher);
}

static void enter(struct watcher *watcher)
{
	watcher->users++;
	semaphore_acquire(&watcher->turn);
}

static void leave(struct watcher *watcher)
{
	semaphore_release(&watcher->turn);
	watcher->users--;
	if (watcher->is_removed)
		waitq_wake(&watcher->removed);
}

static bool is_of(const struct watcher *watcher, const struct e2b_call *call)
{
	return !watcher->is_removed && text_equal(watcher->sandbox_id.text, call->sandbox_id.text);
}

int envd_create_watcher(struct e2b_call *call, struct error *err)
{
	size_t count = 0;
	for (const struct watcher *other = watchers; other; other = other->next)
		count += is_of(other, call);
	if (count >= WATCHERS_PER_SANDBOX)
		return error_set(err, ERR_RATE_LIMITED, "the sandbox has %d watchers",
				 WATCHERS_PER_SANDBOX);
	struct watcher *watcher = xzalloc(sizeof(*watcher));
	*watcher = (struct watcher){ .services = call->services,
				     .id = id_new("w"),
				     .sandbox_id = call->sandbox_id,
				     .asked_at = now_ms() };
	if (fiber_spawn(look_after, watcher, err) < 0) {
		free(watcher);
		return -1;
	}
	watcher->events = json_array();
	DL_APPEND(watchers, watcher);
	enter(watcher);
	int result = begin_as_asked(call, &watcher->watch, err);
	struct id id = watcher->id;
	watcher->is_removed = result < 0;
	leave(watcher);
	return result < 0 ? -1 : e2b_reply(call, 200, json_pack("{ss}", "watcherId", id.text));
}

/* Up to a mark, so that every change that was made before the call is in its answer. */
static int collect(struct watcher *watcher, struct error *err)
{
	struct file_link *link = &watcher->watch.link;
	struct file_change change;
	if (!link->connection.stream)
		return error_set(err, ERR_UNAVAILABLE, "the watch could not be started again");
	if (!watcher->awaits_mark)
		changes_mark(link);
	watcher->awaits_mark = true;
	int64_t deadline = deadline_in(MARK_TIMEOUT);
	while (watcher->awaits_mark && !watcher->has_ended &&
	       watcher->event_bytes < EVENT_BYTES_MAX) {
		enum watch_event news = changes_next(link, deadline, &change, err);
		if (news == WATCH_FAILED || news == WATCH_QUIET || news == WATCH_RESTARTED) {
			if (news == WATCH_RESTARTED)
				return refuse_overflow(err);
			return -1;
		}
		watcher->awaits_mark = news != WATCH_MARK;
		watcher->has_ended = news == WATCH_ENDED;
		if (news == WATCH_CHANGE) {
			add_events(&watcher->watch, &change, watcher->events);
			watcher->event_bytes += 256 + strlen(change.path) + change.entry.len;
		}
	}
	return 0;
}

static bool needs_reviving(const struct watcher *watcher)
{
	struct stream *stream = watcher->watch.link.connection.stream;
	return !watcher->users && !watcher->has_ended && (!stream || stream_peer_closed(stream));
}

/* One that is in use stays on the list, so the walk can go on from it. */
void envd_revive_watchers(struct e2b_call *call)
{
	for (struct watcher *watcher = watchers; watcher; watcher = watcher->next) {
		struct error err;
		if (!is_of(watcher, call) || !needs_reviving(watcher))
			continue;
		enter(watcher);
		collect(watcher, &err); /* what came before the link ended */
		folder_watch_clear(&watcher->watch);
		watcher->awaits_mark = false;
		if (begin(call, &watcher->watch, &err) < 0) {
			watcher->has_ended = err.kind == ERR_NOT_FOUND || err.kind == ERR_INVALID;
			folder_watch_clear(&watcher->watch);
		}
		http_call_ignore_hangup(call->http);
		leave(watcher);
	}
}

static struct watcher *find_watcher(const struct e2b_call *call, struct error *err)
{
	const char *id = json_get_text(call->body, "watcherId");
	for (struct watcher *watcher = watchers; watcher; watcher = watcher->next)
		if (is_of(watcher, call) && text_equal(watcher->id.text, id))
			return watcher;
	error_set(err, ERR_NOT_FOUND, "watcher with id %.64s not found", id ? id : "");
	return NULL;
}

int envd_poll_watcher(struct e2b_call *call, struct error *err)
{
	struct watcher *watcher = find_watcher(call, err);
	if (!watcher)
		return -1;
	enter(watcher);
	watcher->asked_at = now_ms();
	int result = watcher->has_ended ? 0 : collect(watcher, err);
	json_auto_t *events = json_copy(watcher->events);
	if (result == 0) {
		json_array_clear(watcher->events);
		watcher->event_bytes = 0;
	}
	leave(watcher);
	return result < 0 ? -1 : e2b_reply(call, 200, json_pack("{sO}", "events", events));
}

int envd_remove_watcher(struct e2b_call *call, struct error *err)
{
	struct watcher *watcher = find_watcher(call, err);
	if (!watcher)
		return -1;
	watcher->is_removed = true;
	waitq_wake(&watcher->removed);
	return e2b_reply(call, 200, json_object());
}
