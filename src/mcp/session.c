#include "mcp/session.h"

#include "base/duration.h"
#include "http/url.h"

#define TAG_KEY "mcp_session"
#define NONCE_DIGITS 20
#define TOKEN_DIGITS 32
#define SUSPEND_AFTER "15m"
#define CREATES_A_MINUTE_MAX 64
#define CREATE_TIMEOUT MINUTES(5)

static json_t *stage(const char *at, const char *action)
{
	return json_pack("{ss ss ss}", "condition_set", "access_idle", "at", at, "action", action);
}

int mcp_recipe_expire(json_t *recipe, const char *idle_timeout, struct error *err)
{
	int64_t delete_ms, suspend_ms;
	if (!duration_parse(idle_timeout, &delete_ms))
		return error_set(err, ERR_INVALID,
				 "the idle timeout must be a duration, such as 30m or 2d");
	json_t *stages = json_array();
	if (duration_parse(SUSPEND_AFTER, &suspend_ms) && suspend_ms < delete_ms)
		json_array_append_new(stages, stage(SUSPEND_AFTER, "suspend"));
	json_array_append_new(stages, stage(idle_timeout, "delete"));
	json_object_set_new(recipe, "auto_lifecycle",
			    json_pack("{s{s[ss]} s{s{ss ss}} so}", "wake", "on", "access",
				      "command", "condition_sets", "access_idle", "kind",
				      "inactivity", "activity_source", "access", "stages", stages));
	return 0;
}

static struct id token_of(const char *api_key, const char *nonce)
{
	struct id token;
	struct digest signature =
		digest_of_json(json_pack("[o s#]", json_text(api_key), nonce, NONCE_DIGITS));
	text_print(token.text, "%.*s%.*s", NONCE_DIGITS, nonce, TOKEN_DIGITS - NONCE_DIGITS,
		   signature.hex);
	return token;
}

struct id mcp_token_new(const char *api_key)
{
	return token_of(api_key, secret_new("").text);
}

bool mcp_token_valid(const char *api_key, const char *token)
{
	return text_made_of(token, LOWER_HEX, TOKEN_DIGITS, TOKEN_DIGITS) &&
	       text_equal(token, token_of(api_key, token).text);
}

static struct digest tag_of(const struct mcp_session *session)
{
	return digest_of_json(
		json_pack("[o O b o]", json_text(client_api_key(session->client)), session->recipe,
			  session->name != NULL,
			  json_text(session->name ? session->name : session->token.text)));
}

/* A fork's tag depends on its parent. So a fork that someone else makes, which inherits the
 * parent's own tag, does not join the session. */
static struct digest tag_below(const struct digest *tag, const char *parent_id)
{
	return parent_id ? digest_of_json(json_pack("[ss]", tag->hex, parent_id)) : *tag;
}

json_t *mcp_fork_metadata(const struct mcp_session *session, const char *parent_id)
{
	struct digest tag = tag_of(session);
	return json_pack("{ss}", TAG_KEY, tag_below(&tag, parent_id).hex);
}

static bool belongs_to(const json_t *sandbox, const struct digest *tag)
{
	struct digest expected = tag_below(tag, json_get_text(sandbox, "parent_id"));
	return text_equal(json_get_text(json_object_get(sandbox, "metadata"), TAG_KEY),
			  expected.hex) &&
	       id_valid(json_get_text(sandbox, "id"), "sbx_") &&
	       !text_among(json_get_text(sandbox, "state"), STRINGS("deleting", "deleted"));
}

bool mcp_is_default(const json_t *sandbox)
{
	return json_get_text(sandbox, "name"); /* a fork has none */
}

/* Filters a page at a time, since the API key may see many other sandboxes. */
static json_t *collect(struct mcp_session *session, bool only_default, struct error *err)
{
	struct digest tag = tag_of(session);
	json_auto_t *found = json_array();
	scoped(buffer) route = { 0 };
	buffer_add_text(&route, "/v1/sandboxes?limit=100");
	for (;;) {
		json_auto_t *page = NULL;
		if (client_get(session->client, buffer_text(&route), &page, err) < 0)
			return NULL;
		const json_t *items = json_object_get(page, "data");
		for (size_t i = 0; i < json_array_size(items); i++) {
			json_t *sandbox = json_array_get(items, i);
			if (belongs_to(sandbox, &tag) && (!only_default || mcp_is_default(sandbox)))
				json_array_append(found, sandbox);
		}
		const char *cursor = json_get_text(page, "next_cursor");
		if (!cursor || (only_default && json_array_size(found)))
			return json_incref(found);
		buffer_clear(&route);
		buffer_add_text(&route, "/v1/sandboxes?limit=100&cursor=");
		url_encode(cursor, &route);
	}
}

json_t *mcp_session_list(struct mcp_session *session, struct error *err)
{
	return collect(session, false, err);
}

static json_t *get_default(struct mcp_session *session, struct error *err)
{
	json_auto_t *found = collect(session, true, err);
	if (found && !json_array_size(found))
		error_set(err, ERR_NOT_FOUND, "this session has no default sandbox");
	return json_incref(json_array_get(found, 0));
}

