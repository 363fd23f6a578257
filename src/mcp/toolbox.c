#include "mcp/toolbox.h"

#include <inttypes.h>

#include "mcp/tools.h"

/* The build makes these from tools.json. */
extern const unsigned char mcp_tools_json[];
extern const unsigned mcp_tools_json_len;

static const struct tool {
	const char *name;
	mcp_tool *run;
	bool may_start_session; /* so its `session` argument is optional */
} tools[] = {
	{ "run", tool_run, true },       { "wait", tool_wait },
	{ "read_file", tool_read_file }, { "write_file", tool_write_file, true },
	{ "fork", tool_fork },           { "snapshot", tool_snapshot },
	{ "rollback", tool_rollback },   { "list", tool_list },
	{ "delete", tool_delete },       { "history", tool_history },
	{ "rewind", tool_rewind },       { "diff", tool_diff },
};

static const struct tool *find_tool(const char *name)
{
	FOREACH(tool, tools)
		if (text_equal(tool->name, name))
			return tool;
	return NULL;
}

/* True if neither the transport nor the configuration says which session a call is in. */
static bool agent_carries_token(const struct mcp_session *session)
{
	return !session->name && !session->token.text[0];
}

static void add_session_property(json_t *description)
{
	json_t *input = json_object_get(description, "inputSchema");
	json_t *output = json_object_get(description, "outputSchema");
	json_object_set_new(
		json_object_get(input, "properties"), "session",
		json_pack("{ss ss}", "type", "string", "description",
			  "The `session` of your earlier results: always pass it on. Without "
			  "it, a call starts a new session in a new, empty sandbox."));
	json_object_set_new(json_object_get(output, "properties"), "session",
			    json_pack("{ss}", "type", "string"));
	if (!find_tool(json_get_text(description, "name"))->may_start_session)
		json_array_append_new(json_object_get(input, "required"), json_string("session"));
}

json_t *toolbox_list(const struct mcp_session *session)
{
	json_t *all =
		json_parse(bytes_of(mcp_tools_json, mcp_tools_json_len), &(struct error){ 0 });
	if (!agent_carries_token(session))
		return all;
	for (size_t i = 0; i < json_array_size(all); i++)
		add_session_property(json_array_get(all, i));
	return all;
}

static bool is_among(const json_t *value, const json_t *choices)
{
	for (size_t i = 0; i < json_array_size(choices); i++)
		if (json_equal(value, json_array_get(choices, i)))
			return true;
	return false;
}

static json_type type_named(const char *name)
{
	if (text_equal(name, "string"))
		return JSON_STRING;
	if (text_equal(name, "integer"))
		return JSON_INTEGER;
	return JSON_TRUE; /* which member_of_type takes for either boolean */
}

/* Implements as much of JSON Schema as tools.json uses. */
static int check_argument(const json_t *arguments, const char *name, const json_t *schema,
			  struct error *err)
{
	const char *type = json_get_text(schema, "type");
	json_t *value = NULL;
	json_t *choices = json_object_get(schema, "enum");
	if (!type)
		return error_set(err, ERR_INVALID, "this tool has no argument '%.100s'", name);
	if (member_of_type(arguments, name, type_named(type), &value, err) < 0)
		return -1;
	int64_t least = json_get_int(schema, "minimum");
	int64_t most = json_get_int(schema, "maximum");
	if (json_is_integer(value) &&
	    (json_integer_value(value) < least || json_integer_value(value) > most))
		return error_set(err, ERR_INVALID, "%s must be from %" PRId64 " to %" PRId64, name,
				 least, most);
	if (value && choices && !is_among(value, choices))
		return error_set(err, ERR_INVALID, "%s is none of those in the schema", name);
	if (json_is_string(value) && !text_equal(name, "content") &&
	    strlen(json_string_value(value)) != json_string_length(value))
		return error_set(err, ERR_INVALID, "%s must not hold NUL", name);
	return 0;
}

static int check_arguments(const struct mcp_session *session, const struct tool *tool,
			   json_t *arguments, struct error *err)
{
	json_auto_t *all = toolbox_list(session);
	const json_t *schema = NULL;
	for (size_t i = 0; i < json_array_size(all); i++)
		if (text_equal(json_get_text(json_array_get(all, i), "name"), tool->name))
			schema = json_object_get(json_array_get(all, i), "inputSchema");
	const json_t *properties = json_object_get(schema, "properties");
	const json_t *required = json_object_get(schema, "required");
	const char *name;
	json_t *value;
	json_object_foreach(arguments, name, value)
		if (check_argument(arguments, name, json_object_get(properties, name), err) < 0)
			return -1;
	for (size_t i = 0; i < json_array_size(required); i++)
		if (member_required(arguments, json_string_value(json_array_get(required, i)),
				    err) < 0)
			return -1;
	return 0;
}

static int join_session(struct tool_call *call, struct error *err)
{
	struct mcp_session *session = call->session;
	const char *key = client_api_key(session->client);
	const char *given = json_get_text(call->arguments, "session");
	if (!agent_carries_token(session))
		return 0;
	if (!given && json_get_text(call->arguments, "sandbox"))
		return error_set(err, ERR_INVALID, "with a sandbox, pass its session too");
	if (given && !mcp_token_valid(key, given))
		return error_set(err, ERR_NOT_FOUND,
				 "no such session; pass the one from your earlier results, or none "
				 "to start a new one");
	text_copy(session->token.text, given ? given : mcp_token_new(key).text);
	json_object_set_new(call->result, "session", json_string(session->token.text));
	return 0;
}

/* Models read output more easily as it is than inside a JSON string. */
static void render(json_t *result, struct buffer *text)
{
	const char *name;
	json_t *value;
	json_object_foreach(result, name, value) {
		const char *string = json_string_value(value);
		if (string && !*string && !text_equal(name, "content"))
			continue;
		buffer_printf(text, "%s:%c", name, string && strchr(string, '\n') ? '\n' : ' ');
		if (string)
			buffer_add_text(text, string);
		else
			json_write(value, text);
		if (text->at[text->len - 1] != '\n')
			buffer_add_text(text, "\n");
	}
}

static int run_tool(const struct tool *tool, struct tool_call *call, json_t *arguments,
		    struct error *err)
{
	if (check_arguments(call->session, tool, arguments, err) < 0 || join_session(call, err) < 0)
		return -1;
	return tool->run(call, err);
}

json_t *toolbox_call(struct mcp_session *session, const struct mcp_message *request,
		     const char *name, json_t *arguments)
{
	const struct tool *tool = find_tool(name);
	if (!tool)
		return NULL;
	json_auto_t *result = json_object();
	struct tool_call call = { session, arguments, request, result, now_ms() };
	struct error err;
	bool failed = run_tool(tool, &call, arguments, &err) < 0;
	if (failed)
		json_object_set_new(result, "error", json_text(err.text));
	scoped(buffer) text = { 0 };
	render(result, &text);
	return json_pack("{s[{ss ss}] sO* sb}", "content", "type", "text", "text",
			 buffer_text(&text), "structuredContent", failed ? NULL : result, "isError",
			 failed);
}
