#include "control/sessions/watchers.h"

#include <utlist.h>

#include "base/alloc.h"
#include "base/fiber.h"
#include "http/url.h"
#include "store/tables/sandboxes/watchers.h"

#define WATCHERS_PER_SANDBOX 64
#define BACKLOG_BYTES_MAX MIB(4)
#define BYTES_PER_CHANGE 256 /* beside its path and its entry */
#define MARK_TIMEOUT SECONDS(30)
#define KEPT_UNASKED HOURS(24)
#define RENEWED_AT_MOST_EVERY MINUTES(1)
#define RECORD_CHECKED_EVERY SECONDS(10)

/* A change that has been read from the guest, and not yet asked for. */
struct held_change {
	char *path;
	unsigned kinds;
	struct buffer entry;
	struct held_change *prev, *next;
};

/* A fiber of its own frees it, once its record has gone and nobody uses it. */
struct watcher {
	struct watchers *owner;
	struct id id, sandbox_id;
	struct folder_watch watch;
	struct held_change *backlog;
	size_t backlog_bytes;
	unsigned users;
	bool is_removed;
	bool has_ended; /* its folder has gone */
	bool has_gap;   /* another server held it before, and its changes since are lost */
	bool awaits_mark;
	struct semaphore turn;
	struct waitq released;
	struct watcher *prev, *next;
};

struct watchers {
	struct db *db;
	struct connections *connections;
	struct watcher *all;
};

struct watchers *watchers_new(struct db *db, struct connections *connections)
{
	struct watchers *watchers = xzalloc(sizeof(*watchers));
	*watchers = (struct watchers){ db, connections };
	return watchers;
}

static void hold_change(struct watcher *watcher, const struct file_change *change)
{
	struct held_change *held = xzalloc(sizeof(*held));
	held->path = xstrdup(change->path);
	held->kinds = change->kinds;
	if (watcher->watch.spec.shows_entries && change->entry.len)
		buffer_add(&held->entry, change->entry);
	DL_APPEND(watcher->backlog, held);
	watcher->backlog_bytes += BYTES_PER_CHANGE + strlen(change->path) + change->entry.len;
}

static void drop_backlog(struct watcher *watcher)
{
	for (struct held_change *held = take(watcher->backlog), *next; held; held = next) {
		next = held->next;
		free(held->path);
		buffer_clear(&held->entry);
		free(held);
	}
	watcher->backlog_bytes = 0;
}

static bool record_has_gone(const struct watcher *watcher)
{
	scoped(watcher_record) record = { 0 };
	struct error err;
	if (watcher_record_find(watcher->owner->db, watcher->id.text, &record, &err) == 0)
		return false;
	return err.kind == ERR_NOT_FOUND;
}

/* A watcher that is being created has a user, and no record yet. */
static void free_when_removed(void *arg)
{
	struct watcher *watcher = arg;
	while (!watcher->is_removed || watcher->users) {
		waitq_wait(&watcher->released, deadline_in(RECORD_CHECKED_EVERY));
		if (!watcher->is_removed && !watcher->users && record_has_gone(watcher))
			watcher->is_removed = true;
	}
	DL_DELETE(watcher->owner->all, watcher);
	folder_watch_clear(&watcher->watch);
	drop_backlog(watcher);
	free(watcher);
}

static struct watcher *add_watcher(struct watchers *watchers, const char *sandbox_id,
				   const char *id, const struct folder_watch_spec *spec,
				   struct error *err)
{
	auto_free struct watcher *watcher = xzalloc(sizeof(*watcher));
	watcher->owner = watchers;
	watcher->watch.spec = *spec;
	text_copy(watcher->id.text, id);
	text_copy(watcher->sandbox_id.text, sandbox_id);
	if (fiber_spawn(free_when_removed, watcher, err) < 0)
		return NULL;
	DL_APPEND(watchers->all, watcher);
	return take(watcher);
}

static void acquire(struct watcher *watcher)
{
	watcher->users++;
	semaphore_acquire(&watcher->turn);
}

static void release(struct watcher *watcher)
{
	semaphore_release(&watcher->turn);
	watcher->users--;
	if (watcher->is_removed)
		waitq_wake(&watcher->released);
}

static bool belongs_to(const struct watcher *watcher, const struct sandbox *sandbox)
{
	return !watcher->is_removed && text_equal(watcher->sandbox_id.text, sandbox->id);
}

