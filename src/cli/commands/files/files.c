/* files ls, stat, cat, write, mkdir, rm, mv, watch, track, untrack and changed. */
#include <stdio.h>
#include <unistd.h>

#include "base/file.h"
#include "cli/commands/commands.h"
#include "cli/requests/remote_path.h"
#include "command/print.h"

#define SILENCE_TIMEOUT MINUTES(1)
#define PAGE_ENTRIES 10000
#define ENTRIES_MAX 1000000 /* a guest could go on for ever */

/* Reads the command line, whose first operand is SANDBOX:PATH. `own` may be NULL. */
static int parse_and_connect(const char *synopsis, const char *about, const struct flag *own,
			     int operands, char **argv, struct remote_path *remote,
			     struct error *err)
{
	const struct usage usage = {
		.synopsis = synopsis,
		.about = about,
		.tables = { USER_FLAG(*remote), own },
		.min_operands = operands,
		.max_operands = operands,
	};
	flags_parse(&usage, argv);
	return remote_path_open(remote, argv[0], err);
}

static void print_entries(json_t *entries, bool json)
{
	static const struct table_column columns[] = {
		{ "TYPE", "file_type" },
		{ "MODE", "octal" },
		{ "UID", "owner_uid" },
		{ "SIZE", "size_bytes" },
		{ "MODIFIED", "modified_at" },
		{ "PATH", "path" },
		{ 0 },
	};
	if (json) {
		print_json(entries);
		return;
	}
	for (size_t i = 0; i < json_array_size(entries); i++) {
		json_t *entry = json_array_get(entries, i);
		unsigned mode = (unsigned)json_get_int(entry, "mode");
		json_object_set_new(entry, "octal", json_sprintf("%04o", mode));
	}
	print_table(entries, columns);
}

/* One level comes in pages. The server refuses a deeper list that is too long for one reply. */
static int list_entries(const struct remote_path *remote, uint64_t depth, json_t *entries,
			struct error *err)
{
	json_auto_t *page = NULL;
	do {
		json_t *body = json_pack("{sI sO*}", "depth", (json_int_t)depth, "cursor",
					 json_object_get(page, "next_cursor"));
		if (depth == 1)
			json_object_set_new(body, "limit", json_integer(PAGE_ENTRIES));
		json_decref(take(page));
		if (remote_call(remote, "files:list", body, &page, err) < 0)
			return -1;
		json_array_extend(entries, json_object_get(page, "entries"));
		if (json_array_size(entries) > ENTRIES_MAX)
			return error_set(err, ERR_TOO_LARGE, "the folder has over %d entries",
					 ENTRIES_MAX);
	} while (json_get_text(page, "next_cursor"));
	return 0;
}

int files_ls_main(char **argv)
{
	scoped(remote_path) remote = { 0 };
	json_auto_t *entries = json_array();
	struct error err;
	bool json = false;
	uint64_t depth = 1;
	const struct flag *own =
		FLAGS({ "depth", 0, "N", "How many levels (default: 1)", .number = &depth },
		      { "json", 0, NULL, "Print JSON", .on = &json });
	if (parse_and_connect("files ls [FLAG...] SANDBOX:FOLDER", "Lists a folder.", own, 1, argv,
			      &remote, &err) < 0 ||
	    list_entries(&remote, depth, entries, &err) < 0)
		return fail(&err, 1);
	print_entries(entries, json);
	return 0;
}

int files_stat_main(char **argv)
{
	scoped(remote_path) remote = { 0 };
	json_auto_t *reply = NULL;
	struct error err;
	if (parse_and_connect("files stat [FLAG...] SANDBOX:PATH", "Describes a file, as JSON.",
			      NULL, 1, argv, &remote, &err) < 0 ||
	    remote_call(&remote, "files:stat", json_object(), &reply, &err) < 0)
		return fail(&err, 1);
	print_json(json_object_get(reply, "entry"));
	return 0;
}

