#include "cli/audit.h"

#include <inttypes.h>

#include "base/alloc.h"
#include "base/duration.h"
#include "base/fiber.h"
#include "base/file.h"
#include "cli/commands.h"
#include "cli/connect.h"
#include "command/flags.h"
#include "command/hints.h"
#include "command/print.h"
#include "http/url.h"

#define REFUSALS_SHOWN 5
#define PAGE_MAX 1000
#define SHOWN_BEFORE_FOLLOWING 100
#define ALL UINT64_MAX

static json_t *records_of(const json_t *page)
{
	json_t *records = json_object_get(page, "data");
	return records ? json_incref(records) : json_array();
}

static json_t *fetch(struct client *client, const char *route, bool wait, struct error *err)
{
	json_auto_t *page = NULL;
	if (client_call(client, &(struct client_request){ "GET", route, .wait = wait }, &page,
			err) < 0)
		return NULL;
	return records_of(page);
}

void audit_print_refusals(struct client *client, const char *sandbox_id)
{
	struct error err;
	json_auto_t *records =
		fetch(client,
		      path_of("/v1/audit?decision=deny&order=desc&sandbox_id=%s", sandbox_id).text,
		      false, &err);
	scoped(strings) shown = { 0 };
	for (size_t i = 0; i < json_array_size(records); i++) {
		const json_t *record = json_array_get(records, i);
		const char *reason = json_get_text(record, "reason");
		if (!reason || !json_get_text(record, "rule") || strings_contain(&shown, reason))
			continue;
		if (shown.count == REFUSALS_SHOWN) {
			fprintf(stderr, "airlock: and more; see airlock audit --denied %s\n",
				sandbox_id);
			return;
		}
		strings_add(&shown, "%s", reason);
		error_set(&err, ERR_FORBIDDEN, "%s", reason);
		print_error(&err);
	}
}

static const char *text_or(const json_t *record, const char *key, const char *otherwise)
{
	const char *text = json_get_text(record, key);
	return text ? text : otherwise;
}

static void describe_dropped(const json_t *record, struct buffer *line)
{
	const json_t *dropped = json_object_get(record, "dropped");
	size_t count = json_array_size(dropped);
	if (count && json_get_int(record, "count") > 1)
		buffer_printf(line, " until %s", text_or(record, "last_time", "?"));
	for (size_t i = 0; i < count; i++)
		buffer_printf(line, "%s%s", i ? ", " : "  [not kept: ",
			      json_string_value(json_array_get(dropped, i)) ?: "?");
	if (count)
		buffer_add_text(line, "]");
}

static void print_record(const json_t *record, bool json)
{
	scoped(buffer) line = { 0 };
	if (json) {
		json_write(record, &line);
		puts(buffer_text(&line));
		return;
	}
	const char *sandbox = text_or(record, "sandbox_id", "");
	const char *short_id = sandbox + strlen(sandbox) - lesser(strlen(sandbox), 12);
	buffer_printf(&line, "%s  %s  %-5s  %-6s  ", text_or(record, "time", ""), short_id,
		      text_or(record, "decision", ""), text_or(record, "kind", ""));
	if (json_get_text(record, "method"))
		buffer_printf(&line, "%s ", json_get_text(record, "method"));
	buffer_add_text(&line, text_or(record, "host", "-"));
	if (json_get_int(record, "port") && !text_equal(json_get_text(record, "kind"), "dns"))
		buffer_printf(&line, ":%" PRId64, json_get_int(record, "port"));
	buffer_add_text(&line, text_or(record, "path", ""));
	if (json_get_text(record, "secret_name"))
		buffer_printf(&line, "  $%s", json_get_text(record, "secret_name"));
	if (json_get_int(record, "count") > 1)
		buffer_printf(&line, "  x%" PRId64, json_get_int(record, "count"));
	describe_dropped(record, &line);
	const char *ground = text_or(record, "reason", text_or(record, "rule", "-"));
	auto_free char *hinted = hint_for_cli(ground, short_id);
	buffer_printf(&line, "  (%s)", hinted);
	print_line(buffer_text(&line));
}

/* The records that a route selects, on their way to the output. */
struct listing {
	struct client *client;
	const char *route; /* which ends with `?` or `&` */
	bool json;
	struct id last; /* the newest that has been dealt with */
};

/* `cursor` is "" for the first page. It becomes the next page's, and "" after the last. */
static json_t *fetch_page(const struct listing *listing, const char *order, uint64_t limit,
			  struct buffer *cursor, struct error *err)
{
	auto_free char *target = xformat("%sorder=%s&limit=%" PRIu64 "&cursor=%s", listing->route,
					 order, limit, buffer_text(cursor));
	json_auto_t *page = NULL;
	if (client_call(listing->client, &(struct client_request){ "GET", target }, &page, err) < 0)
		return NULL;
	buffer_clear(cursor);
	url_encode(text_or(page, "next_cursor", ""), cursor);
	return records_of(page);
}

static void print_page(struct listing *listing, const json_t *records)
{
	for (size_t i = 0; i < json_array_size(records); i++) {
		print_record(json_array_get(records, i), listing->json);
		text_copy(listing->last.text, text_or(json_array_get(records, i), "id", ""));
	}
}

static int print_all(struct listing *listing, struct error *err)
{
	scoped(buffer) cursor = { 0 };
	do {
		json_auto_t *records = fetch_page(listing, "asc", PAGE_MAX, &cursor, err);
		if (!records)
			return -1;
		print_page(listing, records);
	} while (cursor.len && fflush(stdout) == 0);
	return 0;
}