static struct watcher *find(const struct watchers *watchers, const struct sandbox *sandbox,
			    const char *id)
{
	for (struct watcher *watcher = watchers->all; watcher; watcher = watcher->next)
		if (belongs_to(watcher, sandbox) && text_equal(watcher->id.text, id))
			return watcher;
	return NULL;
}

static int refuse_unknown(const char *id, struct error *err)
{
	return error_set(err, ERR_NOT_FOUND, "watcher with id %.64s not found", id);
}

static int begin_change(struct transaction *transaction, const struct watcher *watcher,
			enum durability durability, struct error *err)
{
	return transaction_begin(transaction, watcher->owner->db, durability,
				 watcher->sandbox_id.text, err);
}

static int store_record(const struct watcher *watcher, struct error *err)
{
	const struct folder_watch_spec *spec = &watcher->watch.spec;
	scoped(buffer) path = { 0 };
	url_encode(spec->path.text, &path);
	scoped(watcher_record) record = {
		.path = xstrdup(buffer_text(&path)),
		.user = xstrdup(spec->user.text),
		.is_recursive = spec->is_recursive,
		.shows_entries = spec->shows_entries,
		.expires_at = wall_ms() + KEPT_UNASKED,
	};
	text_copy(record.id, watcher->id.text);
	text_copy(record.sandbox_id, watcher->sandbox_id.text);

	scoped(transaction) transaction = { 0 };
	if (begin_change(&transaction, watcher, DURABLE, err) < 0 ||
	    watcher_record_put(watcher->owner->db, &record, err) < 0)
		return -1;
	return transaction_commit(&transaction, err);
}

static int open_watch(struct watcher *watcher, const struct caller *caller, struct error *err)
{
	return folder_watch_open(&watcher->watch, watcher->owner->connections, caller,
				 watcher->sandbox_id.text, err);
}

int watchers_create(struct watchers *watchers, const struct caller *caller,
		    const struct sandbox *sandbox, const struct folder_watch_spec *spec,
		    struct id *id, struct error *err)
{
	size_t count = 0;
	for (const struct watcher *other = watchers->all; other; other = other->next)
		count += belongs_to(other, sandbox);
	if (count >= WATCHERS_PER_SANDBOX)
		return error_set(err, ERR_RATE_LIMITED, "the sandbox has %d watchers",
				 WATCHERS_PER_SANDBOX);

	*id = id_new("w");
	struct watcher *watcher = add_watcher(watchers, sandbox->id, id->text, spec, err);
	if (!watcher)
		return -1;
	acquire(watcher);
	int result = open_watch(watcher, caller, err);
	if (result == 0)
		result = store_record(watcher, err);
	watcher->is_removed = result < 0;
	release(watcher);
	return result;
}

/* Reads up to a mark, which comes back after every change that was made before it. */
static int collect(struct watcher *watcher, struct error *err)
{
	struct file_link *link = &watcher->watch.link;
	if (!link->connection.stream)
		return error_set(err, ERR_UNAVAILABLE, "the watch could not be started again");
	if (!watcher->awaits_mark)
		changes_mark(link);
	watcher->awaits_mark = true;

	int64_t deadline = deadline_in(MARK_TIMEOUT);
	while (watcher->awaits_mark && !watcher->has_ended &&
	       watcher->backlog_bytes < BACKLOG_BYTES_MAX) {
		struct file_change change;
		enum watch_event event = folder_watch_next(&watcher->watch, deadline, &change, err);
		if (event == WATCH_FAILED || event == WATCH_QUIET)
			return -1;
		watcher->awaits_mark = event != WATCH_MARK;
		watcher->has_ended = event == WATCH_ENDED;
		if (event == WATCH_CHANGE)
			hold_change(watcher, &change);
	}
	return 0;
}

static void take_up(struct watchers *watchers, const struct watcher_record *record)
{
	scoped(buffer) path = { 0 };
	url_decode(bytes_of_text(record->path), &path);
	const struct folder_watch_spec spec = {
		.path = path_of("%s", buffer_text(&path)),
		.user = path_of("%s", record->user),
		.is_recursive = record->is_recursive,
		.shows_entries = record->shows_entries,
	};
	struct watcher *watcher =
		add_watcher(watchers, record->sandbox_id, record->id, &spec, &(struct error){ 0 });
	if (watcher)
		watcher->has_gap = true;
}

static bool needs_reopening(const struct watcher *watcher, const struct sandbox *sandbox)
{
	if (!belongs_to(watcher, sandbox) || watcher->users || watcher->has_ended)
		return false;
	struct stream *stream = watcher->watch.link.connection.stream;
	return !stream || stream_peer_closed(stream);
}

