/* The tools that copy, save, list and delete sandboxes. None can widen a policy: a fork has its
 * parent's or a read-only one, and a rollback keeps the sandbox's. */
#include "mcp/tools.h"

struct path tool_route(const struct tool_call *call, const char *below_sandbox)
{
	return path_of("/v1/sandboxes/%s%s", call->sandbox.text, below_sandbox);
}

int tool_open_sandbox(struct tool_call *call, struct error *err)
{
	const char *note = NULL;
	if (mcp_session_open(call->session, json_get_text(call->arguments, "sandbox"),
			     &call->sandbox, &note, err) < 0)
		return -1;
	json_object_update_new(call->result,
			       json_pack("{ss ss*}", "sandbox", call->sandbox.text, "note", note));
	return 0;
}

/* Returns the 202's body. */
static json_t *submit(struct tool_call *call, const char *method, const char *below_sandbox,
		      json_t *body, struct error *err)
{
	struct path route = tool_route(call, below_sandbox);
	json_auto_t *accepted = NULL;
	if (client_call(call->session->client, &(struct client_request){ method, route.text, body },
			&accepted, err) < 0)
		return NULL;
	return json_incref(accepted);
}

static int await(struct tool_call *call, const json_t *accepted, struct error *err)
{
	return client_await(call->session->client, json_get_text(accepted, "operation_id"), err);
}

json_t *tool_operate(struct tool_call *call, const char *method, const char *below_sandbox,
		     json_t *body, struct error *err)
{
	json_auto_t *accepted = submit(call, method, below_sandbox, body, err);
	if (!accepted || await(call, accepted, err) < 0)
		return NULL;
	return json_incref(accepted);
}

static int check_room(struct mcp_session *session, int64_t count, struct error *err)
{
	json_auto_t *sandboxes = mcp_session_list(session, err);
	if (!sandboxes)
		return -1;
	for (size_t i = 0; i < json_array_size(sandboxes); i++)
		if (!mcp_is_default(json_array_get(sandboxes, i)))
			count++;
	if (count > MCP_FORKS_MAX)
		return error_set(err, ERR_CONFLICT,
				 "a session may have %d forks; delete some first", MCP_FORKS_MAX);
	return 0;
}

static void discard_forks(struct mcp_session *session, const json_t *forks)
{
	fiber_clear_interrupt(); /* if the call was cancelled, every request would fail */
	for (size_t i = 0; i < json_array_size(forks); i++)
		mcp_session_discard(session, json_string_value(json_array_get(forks, i)),
				    &(struct error){ 0 });
}

int tool_fork(struct tool_call *call, struct error *err)
{
	int64_t count = greater(json_get_int(call->arguments, "count"), 1);
	if (tool_open_sandbox(call, err) < 0)
		return -1;
	HOLD_SEMAPHORE(&call->session->creating);
	if (check_room(call->session, count, err) < 0)
		return -1;
	json_auto_t *body = json_pack("{sI so}", "count", (json_int_t)count, "metadata",
				      mcp_fork_metadata(call->session, call->sandbox.text));
	if (json_object_get(call->arguments, "at"))
		json_object_set(body, "at", json_object_get(call->arguments, "at"));
	if (json_get_bool(call->arguments, "read_only_network"))
		json_object_set_new(body, "read_only_network", json_object());
	json_auto_t *accepted = submit(call, "POST", ":fork", body, err);
	json_t *forks = json_object_get(accepted, "sandbox_ids");
	/* Calls on other connections, or other servers, may have seen the same room. */
	if (!accepted || await(call, accepted, err) < 0 || check_room(call->session, 0, err) < 0) {
		discard_forks(call->session, forks);
		return -1;
	}
	json_object_set(call->result, "forks", forks);
	return 0;
}

int tool_snapshot(struct tool_call *call, struct error *err)
{
	if (tool_open_sandbox(call, err) < 0)
		return -1;
	json_auto_t *body = json_pack("{sb ss*}", "ephemeral", true, "label",
				      json_get_text(call->arguments, "label"));
	json_auto_t *accepted = tool_operate(call, "POST", "/snapshots", body, err);
	if (!accepted)
		return -1;
	json_object_set(call->result, "snapshot", json_object_get(accepted, "snapshot_id"));
	return 0;
}

/* The tools take ephemeral snapshots. Any other is someone else's, and the agent may not touch it.
 */
