#include "cli/requests/refusals.h"

#include <stdio.h>

#include "command/print.h"

#define REFUSALS_SHOWN 5

void print_refusals(struct client *client, const char *sandbox_id)
{
	struct error err;
	struct path route = path_of("/v1/audit?decision=deny&order=desc&sandbox_id=%s", sandbox_id);
	json_auto_t *page = NULL;
	if (client_get(client, route.text, &page, &err) < 0)
		return;

	const json_t *records = json_object_get(page, "data");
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
		report_error(&err);
	}
}
