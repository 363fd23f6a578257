#include "cli/requests/histories.h"

#include "cli/requests/connect.h"
#include "cli/requests/sandboxes.h"
#include "command/print.h"

int find_history(struct client *client, const char *name, struct id *id, struct error *err)
{
	if (find_sandbox(client, name, id, err) == 0)
		return 0;
	if (err->kind != ERR_NOT_FOUND || !*name)
		return -1;
	scoped(buffer) route = { 0 };
	buffer_add_text(&route, "/v1/histories?limit=2");
	route_add_filter(&route, "sandbox", name);
	json_auto_t *page = NULL;
	if (client_get(client, buffer_text(&route), &page, err) < 0)
		return -1;
	const json_t *found = json_object_get(page, "data");
	if (!json_array_size(found))
		return error_set(err, ERR_NOT_FOUND,
				 "no such sandbox, and no history of a deleted one: %s", name);
	const char *newest = json_get_text(json_array_get(found, 0), "sandbox_id");
	if (!id_valid(newest, "sbx_"))
		return error_foreign_reply(err);
	text_copy(id->text, newest);
	if (json_array_size(found) > 1)
		print_warning("several deleted sandboxes fit that name; this is the last, %s",
			      newest);
	return 0;
}

int step_from_text(const char *text, int64_t *step, struct error *err)
{
	uint64_t number;
	if (!text_to_u64(text, &number) || !number || number > INT32_MAX)
		return error_set(err, ERR_INVALID,
				 "'%.60s' is not a step; `airlock history` shows their numbers",
				 text);
	*step = (int64_t)number;
	return 0;
}

int set_step(json_t *body, const char *key, const char *text, struct error *err)
{
	int64_t step;
	if (!text)
		return 0;
	if (step_from_text(text, &step, err) < 0)
		return -1;
	json_object_set_new(body, key, json_integer(step));
	return 0;
}