int files_cat_main(char **argv)
{
	scoped(remote_path) remote = { 0 };
	scoped(buffer) route = { 0 };
	scoped(client_response) response = { 0 };
	struct error err;
	if (parse_and_connect("files cat [FLAG...] SANDBOX:FILE", "Prints a file.", NULL, 1, argv,
			      &remote, &err) < 0)
		return fail(&err, 1);
	remote_target(&remote, "content", remote.path, &route);
	struct byte_source body = client_body(&response);
	struct byte_sink out = sink_of_fd(&(int){ STDOUT_FILENO });
	struct client_request request = { "GET", buffer_text(&route) };
	if (client_open(remote.client, &request, &response, &err) < 0 ||
	    flow_copy(&body, &out, &err) < 0)
		return fail(&err, 1);
	return 0;
}

int files_write_main(char **argv)
{
	scoped(remote_path) remote = { 0 };
	scoped(buffer) route = { 0 };
	struct error err;
	bool append = false;
	const struct flag *own = FLAGS({ "append", 'a', NULL, "Add to its end", .on = &append });
	if (parse_and_connect(
		    "files write [FLAG...] SANDBOX:FILE",
		    "Writes standard input to a file, all or nothing. Missing folders are made.",
		    own, 1, argv, &remote, &err) < 0)
		return fail(&err, 1);
	remote_target(&remote, "content", remote.path, &route);
	buffer_printf(&route, "&parents=true&append=%s", append ? "true" : "false");
	struct client_request request = { "PUT", buffer_text(&route),
					  .produce = produce_standard_input,
					  .timeout = FILE_CALL_TIMEOUT };
	if (client_call(remote.client, &request, NULL, &err) < 0)
		return fail(&err, 1);
	return 0;
}

int files_mkdir_main(char **argv)
{
	scoped(remote_path) remote = { 0 };
	struct error err;
	if (parse_and_connect("files mkdir [FLAG...] SANDBOX:FOLDER",
			      "Makes a folder, and those above it.", NULL, 1, argv, &remote,
			      &err) < 0 ||
	    remote_call(&remote, "files:mkdir", json_object(), NULL, &err) < 0)
		return fail(&err, 1);
	return 0;
}

int files_rm_main(char **argv)
{
	scoped(remote_path) remote = { 0 };
	struct error err;
	bool recursive = false;
	const struct flag *own =
		FLAGS({ "recursive", 'r', NULL, "With all that is in it", .on = &recursive });
	if (parse_and_connect("files rm [FLAG...] SANDBOX:PATH",
			      "Removes a file or folder, if it is there.", own, 1, argv, &remote,
			      &err) < 0 ||
	    remote_call(&remote, "files:remove", json_pack("{sb}", "recursive", recursive), NULL,
			&err) < 0)
		return fail(&err, 1);
	return 0;
}

int files_mv_main(char **argv)
{
	scoped(remote_path) remote = { 0 };
	struct error err;
	if (parse_and_connect("files mv [FLAG...] SANDBOX:PATH NEW_PATH",
			      "Renames a file or folder.", NULL, 2, argv, &remote, &err) < 0)
		return fail(&err, 1);
	/* NEW_PATH may repeat the sandbox or the volume. */
	size_t prefix = strcspn(argv[0], ":") + 1;
	bool has_prefix = strncmp(argv[0], argv[1], prefix) == 0;
	json_t *body = json_object();
	set_path(body, "old_path", remote.path);
	set_path(body, "new_path", argv[1] + (has_prefix ? prefix : 0));
	if (remote_call(&remote, "files:rename", body, NULL, &err) < 0)
		return fail(&err, 1);
	return 0;
}

/* `event` is NULL for a message that is no JSON. */
static int print_change(const json_t *event, bool json, struct error *err)
{
	const char *type = json_get_text(event, "type");
	const char *kind = json_get_text(event, "kind");
	const char *path = json_get_text(event, "path");
	if (text_equal(type, "error")) {
		const char *message = json_get_text(event, "message");
		return error_set(err, ERR_PRECONDITION, "%s",
				 message ? message : "the watch failed");
	}
	scoped(buffer) line = { 0 };
	if (json && event)
		json_write(event, &line);
	else if (kind && path)
		buffer_printf(&line, "%-8s %s", kind, path);
	else if (text_equal(type, "resync_required"))
		fputs("airlock: some changes may have been missed\n", stderr);
	if (line.len)
		print_line(buffer_text(&line));
	if (fflush(stdout) != 0)
		return error_sys(err, "write");
	return 0;
}

