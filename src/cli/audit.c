#include "cli/audit.h"

#include <inttypes.h>

#include "base/alloc.h"
#include "base/fiber.h"
#include "base/file.h"
#include "cli/commands.h"
#include "cli/connect.h"
#include "cli/flags.h"
#include "cli/print.h"
#include "http/url.h"

#define REFUSALS_SHOWN 5
#define PAGE_MAX 1000

static json_t *fetch(struct client *client, const char *route, bool wait, struct error *err)
{
	json_auto_t *page = NULL;
	if (client_call(client, &(struct client_request){ "GET", route, .wait = wait }, &page,
			err) < 0)
		return NULL;
	json_t *records = json_object_get(page, "data");
	return records ? json_incref(records) : json_array();
}

void audit_print_refusals(struct client *client, const char *sandbox_id)
{
	struct error err;
	json_auto_t *records =
		fetch(client,
		      path_of("/v1/audit?decision=deny&order=desc&sandbox_id=%s", sandbox_id).text,
		      false, &err);
	scoped(strings) shown = { 0 };
	for (size_t i = 0; i < json_array_size(records) && shown.count < REFUSALS_SHOWN; i++) {
		const json_t *record = json_array_get(records, i);
		const char *reason = json_get_text(record, "reason");
		if (!reason || !json_get_text(record, "rule") || strings_contain(&shown, reason))
			continue;
		strings_add(&shown, "%s", reason);
		error_set(&err, ERR_FORBIDDEN, "%s", reason);
		fail(&err, 0);
	}
}

static const char *text_or(const json_t *record, const char *key, const char *otherwise)
{
	const char *text = json_get_text(record, key);
	return text ? text : otherwise;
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
	buffer_printf(&line, "%s  %s  %-5s  %-6s  ", text_or(record, "time", ""),
		      sandbox + strlen(sandbox) - lesser(strlen(sandbox), 12),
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
	buffer_printf(&line, "  (%s)", text_or(record, "reason", text_or(record, "rule", "-")));
	print_line(buffer_text(&line));
}

static int print_latest(struct client *client, const char *route, uint64_t count, bool json,
			struct id *last, struct error *err)
{
	json_auto_t *all = json_array();
	for (const char *before = ""; json_array_size(all) < greater(count, 1);) {
		auto_free char *target = xformat("%sorder=desc&limit=%" PRIu64 "&after=%s", route,
						 lesser(greater(count, 1), PAGE_MAX), before);
		json_auto_t *page = fetch(client, target, false, err);
		if (!page)
			return -1;
		if (!json_array_size(page))
			break;
		json_array_extend(all, page);
		before = text_or(json_array_get(all, json_array_size(all) - 1), "id", "");
	}
	text_copy(last->text, text_or(json_array_get(all, 0), "id", ""));
	for (size_t i = lesser(json_array_size(all), count); i-- > 0;)
		print_record(json_array_get(all, i), json);
	return 0;
}

static int follow(struct client *client, const char *route, bool json, struct id last,
		  struct error *err)
{
	while (fflush(stdout) == 0) {
		auto_free char *target = xformat("%slimit=%d&after=%s", route, PAGE_MAX, last.text);
		json_auto_t *page = fetch(client, target, true, err);
		if (!page && !(client_may_retry(err) && fiber_sleep(SECONDS(1))))
			return -1;
		for (size_t i = 0; i < json_array_size(page); i++) {
			print_record(json_array_get(page, i), json);
			text_copy(last.text, text_or(json_array_get(page, i), "id", ""));
		}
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

int audit_main(char **argv)
{
	const char *host = NULL, *secret = NULL, *kind = NULL;
	bool json = false, denied = false, following = false;
	uint64_t count = 100;
	const struct flag own[] = {
		{ "follow", 'f', NULL, "Go on with new records", .on = &following },
		{ "tail", 'n', "N", "How many of the latest (default: 100)", .number = &count },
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
			 "used.",
		.tables = { own },
		.max_operands = 1,
	};
	flags_parse(&usage, argv);

	struct error err;
	struct id sandbox, last;
	owned(client) client = connect_to_server(&err);
	if (!client || (argv[0] && find_sandbox(client, argv[0], &sandbox, &err) < 0))
		return fail(&err, 1);
	scoped(buffer) route = { 0 };
	buffer_add_text(&route, "/v1/audit?");
	add_parameter(&route, "sandbox_id", argv[0] ? sandbox.text : NULL);
	add_parameter(&route, "decision", denied ? "deny" : NULL);
	add_parameter(&route, "host", host);
	add_parameter(&route, "secret", secret);
	add_parameter(&route, "kind", kind);
	if (print_latest(client, buffer_text(&route), count, json, &last, &err) < 0 ||
	    (following && follow(client, buffer_text(&route), json, last, &err) < 0))
		return fail(&err, 1);
	return 0;
}
