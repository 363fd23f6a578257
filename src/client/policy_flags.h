/* Turns the short forms of the command line and of /mcp's query into a network policy. No I/O. */
#pragma once

#include "policy/credentials.h"

struct policy_flags {
	struct strings allow, allow_git, allow_sandbox, deny, exempt, secrets, profiles;
	bool internet, ask, exclusive;
	const struct strings
		*aws_secrets; /* the items of `secrets` that sign for AWS; may be NULL */
	const char *file;     /* for the caller to read */
};

void policy_flags_clear(struct policy_flags *flags);
bool policy_flags_given(const struct policy_flags *flags);
int policy_flags_apply(const struct policy_flags *flags, json_t *policy, struct error *err);
/* Takes out what the flags would add. It fails if the policy lacks any of that. */
int policy_flags_remove(const struct policy_flags *flags, json_t *policy, struct error *err);

/* NAME@HOST[:PORT] */
struct secret_flag {
	char name[SECRET_NAME_SIZE], host[PATTERN_SIZE];
	int port;
};
int read_secret_flag(const char *text, struct secret_flag *flag, struct error *err);

/* Borrows a member of an object. If that is absent or null, it is first set to what `make` gives.
 */
json_t *member_or_new(json_t *object, const char *key, json_t *(*make)(void));
