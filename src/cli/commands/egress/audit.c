/* audit: lists and follows the audit log. */

#include <inttypes.h>

#include "base/alloc.h"
#include "base/fiber.h"
#include "base/file.h"
#include "cli/commands/commands.h"
#include "cli/requests/audit.h"
#include "cli/requests/body.h"
#include "cli/requests/connect.h"
#include "command/flags.h"
#include "command/hints.h"
#include "command/print.h"
#include "http/url.h"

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
	struct client_request request = { "GET", route, .wait = wait };
	if (client_call(client, &request, &page, err) < 0)
		return NULL;
	return records_of(page);
}

static const char *text_or(const json_t *record, const char *key, const char *otherwise)
{
	const char *text = json_get_text(record, key);
	return text ? text : otherwise;
}

/* A record that stands for many lists the fields in which those differed. */
static void describe_dropped(const json_t *record, struct buffer *line)
{
	const json_t *dropped = json_object_get(record, "dropped");
	if (!json_array_size(dropped))
		return;
	if (json_get_int(record, "count") > 1)
		buffer_printf(line, " until %s", text_or(record, "last_time", "?"));
	buffer_add_text(line, "  [not kept: ");
	for (size_t i = 0; i < json_array_size(dropped); i++) {
		const char *field = json_string_value(json_array_get(dropped, i));
		buffer_printf(line, "%s%s", i ? ", " : "", field ? field : "?");
	}
	buffer_add_text(line, "]");
}

static void print_record(const json_t *record, bool json)
{
	if (json) {
		print_json_line(record);
		return;
	}
	scoped(buffer) line = { 0 };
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
	const char *reason = text_or(record, "reason", text_or(record, "rule", "-"));
	auto_free char *hinted = hint_for_cli(reason, short_id);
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
	if (client_get(listing->client, target, &page, err) < 0)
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
		if (records)
			print_page(listing, records);
		else if (!client_may_retry(err) || !fiber_sleep(SECONDS(1)))
			return -1;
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
	struct timestamp start;
	if (since_from_text(since, &start, err) < 0)
		return -1;
	add_parameter(route, "since", start.text);
	return 0;
}

static int print_listing(struct listing *listing, uint64_t count, struct error *err)
{
	if (count == ALL)
		return print_all(listing, err);
	return print_latest(listing, count, err);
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
	if (!client)
		return fail(&err, 1);
	if (argv[0] && audit_select_sandbox(client, argv[0], &route, &(struct id){ 0 }, &err) < 0)
		return fail(&err, 1);

	struct listing listing = { client, buffer_text(&route), json };
	if (print_listing(&listing, count, &err) < 0)
		return fail(&err, 1);
	if (following && follow(&listing, &err) < 0)
		return fail(&err, 1);
	return 0;
}
