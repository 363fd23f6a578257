#include "cli/requests/step_diff.h"

#include <ctype.h>
#include <unistd.h>

#include "base/alloc.h"
#include "cli/io/guest_text.h"
#include "cli/requests/body.h"
#include "cli/requests/connect.h"
#include "cli/requests/histories.h"
#include "command/print.h"

#define DIFF_TIMEOUT_MS (15 * 60 * 1000) /* two sandboxes boot and walk their disks first */

static json_t *diff_body(const struct step_diff *diff, struct error *err)
{
	json_auto_t *paths = arguments_to_json(diff->paths, err);
	if (!paths)
		return NULL;
	json_auto_t *body = json_pack("{sO sb}", "paths", paths, "patch", !diff->lists_only);
	if (set_step(body, "from", diff->from, err) < 0 || set_step(body, "to", diff->to, err) < 0)
		return NULL;
	return json_incref(body);
}

static void print_changes(const json_t *changes)
{
	for (size_t i = 0; i < json_array_size(changes); i++) {
		const json_t *file = json_array_get(changes, i);
		const char *change = json_get_text(file, "change") ?: "?";
		bool is_folder = text_equal(json_get_text(file, "type"), "directory");
		auto_free char *line =
			xformat("%c  %s%s", toupper((uint8_t)change[0]),
				json_get_text(file, "path") ?: "", is_folder ? "/" : "");
		print_line(line);
	}
}

static int print_patch(const char *patch, struct error *err)
{
	struct guest_text text = { stdout, isatty(STDOUT_FILENO) && !own_variable("NO_COLOR") };
	struct byte_sink sink = guest_text_sink(&text);
	puts("");
	int result = sink.put(sink.context, bytes_of_text(patch), err);
	guest_text_end(&text);
	return result;
}

static int print_reply(const struct step_diff *diff, const json_t *reply, struct error *err)
{
	const char *patch = json_get_text(reply, "patch");
	const json_t *changes = json_object_get(reply, "changes");
	if (!json_array_size(changes))
		print_notice("no file has changed%s",
			     *diff->paths ? " at or under these paths" : "");
	print_changes(changes);
	if (patch && *patch && print_patch(patch, err) < 0)
		return -1;
	if (json_get_bool(reply, "is_cut"))
		print_warning("more files have changed than are listed; name a PATH");
	else if (json_get_bool(reply, "patch_is_cut"))
		print_warning("the patch lacks files that are too many or too large; name a PATH");
	return 0;
}

int step_diff_print(const char *sandbox, const struct step_diff *diff, struct error *err)
{
	json_auto_t *body = diff_body(diff, err);
	if (!body)
		return -1;
	struct id id;
	owned(client) client = connect_to_sandbox(sandbox, &id, err);
	if (!client)
		return -1;
	struct path route = path_of("/v1/sandboxes/%s:diff", id.text);
	const struct client_request request = { "POST", route.text, body,
						.timeout = DIFF_TIMEOUT_MS };
	json_auto_t *reply = NULL;
	if (client_call(client, &request, &reply, err) < 0)
		return -1;
	if (!diff->json)
		return print_reply(diff, reply, err);
	print_json(reply);
	return 0;
}
