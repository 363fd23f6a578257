/* Creates a sandbox from flags, and operates on one. */
#pragma once

#include "base/file.h"
#include "cli/requests/body.h"
#include "cli/requests/mounts.h"
#include "cli/requests/policy.h"
#include "client/client.h"

#define USUAL_IDLE_TIMEOUT "6h"

struct sandbox_flags {
	const char *template, *image, *snapshot, *name, *idle_timeout, *idle_action, *workdir;
	struct size_flags size;
	bool record;
	uint64_t record_budget_mib;
	struct strings env, labels, volumes;
	struct policy_flags policy;
	const struct policy_flags *more_rules; /* that are not the user's; borrowed, or NULL */
};
void sandbox_flags_clear(struct sandbox_flags *flags);

// clang-format off
#define RECORD_ROWS(flags) \
	{ "record", 0, NULL, "Keep checkpoints and traffic, to rewind and replay", \
	  .on = &(flags).record }, \
	{ "record-budget", 0, "SIZE", "The disk space for those (default: 8G)", \
	  .mib = &(flags).record_budget_mib }

#define SANDBOX_FLAGS(flags) FLAGS( \
	{ "image", 0, "REF", "A container image instead, imported on first use", \
	  .text = &(flags).image }, \
	{ "template", 0, "NAME", "What to start from (default: seed)", \
	  .text = &(flags).template }, \
	{ "snapshot", 0, "ID|LABEL", "Start from a snapshot instead", .text = &(flags).snapshot }, \
	{ "idle-timeout", 0, "TIME", "When it counts as idle (default: " USUAL_IDLE_TIMEOUT ")", \
	  .text = &(flags).idle_timeout }, \
	{ "idle-action", 0, "ACTION", "suspend or delete (default: suspend)", \
	  .text = &(flags).idle_action }, \
	{ "name", 0, "NAME", "A name to find the sandbox by", .text = &(flags).name }, \
	{ "env", 'e', "NAME[=VALUE]", "Set a variable, or pass yours on", .list = &(flags).env }, \
	VOLUME_FLAG((flags).volumes), \
	RECORD_ROWS(flags), \
	{ "label", 'l', "KEY=VALUE", "Add metadata", .list = &(flags).labels }), \
	SIZE_FLAGS((flags).size), POLICY_FLAGS((flags).policy)
// clang-format on

/* The template that the flags name or imply. It is empty if there is none. */
int sandbox_template(struct client *client, const struct sandbox_flags *flags,
		     struct path *template, struct error *err);

/* The body of a create. */
json_t *sandbox_body(struct client *client, const struct sandbox_flags *flags, struct error *err);

/* `id` is set even on failure, if the server got as far as accepting the request. */
int sandbox_create(struct client *client, const struct sandbox_flags *flags, struct id *id,
		   struct error *err);
int sandbox_delete(struct client *client, const char *id, struct error *err); /* absent is fine */

/* Submits an action such as "pause", or a delete if `action` is NULL, and waits for its end. */
int sandbox_operate(struct client *client, const char *id, const char *action, struct error *err);

/* Adds NAME=VALUE to the query of a list's route, unless `value` is NULL. */
void route_add_filter(struct buffer *route, const char *name, const char *value);
