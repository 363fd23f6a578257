/* Network policies from flags, for `run`, `create` and `policy set`. */
#pragma once

#include "client/client.h"
#include "client/policy_flags.h"
#include "command/flags.h"

// clang-format off
#define POLICY_RULE_ROWS(flags) \
	{ "allow", 0, "RULE", "Let it reach [METHOD,... ]HOST[:PORT,...][/PATH]", \
	  .list = &(flags).allow }, \
	{ "allow-git", 0, "HOST/PATH[:write]", "Let it clone that repository, or all of that owner", \
	  .list = &(flags).allow_git }, \
	{ "allow-sandbox", 0, "NAME:PORT", "Let it reach that sandbox at NAME.sandbox.internal", \
	  .list = &(flags).allow_sandbox }, \
	{ "ask", 0, NULL, "Ask a person about what no rule covers", .on = &(flags).ask }, \
	{ "internet", 0, NULL, "Let it reach every public host", .on = &(flags).internet }, \
	{ "deny", 0, "RULE", "But not this", .list = &(flags).deny }, \
	{ "secret", 0, "NAME@HOST[:PORT]", "Send your $NAME there; the guest gets a placeholder", \
	  .list = &(flags).secrets }, \
	{ "exempt", 0, "HOST[:PORT,...]", "Do not intercept its TLS", .list = &(flags).exempt }, \
	{ "profile", 0, "NAME", "Add one of the operator's profiles", .list = &(flags).profiles }

#define POLICY_EXCLUSIVE_ROW(flags) \
	{ "exclusive", 0, NULL, "Refuse any other credential on the hosts of --secret", \
	  .on = &(flags).exclusive }

#define POLICY_FLAGS(flags) FLAGS(POLICY_RULE_ROWS(flags), POLICY_EXCLUSIVE_ROW(flags), \
	{ "policy", 0, "FILE", "A JSON policy for these flags to add to", .text = &(flags).file })
// clang-format on

/* `policy` stays NULL if no flag was given. */
int policy_from_flags(struct client *client, const struct policy_flags *flags, json_t **policy,
		      struct error *err);

/* Adds to a policy that there is already. */
int policy_add_flags(struct client *client, const struct policy_flags *flags, json_t *policy,
		     struct error *err);

/* The variables of this process that --secret names, each with its value and its hosts. */
json_t *policy_own_secrets(const struct policy_flags *flags, struct error *err);

/* Stores those variables as secrets of one sandbox. With the second, a secret that the sandbox has
 * already keeps its other hosts. */
int policy_store_secrets(struct client *client, const struct policy_flags *flags,
			 const char *sandbox_id, struct error *err);
int policy_store_more_secrets(struct client *client, const struct policy_flags *flags,
			      const char *sandbox_id, struct error *err);
