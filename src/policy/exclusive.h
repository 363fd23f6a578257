/* Tells the credentials that a guest brings itself, which an exclusive credential rule forbids. */
#pragma once

#include "policy/credentials.h"

bool credential_rules_are_exclusive(const struct credential_rules *rules, const char *host);

/* A header that holds only a placeholder of a rule for that host is not the guest's own. */
bool header_has_own_credential(const struct credential_rules *rules, const char *host,
			       const char *name, const char *value);
bool query_has_own_credential(const char *target);
