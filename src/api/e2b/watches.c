/* envd's watches of a folder: as a stream, or as a watcher that is asked now and then. */
#include "api/e2b/envd.h"
#include "api/e2b/handlers.h"
#include "api/e2b/rpc.h"
#include "base/fiber.h"
#include "control/sessions/watchers.h"

static int read_spec(const struct e2b_call *call, struct folder_watch_spec *spec, struct error *err)
{
	const char *path;
	if (envd_read_path(call, "path", &path, err) < 0 ||
	    member_bool(call->body, "recursive", &spec->is_recursive, err) < 0 ||
	    member_bool(call->body, "includeEntry", &spec->shows_entries, err) < 0)
		return -1;
	spec->path = path_of("%s", path);
	spec->user = path_of("%s", buffer_text(&call->user));
	return 0;
}

/* A change of several kinds is one event for each. */
static void add_events(void *events, const struct folder_change *change)
{
	static const struct {
		enum change_kind kind;
		const char *type;
	} types[] = {
		{ CHANGE_CREATED, "EVENT_TYPE_CREATE" }, { CHANGE_CHMOD, "EVENT_TYPE_CHMOD" },
		{ CHANGE_MODIFIED, "EVENT_TYPE_WRITE" }, { CHANGE_RENAMED, "EVENT_TYPE_RENAME" },
		{ CHANGE_REMOVED, "EVENT_TYPE_REMOVE" },
	};
	FOREACH(each, types) {
		if (!(change->kinds & each->kind))
			continue;
		json_t *entry = change->entry ? envd_entry_view(change->entry) : NULL;
		json_t *event = json_pack("{so ss so*}", "name", json_text(change->name), "type",
					  each->type, "entry", entry);
		json_array_append_new(events, event);
	}
}

static int send_change(struct e2b_call *call, const struct folder_watch *watch,
		       const struct file_change *change, struct error *err)
{
	json_auto_t *events = json_array();
	folder_watch_describe(watch, change, add_events, events);
	for (size_t i = 0; i < json_array_size(events); i++) {
		json_t *message = json_pack("{sO}", "filesystem", json_array_get(events, i));
		if (rpc_send(call, message, err) < 0)
			return -1;
	}
	return 0;
}

int envd_watch(struct e2b_call *call, struct error *err)
{
	scoped(folder_watch) watch = { 0 };
	if (read_spec(call, &watch.spec, err) < 0 ||
	    folder_watch_open(&watch, call->services->connections, &call->caller, call->sandbox->id,
			      err) < 0 ||
	    rpc_send(call, json_pack("{s{}}", "start"), err) < 0)
		return -1;
	while (!fiber_interrupted()) {
		struct file_change change;
		enum watch_event event =
			folder_watch_next(&watch, rpc_wait_deadline(call), &change, err);
		if (event == WATCH_FAILED)
			return -1;
		if (event == WATCH_ENDED)
			return 0;
		if (event == WATCH_CHANGE && send_change(call, &watch, &change, err) < 0)
			return -1;
		if (rpc_idle(call, "{\"keepalive\":{}}", err) < 0)
			return -1;
	}
	return error_set(err, ERR_UNAVAILABLE, "the reader has gone");
}

void envd_reopen_watchers(struct e2b_call *call)
{
	struct watchers *watchers = call->services->watchers;
	if (!watchers_need_reopening(watchers, call->sandbox))
		return;
	http_call_interrupt_on_hangup(call->http);
	watchers_reopen(watchers, &call->caller, call->sandbox);
	http_call_ignore_hangup(call->http);
}

int envd_create_watcher(struct e2b_call *call, struct error *err)
{
	struct folder_watch_spec spec = { 0 };
	if (read_spec(call, &spec, err) < 0)
		return -1;
	http_call_interrupt_on_hangup(call->http);
	struct id id;
	if (watchers_create(call->services->watchers, &call->caller, call->sandbox, &spec, &id,
			    err) < 0)
		return -1;
	return e2b_reply(call, 200, json_pack("{ss}", "watcherId", id.text));
}

static const char *watcher_id(const struct e2b_call *call)
{
	const char *id = json_get_text(call->body, "watcherId");
	return id ? id : "";
}

int envd_poll_watcher(struct e2b_call *call, struct error *err)
{
	json_auto_t *events = json_array();
	if (watchers_poll(call->services->watchers, call->sandbox, watcher_id(call), add_events,
			  events, err) < 0)
		return -1;
	return e2b_reply(call, 200, json_pack("{sO}", "events", events));
}

int envd_remove_watcher(struct e2b_call *call, struct error *err)
{
	if (watchers_remove(call->services->watchers, call->sandbox, watcher_id(call), err) < 0)
		return -1;
	return e2b_reply(call, 200, json_object());
}
