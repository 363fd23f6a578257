/* A path in a sandbox or a volume, written SANDBOX:PATH or @VOLUME:PATH, and the requests that name
 * it. */
#pragma once

#include "base/file.h"
#include "client/client.h"
#include "command/flags.h"

#define FILE_CALL_TIMEOUT MINUTES(15) /* a write is answered only once it is on disk */

struct remote_path {
	const char *user; /* may be NULL */
	struct client *client;
	struct id sandbox; /* empty for a volume */
	struct path route; /* of the sandbox or the volume */
	const char *path;
};

#define USER_FLAG(remote)                                                           \
	FLAGS({ "user", 'u', "USER", "Whose rights and home count (default: root)", \
		.text = &(remote).user })

/* As for docker cp, a colon after a slash belongs to a local name. */
bool is_remote_path(const char *operand);
bool is_volume_path(const char *operand);
struct path volume_route(const char *id_or_name);

int remote_path_open(struct remote_path *remote, const char *operand, struct error *err);
void remote_path_clear(struct remote_path *remote);

/* Sets KEY_base64, since a file's name need not be UTF-8. */
void set_path(json_t *body, const char *key, const char *path);

/* POSTs to `route`, below the sandbox or volume. Takes `body`, and adds the path and the user. */
int remote_call(const struct remote_path *remote, const char *route, json_t *body, json_t **reply,
		struct error *err);

/* Writes the route of a file's "content" or "archive". The caller may add to its query. */
void remote_target(const struct remote_path *remote, const char *kind, const char *path,
		   struct buffer *target);

int produce_standard_input(void *unused, const struct byte_sink *body, struct error *err);
