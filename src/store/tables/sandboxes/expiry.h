/* The clocks by which a sandbox expires, and when they next need looking at. Every sandbox has one
 * such record. Unlike the sandbox's own record, anybody may write it. */
#pragma once

#include "store/tables/sandboxes/operations.h"

/* A deadline that use does not move, and what follows it. */
struct expiry_terms {
	int64_t term_ms;      /* how long the sandbox runs once it has come up */
	enum verb ending;     /* delete, suspend or stop */
	int64_t retention_ms; /* how long it is kept suspended or stopped; 0 is for ever */
};

struct expiry {
	char sandbox_id[ID_SIZE];
	int64_t accessed_at, commanded_at; /* from which its idle policy counts */
	int64_t ends_at;                   /* NEVER for a sandbox without a deadline */
	struct expiry_terms terms;
	int64_t due_at; /* of the next look */
};

int expiry_find(struct db *db, const char *sandbox_id, struct expiry *expiry, struct error *err);
/* Makes the record if there is none. Neither time ever goes back. */
int expiry_note_use(struct db *db, const char *sandbox_id, int64_t accessed_at,
		    int64_t commanded_at, struct error *err);
/* Stores `ends_at` and `terms`, and has the next look taken at once. */
int expiry_put_terms(struct db *db, const struct expiry *expiry, struct error *err);
int expiry_set_due(struct db *db, const char *sandbox_id, int64_t due_at, struct error *err);
/* Lists the running or paused sandboxes that have been idle since then, the longest idle first. */
int expiry_list_idle_in_memory(struct db *db, const char *node_id, int64_t since,
			       struct strings *sandbox_ids, struct error *err);
int expiry_list_due(struct db *db, const char *node_id, int64_t now, struct strings *sandbox_ids,
		    struct error *err);
/* Finds when the first of a node's sandboxes is due, which may be NEVER. */
int expiry_find_earliest(struct db *db, const char *node_id, int64_t *due_at, struct error *err);
