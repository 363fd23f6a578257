/* The sandboxes that one agent may use. They are those whose metadata carries the session's tag, a
 * digest of the API key, the recipe and the session's name or token. So no server remembers a
 * session, and a token opens nothing under another key or another policy. */
#pragma once

#include "base/fiber.h"
#include "client/client.h"

#define MCP_FORKS_MAX 16
#define MCP_IDLE_TIMEOUT "24h"

struct mcp_session {
	struct client *client;
	json_t *recipe;   /* the body of a create, from the configuration */
	const char *name; /* of a session that outlasts its connections; or NULL */
	struct id token;  /* empty if the transport has no sessions */

	/* Optional: adds to a default sandbox what a create cannot. */
	int (*provision)(struct mcp_session *, const char *sandbox_id, struct error *);
	struct id provisioned;
	struct semaphore creating;
};

/* Has the recipe's sandboxes deleted once they have been idle for that long. */
int mcp_recipe_expire(json_t *recipe, const char *idle_timeout, struct error *err);

/* A token cannot be made without the API key. */
struct id mcp_token_new(const char *api_key);
bool mcp_token_valid(const char *api_key, const char *token);

/* `name` is an id, or NULL for the default sandbox. One outside the session is ERR_NOT_FOUND. */
int mcp_session_find(struct mcp_session *session, const char *name, struct id *id,
		     struct error *err);
/* Like mcp_session_find, but creates the default sandbox if need be, and boots a guest that is
 * down. In both cases it sets `note` to a sentence for the agent. */
int mcp_session_open(struct mcp_session *session, const char *name, struct id *id,
		     const char **note, struct error *err);

json_t *mcp_session_list(struct mcp_session *session, struct error *err); /* the API's views */
bool mcp_is_default(const json_t *sandbox);

/* The metadata that makes a fork part of the session. */
json_t *mcp_fork_metadata(const struct mcp_session *session, const char *parent_id);

/* Asks for a sandbox to be deleted, and does not wait. */
int mcp_session_discard(struct mcp_session *session, const char *id, struct error *err);
/* Asks for the session's sandboxes to be deleted, unless the session has a name. */
int mcp_session_end(struct mcp_session *session, struct error *err);
