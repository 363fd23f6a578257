/* Decides when a sandbox is paused, suspended, stopped or deleted without being asked. It has three
 * clocks: its last access and its last command, from which the stages of its idle policy count, and
 * a deadline that use does not move. */
#pragma once

#include "control/sandboxes/idle/idle_policy.h"
#include "control/sandboxes/sandboxes.h"
#include "store/tables/sandboxes/expiry.h"

#define EXPIRY_TERM_MAX HOURS(24 * 366 * 100)

struct due {
	enum reason reason; /* REASON_NONE if nothing is due */
	enum verb verb;
	int64_t next_at; /* when the answer may change by time alone, or NEVER */
};

/* Says what is due at `now`, if the sandbox stays as it is. No I/O. */
struct due expiry_due(const struct expiry *expiry, const struct idle_policy *policy,
		      const struct sandbox *sandbox, int64_t now);
/* The time of the deadline that applies in the sandbox's state, or NEVER. No I/O. */
int64_t expiry_deadline(const struct expiry *expiry, const struct sandbox *sandbox);

int expiry_get(struct sandboxes *sandboxes, const struct sandbox *sandbox, struct expiry *expiry,
	       struct error *err);

/* What is UNSET stays as it is. */
struct expiry_change {
	int64_t term_ms; /* from now */
	int64_t retention_ms;
	bool only_lengthens;
};

int expiry_change(struct sandboxes *sandboxes, const struct caller *caller, const char *sandbox_id,
		  const struct expiry_change *change, struct error *err);

/* These belong inside a transaction. The first gives a new sandbox its deadline. The second starts
 * the term anew for a sandbox that `verb` has brought up, if it has a deadline. */
int expiry_start_term(struct db *db, const char *sandbox_id, const struct expiry_terms *terms,
		      struct error *err);
int expiry_restart_term(struct db *db, const char *sandbox_id, enum verb verb, struct error *err);