static bool is_from_agent(const json_t *snapshot)
{
	return text_equal(json_get_text(snapshot, "retention_tier"), "ephemeral");
}

/* Sets `call->sandbox` to the sandbox that the snapshot was taken of. */
static int find_snapshot(struct tool_call *call, const char *id, struct error *err)
{
	json_auto_t *snapshot = NULL;
	if (id_valid(id, "snap_")) {
		struct path route = path_of("/v1/snapshots/%s", id);
		if (client_get(call->session->client, route.text, &snapshot, err) < 0 &&
		    err->kind != ERR_NOT_FOUND)
			return -1;
	}
	const char *owner = is_from_agent(snapshot) ? json_get_text(snapshot, "sandbox_id") : NULL;
	if (mcp_session_find(call->session, owner ? owner : "", &call->sandbox, err) == 0)
		return 0;
	if (err->kind != ERR_NOT_FOUND)
		return -1;
	return error_set(err, ERR_NOT_FOUND,
			 "this session has no such snapshot; `list` shows what it has");
}

int tool_rollback(struct tool_call *call, struct error *err)
{
	const char *snapshot = json_get_text(call->arguments, "snapshot");
	const char *target = json_get_text(call->arguments, "sandbox");
	if (find_snapshot(call, snapshot, err) < 0)
		return -1;
	if (target && mcp_session_find(call->session, target, &call->sandbox, err) < 0)
		return -1;
	json_auto_t *body = json_pack("{ss sb}", "snapshot_name", snapshot, "auto_restart", true);
	json_auto_t *accepted = tool_operate(call, "POST", ":rollback", body, err);
	if (!accepted)
		return -1;
	json_object_update_new(call->result, json_pack("{ss ss}", "sandbox", call->sandbox.text,
						       "snapshot", snapshot));
	return 0;
}

static json_t *describe(struct client *client, const json_t *sandbox, struct error *err)
{
	const char *id = json_get_text(sandbox, "id");
	json_auto_t *all = NULL;
	json_auto_t *snapshots = json_array();
	if (client_list(client, path_of("/v1/sandboxes/%s/snapshots", id).text, &all, err) < 0 &&
	    err->kind != ERR_NOT_FOUND)
		return NULL;
	for (size_t i = 0; i < json_array_size(all); i++) {
		const json_t *each = json_array_get(all, i);
		if (is_from_agent(each) && text_equal(json_get_text(each, "state"), "ready"))
			json_array_append_new(snapshots,
					      json_pack("{ss* ss* ss*}", "id",
							json_get_text(each, "id"), "label",
							json_get_text(each, "label"), "created_at",
							json_get_text(each, "created_at")));
	}
	return json_pack("{ss sb ss* ss* sO}", "id", id, "default", mcp_is_default(sandbox),
			 "state", json_get_text(sandbox, "state"), "fork_of",
			 json_get_text(sandbox, "parent_id"), "snapshots", snapshots);
}

int tool_list(struct tool_call *call, struct error *err)
{
	json_auto_t *sandboxes = mcp_session_list(call->session, err);
	json_auto_t *views = json_array();
	if (!sandboxes)
		return -1;
	for (size_t i = json_array_size(sandboxes); i-- > 0;) {
		json_t *view = describe(call->session->client, json_array_get(sandboxes, i), err);
		if (!view)
			return -1;
		json_array_append_new(views, view);
	}
	json_object_set(call->result, "sandboxes", views);
	return 0;
}

static int delete_snapshot(struct tool_call *call, const char *id, struct error *err)
{
	if (find_snapshot(call, id, err) < 0)
		return -1;
	struct path route = path_of("/v1/snapshots/%s", id);
	return client_delete(call->session->client, route.text, err);
}

static int delete_sandbox(struct tool_call *call, const char *id, struct error *err)
{
	if (mcp_session_find(call->session, id, &call->sandbox, err) < 0)
		return -1;
	json_auto_t *accepted = tool_operate(call, "DELETE", "", NULL, err);
	return accepted ? 0 : -1;
}

int tool_delete(struct tool_call *call, struct error *err)
{
	const char *id = json_get_text(call->arguments, "id");
	bool is_snapshot = text_after(id, "snap_");
	if (is_snapshot && delete_snapshot(call, id, err) < 0)
		return -1;
	if (!is_snapshot && delete_sandbox(call, id, err) < 0)
		return -1;
	json_object_set_new(call->result, "deleted", json_string(id));
	return 0;
}