static json_t *get_sandbox(struct mcp_session *session, const char *name, struct error *err)
{
	if (!name)
		return get_default(session, err);
	struct digest tag = tag_of(session);
	json_auto_t *sandbox = NULL;
	if (id_valid(name, "sbx_")) {
		struct path route = path_of("/v1/sandboxes/%s", name);
		if (client_get(session->client, route.text, &sandbox, err) < 0 &&
		    err->kind != ERR_NOT_FOUND)
			return NULL;
	}
	if (belongs_to(sandbox, &tag))
		return json_incref(sandbox);
	error_set(err, ERR_NOT_FOUND, "this session has no such sandbox; `list` shows what it has");
	return NULL;
}

int mcp_session_find(struct mcp_session *session, const char *name, struct id *id,
		     struct error *err)
{
	json_auto_t *sandbox = get_sandbox(session, name, err);
	if (!sandbox)
		return -1;
	text_copy(id->text, json_get_text(sandbox, "id"));
	return 0;
}

int mcp_session_discard(struct mcp_session *session, const char *id, struct error *err)
{
	struct path route = path_of("/v1/sandboxes/%s", id);
	if (client_delete(session->client, route.text, err) < 0 && err->kind != ERR_NOT_FOUND)
		return -1;
	return 0;
}

/* A sandbox whose create has failed has no disk to start from, and would block the next default. */
static void discard_if_failed(struct mcp_session *session, const char *id)
{
	struct error ignored;
	json_auto_t *sandbox = get_sandbox(session, id, &ignored);
	if (text_equal(json_get_text(sandbox, "state"), "failed"))
		mcp_session_discard(session, id, &ignored);
}

/* First calls that race, on any API servers, send one idempotency key and so get one sandbox. If
 * that key has already made one that is gone, its id goes into the next key. */
static json_t *make_default(struct mcp_session *session, struct error *err)
{
	struct digest tag = tag_of(session);
	json_auto_t *body = json_copy(session->recipe);
	json_object_set_new(body, "name", json_sprintf("mcp-%.8s", tag.hex));
	json_object_set_new(body, "metadata", json_pack("{ss}", TAG_KEY, tag.hex));
	struct id id = { 0 };
	for (int i = 0; i < CREATES_A_MINUTE_MAX; i++) {
		struct digest key = digest_of_json(
			json_pack("[ssI]", tag.hex, id.text, (json_int_t)(wall_ms() / MINUTES(1))));
		struct client_request create = { "POST", "/v1/sandboxes", body,
						 .idempotency_key = key.hex };
		if (client_operate(session->client, &create, &id, err) < 0) {
			discard_if_failed(session, id.text);
			return NULL;
		}
		json_t *sandbox = get_sandbox(session, id.text, err);
		if (sandbox || err->kind != ERR_NOT_FOUND)
			return sandbox;
	}
	error_set(err, ERR_RATE_LIMITED, "too many new sandboxes; try again in a minute");
	return NULL;
}

static int make_ready(struct mcp_session *session, const json_t *sandbox, struct id *id,
		      const char **note, struct error *err)
{
	text_copy(id->text, json_get_text(sandbox, "id"));
	json_auto_t *latest = json_incref((json_t *)sandbox);
	int64_t deadline = deadline_in(CREATE_TIMEOUT);
	while (text_equal(json_get_text(latest, "state"), "creating")) {
		if (now_ms() > deadline || !fiber_sleep(100))
			return error_set(err, ERR_TIMEOUT, "the sandbox is still being created");
		json_decref(latest);
		latest = get_sandbox(session, id->text, err);
		if (!latest)
			return -1;
	}
	if (!text_among(json_get_text(latest, "state"), STRINGS("failed", "stopped")))
		return 0;
	*note = "The sandbox had crashed or stopped, and was booted again: files remain, processes "
		"do not.";
	struct path start = path_of("/v1/sandboxes/%s:start", id->text);
	return client_operate(session->client, &(struct client_request){ "POST", start.text }, id,
			      err);
}

static int provision(struct mcp_session *session, const struct id *id, struct error *err)
{
	if (!session->provision || text_equal(session->provisioned.text, id->text))
		return 0;
	if (session->provision(session, id->text, err) < 0)
		return -1;
	session->provisioned = *id;
	return 0;
}

static int open_default(struct mcp_session *session, struct id *id, const char **note,
			struct error *err)
{
	HOLD_SEMAPHORE(&session->creating);
	json_auto_t *sandbox = get_default(session, err);
	if (!sandbox && err->kind == ERR_NOT_FOUND) {
		*note = "This is a new sandbox.";
		sandbox = make_default(session, err);
	}
	if (!sandbox || make_ready(session, sandbox, id, note, err) < 0)
		return -1;
	return provision(session, id, err);
}

int mcp_session_open(struct mcp_session *session, const char *name, struct id *id,
		     const char **note, struct error *err)
{
	if (!name)
		return open_default(session, id, note, err);
	json_auto_t *sandbox = get_sandbox(session, name, err);
	if (!sandbox || make_ready(session, sandbox, id, note, err) < 0)
		return -1;
	if (!mcp_is_default(sandbox))
		return 0;
	HOLD_SEMAPHORE(&session->creating);
	return provision(session, id, err);
}

int mcp_session_end(struct mcp_session *session, struct error *err)
{
	if (session->name)
		return 0;
	json_auto_t *sandboxes = mcp_session_list(session, err);
	if (!sandboxes)
		return -1;
	int result = 0;
	for (size_t i = 0; i < json_array_size(sandboxes); i++) {
		const char *id = json_get_text(json_array_get(sandboxes, i), "id");
		struct error why;
		if (mcp_session_discard(session, id, &why) < 0) {
			*err = why;
			result = -1;
		}
	}
	return result;
}
