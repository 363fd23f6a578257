/* Leases as callers see them. A term runs from when its sandbox comes up. */
#pragma once

#include "control/sandboxes/sandboxes.h"
#include "store/tables/leases.h"

#define LEASE_TERM_MAX HOURS(24 * 366 * 100)

/* What is UNSET stays as it is. */
struct lease_change {
	int64_t term_ms; /* from now */
	int64_t retention_ms;
	bool only_lengthens;
};

int leases_change(struct sandboxes *sandboxes, const struct caller *caller, const char *sandbox_id,
		  const struct lease_change *change, struct error *err);

/* For the rest of `control`. The first three belong inside a transaction. */
int lease_grant(struct db *db, const struct lease *terms, const char *sandbox_id,
		struct error *err);
int lease_note_coming_up(struct db *db, const char *sandbox_id, enum verb verb, struct error *err);
int lease_replace_notes(struct db *db, const char *sandbox_id, json_t *members, struct error *err);

/* When it calls for `verb`, as long as the sandbox stays as it is; or NEVER. */
int64_t lease_due(const struct lease *lease, const struct sandbox *sandbox, enum verb *verb);
