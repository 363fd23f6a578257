/* Starts a build on the server, sends its context and follows its log. */
#pragma once

#include "base/file.h"
#include "cli/requests/body.h"
#include "cli/requests/build_context.h"
#include "cli/requests/policy.h"
#include "client/client.h"

struct build_flags {
	bool is_shared, is_quiet, json, no_cache;
	const char *init, *start, *ready, *ready_timeout;
	struct strings volumes;
	struct size_flags size;
	struct policy_flags policy;
};

struct build {
	struct build_flags flags;
	struct client *client;
	json_t *body;
	struct build_context context; /* its path is NULL if there is none */
	struct path name;             /* of the template */

	struct path route; /* once the server has accepted the build */
	json_t *reply;     /* once the build has ended */
};

void build_clear(struct build *build);

/* Each reference is NAME[:TAG], and all must have the same name. */
int build_set_tags(struct build *build, const char *const *references, struct error *err);

/* `login` is USER:PASSWORD, or NULL for the one that Docker has. */
int build_set_image(struct build *build, const char *image, const char *login, struct error *err);

/* Returns when the build has ended. If this fails or is interrupted earlier, it cancels the build.
 */
int build_run(struct build *build, struct error *err);

/* The last component of a path or an image, without any digest. */
struct path default_template_name(const char *source);

/* The template that stands for an image, which is imported if it is not there yet. */
int template_for_image(struct client *client, const char *image, struct path *template,
		       struct error *err);
