/* resize, which also says what has to wait for a start. */
#include <stdio.h>

#include "cli/commands/commands.h"
#include "cli/requests/body.h"
#include "cli/requests/connect.h"
#include "command/print.h"

static void add_change(const json_t *sandbox, const char *key, const char *unit,
		       struct buffer *changes)
{
	json_int_t now = json_get_int(json_object_get(sandbox, "resolved_resources"), key);
	json_int_t next = json_get_int(json_object_get(sandbox, "pending_resources"), key);
	if (next && next != now)
		buffer_printf(changes, "%s%lld %s", changes->len ? ", " : "", next, unit);
}

static void tell_what_is_pending(const json_t *sandbox, const char *id)
{
	scoped(buffer) at_start = { 0 }, at_wake = { 0 };
	bool is_asleep =
		text_among(json_get_text(sandbox, "state"), STRINGS("paused", "suspended"));
	add_change(sandbox, "vcpu", "vCPU", &at_start);
	add_change(sandbox, "memory_mib", "MiB of memory", &at_start);
	add_change(sandbox, "disk_mib", "MiB of disk", is_asleep ? &at_wake : &at_start);
	if (at_wake.len)
		fprintf(stderr, "airlock: it gets %s when it wakes\n", buffer_text(&at_wake));
	if (at_start.len)
		fprintf(stderr,
			"airlock: it gets %s at its next start; to end its processes and have that "
			"now: airlock resize --restart %s\n",
			buffer_text(&at_start), id);
}

static int resize(const char *name, json_t *body, bool json, struct error *err)
{
	struct id id;
	owned(client) client = connect_to_sandbox(name, &id, err);
	if (!client)
		return -1;
	struct path route = path_of("/v1/sandboxes/%s", id.text);
	struct client_request request = { "PATCH", route.text, body };
	json_auto_t *sandbox = NULL;
	if (client_operate(client, &request, &id, err) < 0 ||
	    client_get(client, route.text, &sandbox, err) < 0)
		return -1;
	if (json) {
		print_json(sandbox);
		return 0;
	}
	tell_what_is_pending(sandbox, id.text);
	print_line(id.text);
	return 0;
}

int resize_main(char **argv)
{
	struct size_flags size = { 0 };
	bool restart = false, json = false;
	// clang-format off
	const struct flag own[] = {
		{ "cpus", 0, "N", "Virtual CPUs, from its next start", .number = &size.vcpu },
		{ "memory", 'm', "SIZE", "Memory, from its next start; on Firecracker it grows at once", .mib = &size.memory_mib },
		{ "disk", 0, "SIZE", "Writable disk; it grows at once, and never shrinks", .mib = &size.disk_mib },
		{ "restart", 0, NULL, "Stop and start it now, which ends its processes", .on = &restart },
		{ 0 },
	};
	// clang-format on
	const struct usage usage = {
		.synopsis = "resize [FLAG...] SANDBOX",
		.about = "Changes a sandbox's size. It keeps its id and its files.",
		.tables = { own, JSON_FLAG(json) },
		.min_operands = 1,
		.max_operands = 1,
	};
	flags_parse(&usage, argv);

	struct error err;
	if (!size.vcpu && !size.memory_mib && !size.disk_mib && !restart) {
		error_set(&err, ERR_INVALID,
			  "give --cpus, --memory or --disk above 0, or --restart");
		return fail(&err, 1);
	}
	json_auto_t *body = json_pack("{so sb}", "resources", size_view(&size), "restart", restart);
	return resize(argv[0], body, json, &err) < 0 ? fail(&err, 1) : 0;
}
