/* What the `secret` commands share with --secret, and with `keys create`. */
#pragma once

#include "cli/flags.h"
#include "client/client.h"

struct scope_flags {
	const char *project, *user;
};

// clang-format off
#define SCOPE_FLAGS(flags) FLAGS( \
	{ "project", 0, "NAME", "Only for this project", .text = &(flags).project }, \
	{ "user", 0, "NAME", "Only for this user", .text = &(flags).user })
// clang-format on

int set_scope(json_t *object, const struct scope_flags *flags, struct error *err);

int secrets_named(struct client *client, const char *name, json_t **secrets, struct error *err);

/* Creates it, or rotates the one that this scope has. `settings` has its hosts and rate limit. */
json_t *secret_store(struct client *client, const char *name, json_t *scope, const char *value,
		     json_t *settings, struct error *err);
