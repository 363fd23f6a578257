/* Lists the records that stand for files on a node, with no more of each than a report on disk
 * space shows. */
#pragma once

#include "store/tables/templates/templates.h"

/* The texts are borrowed for the visit, and are "" where they do not apply. */
struct stored_record {
	const char *id, *name, *state;
	const char *owner; /* an organisation's id, or the text of a `struct owner` */
	const char *variant, *image, *snapshot_id;
	bool is_in_use; /* a sandbox or a snapshot of the organisation's refers to the variant */
};

struct stored_query {
	const char *org_id; /* "" for all */
	const struct scope *scope;
	bool with_admin_only;
	void (*visit)(void *context, const struct stored_record *);
	void *context;
};

int stored_sandboxes(struct db *db, const struct stored_query *query, struct error *err);
int stored_snapshots(struct db *db, const struct stored_query *query, struct error *err);

/* The variants that the scope's sandboxes and snapshots refer to, under their template's name. */
int stored_variants_in_use(struct db *db, const struct stored_query *query, struct error *err);

/* These two ignore the scope. A template, shared ones included, comes once for each variant. */
int stored_templates(struct db *db, const struct stored_query *query, struct error *err);
int stored_cache_entries(struct db *db, const struct stored_query *query, struct error *err);
/* One record for each checkpoint, with its sandbox's id and name. A sandbox's come together. */
int stored_checkpoints(struct db *db, const struct stored_query *query, struct error *err);
