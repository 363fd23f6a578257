#include "mcp/protocol.h"

#include "mcp/toolbox.h"

#define META "io.modelcontextprotocol/"
#define JSON_VALUES_MAX 16384
#define NEWEST_VERSION "2026-07-28"

#define INSTRUCTIONS                                                                             \
	"These tools give you a Linux virtual machine of your own, in which it is safe to run "  \
	"untrusted code and to break things. Just call `run`: the sandbox is made on first "     \
	"use. Take a `snapshot` before a risky step, and `fork` to try several things at once. " \
	"Copy out what matters, since idle sandboxes are deleted in the end. If the network "    \
	"policy denies a host that you need, ask the user: you cannot change it. A variable "    \
	"whose value is airlock-NAME-placeholder stands for a secret, and works in its place "   \
	"in HTTPS headers and logins."

static const char *const handshake_versions[] = {
	"2025-11-25", "2025-06-18", "2025-03-26", "2024-11-05", NULL,
};

bool mcp_version_has_handshake(const char *version)
{
	return text_among(version, handshake_versions);
}

bool mcp_version_known(const char *version)
{
	return text_equal(version, NEWEST_VERSION) || mcp_version_has_handshake(version);
}

static json_t *versions_view(void)
{
	json_t *versions = json_pack("[s]", NEWEST_VERSION);
	for (const char *const *each = handshake_versions; *each; each++)
		json_array_append_new(versions, json_string(*each));
	return versions;
}

json_t *mcp_error(json_t *id, enum rpc_code code, const char *text)
{
	return json_pack("{ss sO? s{si so}}", "jsonrpc", "2.0", "id", id, "error", "code", code,
			 "message", json_text(text));
}

json_t *mcp_refuse_version(json_t *id, const char *version)
{
	json_t *reply = mcp_error(id, RPC_UNSUPPORTED_VERSION, "unsupported protocol version");
	json_object_set_new(json_object_get(reply, "error"), "data",
			    json_pack("{so so}", "supported", versions_view(), "requested",
				      json_text(version)));
	return reply;
}

void mcp_message_clear(struct mcp_message *message)
{
	json_decref(take(message->whole));
}

static bool is_id(const json_t *id)
{
	return json_is_string(id) || json_is_integer(id);
}

/* Sets the request's version, if it names one. Returns NULL, or the error to reply with. */
static json_t *read_version(struct mcp_message *message)
{
	const json_t *meta = json_object_get(message->params, "_meta");
	if (!json_object_get(meta, META "protocolVersion") &&
	    !text_equal(message->method, "server/discover"))
		return NULL;
	message->version = json_get_text(meta, META "protocolVersion");
	if (message->version && !text_equal(message->version, NEWEST_VERSION))
		return mcp_refuse_version(message->id, message->version);
	if (message->version && json_is_object(json_object_get(meta, META "clientCapabilities")))
		return NULL;
	return mcp_error(message->id, RPC_INVALID_PARAMS,
			 "_meta needs " META "protocolVersion and " META "clientCapabilities");
}

static bool is_response(const json_t *message)
{
	if (json_object_get(message, "method"))
		return false;
	return json_object_get(message, "result") || json_object_get(message, "error");
}

json_t *mcp_read(struct bytes text, struct mcp_message *message)
{
	if (json_count_values(text) > JSON_VALUES_MAX)
		return mcp_error(NULL, RPC_INVALID_REQUEST, "the message holds too many values");
	/* NUL is allowed here and refused later. A parse error could not name its request, so the
	 * client would wait for a reply in vain. */
	json_error_t why;
	json_t *whole = json_loadb((const char *)text.at, text.len,
				   JSON_DECODE_ANY | JSON_REJECT_DUPLICATES | JSON_ALLOW_NUL, &why);
	if (!whole)
		return mcp_error(NULL, RPC_PARSE_ERROR, why.text);

	message->whole = whole;
	if (is_response(whole))
		return NULL;

	json_t *id = json_object_get(whole, "id");
	message->id = is_id(id) ? id : NULL;
	message->method = json_get_text(whole, "method");
	message->params = json_object_get(whole, "params");
	if (!text_equal(json_get_text(whole, "jsonrpc"), "2.0") || !message->method ||
	    id != message->id || (message->params && !json_is_object(message->params)))
		return mcp_error(message->id, RPC_INVALID_REQUEST,
				 "send one JSON-RPC 2.0 request or notification at a time");
	if (!message->id)
		return NULL;
	return read_version(message);
}

json_t *mcp_cancelled_id(const struct mcp_message *message)
{
	json_t *id = json_object_get(message->params, "requestId");
	if (message->id || !text_equal(message->method, "notifications/cancelled") || !is_id(id))
		return NULL;
	return id;
}