/* What fails here is tried again before the next use. */
bool watchers_need_reopening(struct watchers *watchers, const struct sandbox *sandbox)
{
	scoped(records) stored = { 0 };
	if (watcher_record_list(watchers->db, sandbox->id, &stored, &(struct error){ 0 }) == 0) {
		const struct watcher_record *records = stored.items;
		for (size_t i = 0; i < stored.count; i++)
			if (!find(watchers, sandbox, records[i].id))
				take_up(watchers, &records[i]);
	}
	for (const struct watcher *watcher = watchers->all; watcher; watcher = watcher->next)
		if (needs_reopening(watcher, sandbox))
			return true;
	return false;
}

static void reopen(struct watcher *watcher, const struct caller *caller)
{
	struct error err;
	collect(watcher, &err); /* what came before the link ended */
	folder_watch_clear(&watcher->watch);
	watcher->awaits_mark = false;
	if (open_watch(watcher, caller, &err) == 0)
		return;
	watcher->has_ended = err.kind == ERR_NOT_FOUND || err.kind == ERR_INVALID;
	folder_watch_clear(&watcher->watch);
}

/* A watcher that is in use stays on the list, so the walk can go on from it. */
void watchers_reopen(struct watchers *watchers, const struct caller *caller,
		     const struct sandbox *sandbox)
{
	for (struct watcher *watcher = watchers->all; watcher; watcher = watcher->next) {
		if (!needs_reopening(watcher, sandbox))
			continue;
		acquire(watcher);
		reopen(watcher, caller);
		release(watcher);
	}
}

/* The record decides whether a watcher exists: it may have been removed on another node. */
static int renew_record(const struct watcher *watcher, struct error *err)
{
	struct db *db = watcher->owner->db;
	scoped(watcher_record) record = { 0 };
	if (watcher_record_find(db, watcher->id.text, &record, err) < 0) {
		if (err->kind == ERR_NOT_FOUND)
			return refuse_unknown(watcher->id.text, err);
		return -1;
	}
	int64_t expires_at = wall_ms() + KEPT_UNASKED;
	if (expires_at - record.expires_at < RENEWED_AT_MOST_EVERY)
		return 0;

	/* A poll is not refused for a renewal that fails, as on a full disk. */
	scoped(transaction) transaction = { 0 };
	struct error ignored;
	if (begin_change(&transaction, watcher, LAZY, &ignored) == 0 &&
	    watcher_record_set_expiry(db, record.id, expires_at, &ignored) == 0)
		transaction_commit(&transaction, &ignored);
	return 0;
}

static int poll_watcher(struct watcher *watcher, folder_change_visitor *visit, void *context,
			struct error *err)
{
	if (renew_record(watcher, err) < 0)
		return -1;
	if (watcher->has_gap) {
		watcher->has_gap = false;
		return error_set(err, ERR_PRECONDITION,
				 "the watcher may have missed changes, because the server "
				 "restarted or the sandbox moved; it goes on from here");
	}
	if (!watcher->has_ended && collect(watcher, err) < 0)
		return -1;
	for (const struct held_change *held = watcher->backlog; held; held = held->next) {
		const struct file_change change = { .path = held->path,
						    .kinds = held->kinds,
						    .entry = buffer_bytes(&held->entry) };
		folder_watch_describe(&watcher->watch, &change, visit, context);
		fiber_share();
	}
	drop_backlog(watcher);
	return 0;
}

int watchers_poll(struct watchers *watchers, const struct sandbox *sandbox, const char *id,
		  folder_change_visitor *visit, void *context, struct error *err)
{
	struct watcher *watcher = find(watchers, sandbox, id);
	if (!watcher)
		return refuse_unknown(id, err);
	acquire(watcher);
	int result = poll_watcher(watcher, visit, context, err);
	release(watcher);
	return result;
}

int watchers_remove(struct watchers *watchers, const struct sandbox *sandbox, const char *id,
		    struct error *err)
{
	if (!find(watchers, sandbox, id))
		return refuse_unknown(id, err);
	scoped(transaction) transaction = { 0 };
	if (transaction_begin(&transaction, watchers->db, DURABLE, sandbox->id, err) < 0 ||
	    watcher_record_remove(watchers->db, id, err) < 0 ||
	    transaction_commit(&transaction, err) < 0)
		return -1;

	struct watcher *watcher = find(watchers, sandbox, id);
	if (watcher) {
		watcher->is_removed = true;
		waitq_wake(&watcher->released);
	}
	return 0;
}