static int print_latest(struct listing *listing, uint64_t count, struct error *err)
{
	json_auto_t *newest_first = json_array();
	scoped(buffer) cursor = { 0 };
	do { /* with a count of 0 too, a follower needs the newest record's id */
		uint64_t missing = greater(count, 1) - json_array_size(newest_first);
		json_auto_t *records =
			fetch_page(listing, "desc", lesser(missing, PAGE_MAX), &cursor, err);
		if (!records)
			return -1;
		json_array_extend(newest_first, records);
	} while (cursor.len && json_array_size(newest_first) < count);

	if (cursor.len && count)
		fprintf(stderr,
			"airlock: earlier records are left out; --tail or --since shows more\n");
	text_copy(listing->last.text, text_or(json_array_get(newest_first, 0), "id", ""));
	for (size_t i = lesser(json_array_size(newest_first), count); i-- > 0;)
		print_record(json_array_get(newest_first, i), listing->json);
	return 0;
}

static int follow(struct listing *listing, struct error *err)
{
	while (fflush(stdout) == 0) {
		auto_free char *target = xformat("%slimit=%d&after=%s", listing->route, PAGE_MAX,
						 listing->last.text);
		json_auto_t *records = fetch(listing->client, target, true, err);
		if (!records && !(client_may_retry(err) && fiber_sleep(SECONDS(1))))
			return -1;
		print_page(listing, records);
	}
	return 0;
}

static void add_parameter(struct buffer *route, const char *name, const char *value)
{
	if (!value)
		return;
	buffer_printf(route, "%s=", name);
	url_encode(value, route);
	buffer_add_text(route, "&");
}

static int add_since(struct buffer *route, const char *since, struct error *err)
{
	int64_t ago, when;
	if (duration_parse(since, &ago))
		when = greater(wall_ms() - ago, 0);
	else if (!timestamp_parse(since, &when))
		return error_set(err, ERR_INVALID,
				 "--since takes a duration, such as 10m, 2h or 1d, or a time, such "
				 "as 2026-01-31T12:00:00Z");
	add_parameter(route, "since", timestamp_of(when).text);
	return 0;
}

/* A name means the sandbox that has it. If none does, it means all that had it. */
static int add_sandbox(struct buffer *route, struct client *client, const char *name,
		       struct error *err)
{
	struct id id;
	if (find_sandbox(client, name, &id, err) == 0) {
		add_parameter(route, "sandbox_id", id.text);
		return 0;
	}
	if (err->kind != ERR_NOT_FOUND || !*name)
		return -1;
	scoped(buffer) probe = { 0 };
	buffer_add_text(&probe, "/v1/audit?");
	add_parameter(&probe, "sandbox", name);
	buffer_add_text(&probe, "order=desc&limit=1");
	json_auto_t *records = fetch(client, buffer_text(&probe), false, err);
	if (!records)
		return -1;
	if (!json_array_size(records))
		return error_set(err, ERR_NOT_FOUND,
				 "no such sandbox, and no records of a deleted one: %s", name);
	add_parameter(route, "sandbox", name);
	return 0;
}

int audit_main(char **argv)
{
	const char *host = NULL, *secret = NULL, *kind = NULL, *since = NULL;
	bool json = false, denied = false, following = false;
	uint64_t count = ALL;
	const struct flag own[] = {
		{ "follow", 'f', NULL, "Go on with new records", .on = &following },
		{ "tail", 'n', "N", "Only the latest N (default: all, or 100 with --follow)",
		  .number = &count },
		{ "since", 0, "TIME", "Only from then on: 10m, 2h, 1d, or an RFC 3339 time",
		  .text = &since },
		{ "denied", 0, NULL, "Only refusals", .on = &denied },
		{ "host", 0, "HOST", "Only this host", .text = &host },
		{ "secret", 0, "NAME", "Only uses of this secret", .text = &secret },
		{ "kind", 0, "KIND", "Only dns, tcp, udp, http or secret", .text = &kind },
		{ "json", 0, NULL, "Print JSON, a record a line", .on = &json },
		{ 0 },
	};
	const struct usage usage = {
		.synopsis = "audit [FLAG...] [SANDBOX]",
		.about = "Shows what sandboxes were allowed and denied, and which secrets they "
			 "used.\nSANDBOX may have been deleted.",
		.tables = { own },
		.max_operands = 1,
	};
	flags_parse(&usage, argv);

	if (following && count == ALL && !since)
		count = SHOWN_BEFORE_FOLLOWING;

	struct error err;
	scoped(buffer) route = { 0 };
	buffer_add_text(&route, "/v1/audit?");
	add_parameter(&route, "decision", denied ? "deny" : NULL);
	add_parameter(&route, "host", host);
	add_parameter(&route, "secret", secret);
	add_parameter(&route, "kind", kind);
	if (since && add_since(&route, since, &err) < 0)
		return fail(&err, 1);
	owned(client) client = connect_to_server(&err);
	if (!client || (argv[0] && add_sandbox(&route, client, argv[0], &err) < 0))
		return fail(&err, 1);

	struct listing listing = { client, buffer_text(&route), json };
	int result = count == ALL ? print_all(&listing, &err) : print_latest(&listing, count, &err);
	if (result == 0 && following)
		result = follow(&listing, &err);
	return result < 0 ? fail(&err, 1) : 0;
}