/* A cancellation's reason is free text. The official SDKs say that the request "timed out". */
bool mcp_is_time_out(const struct mcp_message *notice)
{
	const char *reason = json_get_text(notice->params, "reason") ?: "";
	return strcasestr(reason, "timed out") || strcasestr(reason, "timeout");
}

static json_t *progress_token(const struct mcp_message *request)
{
	return json_object_get(json_object_get(request->params, "_meta"), "progressToken");
}

bool mcp_wants_progress(const struct mcp_message *request)
{
	return is_id(progress_token(request));
}

json_t *mcp_progress(const struct mcp_message *request, int64_t began_at)
{
	json_int_t seconds = (now_ms() - began_at) / SECONDS(1);
	return json_pack("{ss ss s{sO sI so}}", "jsonrpc", "2.0", "method",
			 "notifications/progress", "params", "progressToken",
			 progress_token(request), "progress", seconds, "message",
			 json_sprintf("Working for %lld s", seconds));
}

static json_t *server_view(void)
{
	return json_pack("{ss ss ss}", "name", "airlock", "title", "Airlock", "version",
			 AIRLOCK_VERSION);
}

/* These return the result, or NULL for bad parameters. */
typedef json_t *method(struct mcp_session *, const struct mcp_message *, struct error *);

static json_t *initialize(struct mcp_session *session, const struct mcp_message *request,
			  struct error *err)
{
	const char *wanted = NULL;
	if (member_required(request->params, "protocolVersion", err) < 0 ||
	    member_text(request->params, "protocolVersion", &wanted, err) < 0)
		return NULL;
	return json_pack("{ss s{s{}} so ss}", "protocolVersion",
			 mcp_version_has_handshake(wanted) ? wanted : handshake_versions[0],
			 "capabilities", "tools", "serverInfo", server_view(), "instructions",
			 INSTRUCTIONS);
}

static json_t *discover(struct mcp_session *session, const struct mcp_message *request,
			struct error *err)
{
	return json_pack("{so s{s{}} ss}", "supportedVersions", versions_view(), "capabilities",
			 "tools", "instructions", INSTRUCTIONS);
}

static json_t *ping(struct mcp_session *session, const struct mcp_message *request,
		    struct error *err)
{
	return json_object();
}

static json_t *list_tools(struct mcp_session *session, const struct mcp_message *request,
			  struct error *err)
{
	return json_pack("{so}", "tools", toolbox_list(session));
}

static json_t *call_tool(struct mcp_session *session, const struct mcp_message *request,
			 struct error *err)
{
	const char *name = "";
	json_t *arguments = NULL;
	if (member_text(request->params, "name", &name, err) < 0 ||
	    member_of_type(request->params, "arguments", JSON_OBJECT, &arguments, err) < 0)
		return NULL;
	json_t *result = toolbox_call(session, request, name, arguments);
	if (!result)
		error_set(err, ERR_NOT_FOUND, "there is no tool '%.100s'", name);
	return result;
}

static const struct entry {
	const char *name;
	method *answer;
	bool with_handshake, without_handshake, is_cacheable;
} methods[] = {
	{ "initialize", initialize, .with_handshake = true },
	{ "ping", ping, .with_handshake = true },
	{ "server/discover", discover, .without_handshake = true, .is_cacheable = true },
	{ "tools/list", list_tools, true, true, .is_cacheable = true },
	{ "tools/call", call_tool, true, true },
};

static void add_result_metadata(json_t *result, const struct entry *entry)
{
	json_object_update_new(result, json_pack("{ss s{so}}", "resultType", "complete", "_meta",
						 META "serverInfo", server_view()));
	if (entry->is_cacheable)
		json_object_update_new(result, json_pack("{sI ss}", "ttlMs", (json_int_t)HOURS(1),
							 "cacheScope", "private"));
}

static const struct entry *find_method(const struct mcp_message *request)
{
	FOREACH(entry, methods) {
		bool is_in_version =
			request->version ? entry->without_handshake : entry->with_handshake;
		if (is_in_version && text_equal(entry->name, request->method))
			return entry;
	}
	return NULL;
}

json_t *mcp_answer(struct mcp_session *session, const struct mcp_message *request)
{
	const struct entry *entry = find_method(request);
	if (!entry)
		return mcp_error(request->id, RPC_METHOD_NOT_FOUND, "no such method");
	struct error err;
	json_t *result = entry->answer(session, request, &err);
	if (!result)
		return mcp_error(request->id, RPC_INVALID_PARAMS, err.text);
	if (request->version)
		add_result_metadata(result, entry);
	return json_pack("{ss sO so}", "jsonrpc", "2.0", "id", request->id, "result", result);
}
