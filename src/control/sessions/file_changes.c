#include "control/sessions/file_changes.h"

#include "control/common/limits.h"
#include "http/url.h"

#define CHANGE_BYTES_MAX MIB(48)
#define QUIET_AFTER SECONDS(10)
#define RETRY_WAIT 500
#define NS_PER_MS 1000000

void tracking_request_clear(struct tracking_request *request)
{
	strings_clear(&request->roots);
	strings_clear(&request->includes);
	strings_clear(&request->excludes);
}

static int put_list(struct buffer *fields, enum file_field field, const char *name,
		    const struct strings *list, const struct schema *schema, struct error *err)
{
	if (list->count > (size_t)schema->max)
		return error_field(err, name, "%s may have %zu items", name, (size_t)schema->max);
	for (size_t i = 0; i < list->count; i++)
		if (schema_check_text(schema->items, name, list->items[i], err) < 0)
			return -1;
	field_put_texts(fields, field, list);
	return 0;
}

static int expect_status(struct file_link *link, struct tracking_status *status, struct error *err)
{
	struct bytes fields;
	if (file_link_expect(link, FR_STATUS, &fields, err) < 0)
		return -1;
	*status = (struct tracking_status){
		.started_ms = (int64_t)(field_get_u64(fields, FF_TIME_NS) / NS_PER_MS),
		.retained_ms = (int64_t)(field_get_u64(fields, FF_RETAINED_NS) / NS_PER_MS),
		.cursor = field_get_u64(fields, FF_CURSOR),
		.overflowed = field_get_u64(fields, FF_OVERFLOWED),
	};
	return 0;
}

int changes_track(struct file_link *link, const struct tracking_request *request,
		  struct tracking_status *status, struct error *err)
{
	static const char *const noise[] = { ".git", "node_modules", "__pycache__", ".venv",
					     ".cache" };
	scoped(buffer) fields = { 0 };
	if (put_list(&fields, FF_ROOT, "roots", &request->roots, &tracked_roots_schema, err) < 0 ||
	    put_list(&fields, FF_INCLUDE, "include_globs", &request->includes,
		     &tracked_globs_schema, err) < 0 ||
	    put_list(&fields, FF_EXCLUDE, "exclude_globs", &request->excludes,
		     &tracked_globs_schema, err) < 0)
		return -1;
	FOREACH(name, noise)
		field_put_text(&fields, FF_EXCLUDE, request->default_excludes ? *name : NULL);
	file_link_ask(link, FILE_TRACK, NULL, &fields);
	link->subject = path_of("watch the roots");
	if (expect_status(link, status, err) < 0)
		return -1;
	return file_link_expect(link, FR_END, NULL, err);
}

int changes_untrack(struct file_link *link, struct error *err)
{
	file_link_ask(link, FILE_UNTRACK, NULL, NULL);
	return file_link_expect(link, FR_END, NULL, err);
}

static int read_change(struct bytes fields, struct file_change *change, struct error *err)
{
	*change = (struct file_change){
		field_get_text(fields, FF_PATH),
		field_get_text(fields, FF_ROOT),
		(unsigned)field_get_u64(fields, FF_KINDS),
		(int64_t)(field_get_u64(fields, FF_TIME_NS) / NS_PER_MS),
		field_get(fields, FF_ENTRY),
	};
	if (!change->path)
		return file_link_garbled(err);
	return 0;
}

int changes_list(struct file_link *link, const struct changes_query *query,
		 struct tracking_status *status, struct error *err)
{
	scoped(buffer) fields = { 0 };
	field_put_u64(&fields, FF_TIME_NS,
		      (uint64_t)lesser(query->since_ms, INT64_MAX / NS_PER_MS) * NS_PER_MS);
	field_put_u64(&fields, FF_CURSOR, query->cursor);
	file_link_ask(link, FILE_CHANGES, NULL, &fields);
	if (expect_status(link, status, err) < 0)
		return -1;
	struct bytes record;
	struct file_change change;
	int found;
	for (size_t count = 0, bytes = 0;
	     (found = file_link_more(link, FR_CHANGE, &record, err)) > 0;) {
		bytes += record.len;
		if (++count > FILE_CHANGES_MAX || bytes > CHANGE_BYTES_MAX ||
		    read_change(record, &change, err) < 0 || !change.root)
			return file_link_garbled(err);
		query->visit(query->context, &change);
	}
	return found;
}

int changes_watch(struct file_link *link, const char *path, bool is_recursive, struct error *err)
{
	scoped(buffer) fields = { 0 };
	field_put_u64(&fields, FF_RECURSIVE, is_recursive);
	file_link_ask(link, FILE_WATCH, path, &fields);
	return file_link_expect(link, FR_READY, NULL, err);
}

void changes_mark(struct file_link *link)
{
	field_put(&link->out, FR_READY, bytes_of("", 0));
}

enum watch_event changes_next(struct file_link *link, int64_t deadline, struct file_change *change,
			      struct error *err)
{
	struct field record;
	if (file_link_next(link, &record, deadline, err) < 0)
		return err->kind == ERR_TIMEOUT ? WATCH_QUIET : WATCH_FAILED;
	if (record.number == FR_END || record.number == FR_READY)
		return record.number == FR_END ? WATCH_ENDED : WATCH_MARK;
	if (record.number != FR_CHANGE || read_change(record.value, change, err) < 0)
		return file_link_garbled(err);
	return change->kinds & CHANGE_MISSED ? WATCH_RESTARTED : WATCH_CHANGE;
}

int file_watch_start(struct file_watch *watch, struct error *err)
{
	const struct session *session = attachment_session(watch->attachment);
	struct grant grant = grant_of_session(session);
	scoped(buffer) path = { 0 };
	grant.is_passive = true;
	url_decode(bytes_of_text(session->path), &path);
	watch->link.user = session->user;
	if (guest_connection_open(&watch->link.connection, watch->connections, &grant, err) == 0 &&
	    changes_watch(&watch->link, buffer_text(&path), session->is_recursive, err) == 0)
		return 0;
	file_watch_clear(watch);
	return -1;
}

void file_watch_clear(struct file_watch *watch)
{
	file_link_clear(&watch->link);
}

static enum watch_event restart(struct file_watch *watch, struct error *err)
{
	file_watch_clear(watch);
	for (int64_t deadline = deadline_in(QUIET_AFTER); now_ms() < deadline;) {
		if (attachment_check(watch->attachment, err) < 0)
			return WATCH_FAILED;
		if (!fiber_sleep(RETRY_WAIT))
			return error_set(err, ERR_UNAVAILABLE, "the reader has gone");
		if (file_watch_start(watch, err) == 0)
			return WATCH_RESTARTED;
		if (err->kind != ERR_UNAVAILABLE && err->kind != ERR_TIMEOUT)
			return WATCH_FAILED;
	}
	return WATCH_QUIET;
}

enum watch_event file_watch_next(struct file_watch *watch, struct file_change *change,
				 struct error *err)
{
	if (!watch->link.connection.stream)
		return restart(watch, err);
	enum watch_event event = changes_next(&watch->link, deadline_in(QUIET_AFTER), change, err);
	if (event == WATCH_MARK)
		return file_link_garbled(err);
	if (event == WATCH_FAILED && err->kind == ERR_UNAVAILABLE)
		return restart(watch, err);
	return event;
}
