/* Network policies from flags, for `run`, `create` and `policy set`. */
#pragma once

#include "client/client.h"
#include "client/policy_flags.h"
#include "command/flags.h"

// clang-format off
#define POLICY_FLAGS(flags) FLAGS( \
	{ "allow", 0, "HOST[:PORT,...]", "Let it reach a name, *.name, address or CIDR", \
	  .list = &(flags).allow }, \
	{ "internet", 0, NULL, "Let it reach every public host", .on = &(flags).internet }, \
	{ "deny", 0, "HOST[:PORT,...]", "But not this one", .list = &(flags).deny }, \
	{ "secret", 0, "NAME@HOST[:PORT]", "Send your $NAME there; the guest gets a placeholder", \
	  .list = &(flags).secrets }, \
	{ "exempt", 0, "HOST[:PORT,...]", "Do not intercept its TLS", .list = &(flags).exempt }, \
	{ "profile", 0, "NAME", "Add one of the operator's profiles", .list = &(flags).profiles }, \
	{ "policy", 0, "FILE", "A JSON policy for these flags to add to", .text = &(flags).file })
// clang-format on

/* `policy` stays NULL if no flag was given. */
int policy_from_flags(struct client *client, const struct policy_flags *flags, json_t **policy,
		      struct error *err);

/* The variables of this process that --secret names, each with its value and its hosts. */
json_t *policy_own_secrets(const struct policy_flags *flags, struct error *err);

/* Stores those variables as secrets of one sandbox. */
int policy_store_secrets(struct client *client, const struct policy_flags *flags,
			 const char *sandbox_id, struct error *err);