static int print_changes(struct websocket *socket, bool json, struct error *err)
{
	for (;;) {
		struct websocket_message message;
		int got = websocket_next(socket, &message, SILENCE_TIMEOUT, err);
		if (got < 0)
			return -1;
		if (!got)
			return 0;
		json_auto_t *event = json_parse(message.data, err);
		if (print_change(event, json, err) < 0)
			return -1;
	}
}

int files_watch_main(char **argv)
{
	scoped(remote_path) remote = { 0 };
	scoped(client_response) response = { 0 };
	json_auto_t *session = NULL;
	struct error err;
	bool json = false, recursive = false;
	const struct flag *own =
		FLAGS({ "recursive", 'r', NULL, "The folders in it too", .on = &recursive },
		      { "json", 0, NULL, "Print JSON", .on = &json });
	if (parse_and_connect("files watch [FLAG...] SANDBOX:PATH",
			      "Prints changes as they happen.", own, 1, argv, &remote, &err) < 0 ||
	    remote_call(&remote, "file-watch-sessions", json_pack("{sb}", "recursive", recursive),
			&session, &err) < 0)
		return fail(&err, 1);
	const json_t *attach = json_object_get(session, "attach");
	if (client_open_socket(remote.client, json_get_text(attach, "url"),
			       json_get_text(attach, "token"), &response, &err) < 0 ||
	    print_changes(response.socket, json, &err) < 0)
		return fail(&err, 1);
	return 0;
}

int files_track_main(char **argv)
{
	scoped(remote_path) remote = { 0 };
	scoped(strings) excludes = { 0 };
	struct error err;
	const struct flag *own =
		FLAGS({ "exclude", 0, "PATTERN", "Leave these out, such as node_modules",
			.list = &excludes });
	if (parse_and_connect(
		    "files track [FLAG...] SANDBOX:FOLDER",
		    "Starts to record what changes in a folder, instead of any earlier one.", own,
		    1, argv, &remote, &err) < 0)
		return fail(&err, 1);
	json_auto_t *patterns = json_array();
	for (size_t i = 0; i < excludes.count; i++)
		json_array_append_new(patterns, json_text_or_null(excludes.items[i]));
	json_t *body = json_pack("{s[o] sO sb}", "roots", json_text_or_null(remote.path),
				 "exclude_globs", patterns, "use_default_excludes", false);
	if (remote_call(&remote, "files:changes_enable", body, NULL, &err) < 0)
		return fail(&err, 1);
	return 0;
}

int files_untrack_main(char **argv)
{
	scoped(remote_path) remote = { 0 };
	struct error err;
	const struct usage usage = {
		.synopsis = "files untrack SANDBOX",
		.about = "Stops recording changes.",
		.min_operands = 1,
		.max_operands = 1,
	};
	flags_parse(&usage, argv);
	struct path operand = path_of("%s:", argv[0]);
	if (remote_path_open(&remote, operand.text, &err) < 0 ||
	    remote_call(&remote, "files:changes_disable", json_object(), NULL, &err) < 0)
		return fail(&err, 1);
	return 0;
}

int files_changed_main(char **argv)
{
	scoped(remote_path) remote = { 0 };
	json_auto_t *reply = NULL;
	struct error err;
	bool json = false;
	const struct usage usage = {
		.synopsis = "files changed [FLAG...] SANDBOX",
		.about = "Lists what has changed since `files track`.",
		.tables = { JSON_FLAG(json) },
		.min_operands = 1,
		.max_operands = 1,
	};
	flags_parse(&usage, argv);
	struct path operand = path_of("%s:", argv[0]);
	if (remote_path_open(&remote, operand.text, &err) < 0 ||
	    remote_call(&remote, "files:modified", json_object(), &reply, &err) < 0)
		return fail(&err, 1);
	if (json) {
		print_json(reply);
		return 0;
	}

	if (!json_get_bool(reply, "monitoring_enabled")) {
		error_set(&err, ERR_PRECONDITION,
			  "nothing is tracked; start with `airlock files track`");
		return fail(&err, 1);
	}
	if (json_get_bool(reply, "overflowed"))
		fputs("airlock: there were more changes than are kept\n", stderr);
	static const struct table_column columns[] = {
		{ "CHANGES", "kinds" },
		{ "LAST", "last_modified_at" },
		{ "PATH", "path" },
		{ 0 },
	};
	print_table(json_object_get(reply, "files"), columns);
	return 0;
}
