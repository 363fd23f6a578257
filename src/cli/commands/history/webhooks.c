/* The webhook commands. */
#include "cli/commands/commands.h"
#include "cli/requests/body.h"
#include "cli/requests/calls.h"
#include "cli/requests/connect.h"

static json_t *webhook_body(const char *url, const struct strings *types, struct error *err)
{
	json_auto_t *body = json_object();
	if (set_text(body, "url", url, err) < 0)
		return NULL;
	if (!types->count)
		return json_incref(body);
	json_t *events = arguments_to_json((const char *const *)types->items, err);
	if (!events)
		return NULL;
	json_object_set_new(body, "events", events);
	return json_incref(body);
}

int webhook_create_main(char **argv)
{
	scoped(strings) types = { 0 };
	bool json = false;
	const struct usage usage = {
		.synopsis = "webhook create [FLAG...] URL",
		.about = "Has events posted to a URL. It prints the secret that signs them, which "
			 "is "
			 "not shown again.",
		.tables = { FLAGS({ "event", 0, "TYPE",
				    "Only these, such as sandbox.failed or sandbox.*",
				    .list = &types }),
			    JSON_FLAG(json) },
		.min_operands = 1,
		.max_operands = 1,
	};
	flags_parse(&usage, argv);
	struct error err;
	json_auto_t *body = webhook_body(argv[0], &types, &err);
	if (!body)
		return fail(&err, 1);
	return call_and_print(&(struct client_request){ "POST", "/v1/webhooks", body }, json,
			      "secret");
}

int webhook_ls_main(char **argv)
{
	static const struct table_column columns[] = {
		{ "ID", "id" },
		{ "URL", "url" },
		{ "EVENTS", "events" },
		{ "STATE", "state" },
		{ "REASON", "state_reason" },
		{ 0 },
	};
	bool json = false;
	const struct usage usage = {
		.synopsis = "webhook ls [FLAG...]",
		.about = "Lists webhooks.",
		.tables = { JSON_FLAG(json) },
	};
	flags_parse(&usage, argv);
	return list_and_print("/v1/webhooks", json, columns);
}

static int check_id(const char *id, struct error *err)
{
	if (!id_valid(id, "wh_"))
		return error_set(err, ERR_INVALID,
				 "'%.60s' is not a webhook's id; `airlock webhook ls` shows them",
				 id);
	return 0;
}

int webhook_failures_main(char **argv)
{
	static const struct table_column columns[] = {
		{ "EVENT", "event_id" },       { "TYPE", "type" },
		{ "STATE", "state" },          { "ATTEMPTS", "attempts" },
		{ "LAST", "last_attempt_at" }, { "NEXT", "next_attempt_at" },
		{ "ERROR", "error" },          { 0 },
	};
	bool json = false;
	const struct usage usage = {
		.synopsis = "webhook failures [FLAG...] ID",
		.about = "Lists the events whose delivery to a webhook has failed, the newest "
			 "first.",
		.tables = { JSON_FLAG(json) },
		.min_operands = 1,
		.max_operands = 1,
	};
	flags_parse(&usage, argv);
	struct error err;
	if (check_id(argv[0], &err) < 0)
		return fail(&err, 1);
	return list_and_print(path_of("/v1/webhooks/%s/failures", argv[0]).text, json, columns);
}

static int delete_webhook(struct client *client, struct operand *operand, struct error *err)
{
	if (check_id(operand->text, err) < 0)
		return -1;
	return client_delete(client, path_of("/v1/webhooks/%s", operand->text).text, err);
}

int webhook_rm_main(char **argv)
{
	return parse_and_call_for_each("webhook rm [FLAG...] ID...", "Deletes webhooks.",
				       delete_webhook, argv);
}
