/* Sandboxes as E2B describes them. The caller owns each view. */
#pragma once

#include "api/e2b/call.h"

/* With the tokens that reach it, which this issues. */
json_t *e2b_connection_view(struct e2b_call *call, const char *sandbox_id, struct error *err);

json_t *e2b_metadata_view(const json_t *metadata); /* with every value as text */

/* volumes.c. The caller releases `mounts`, also after a failure. */
int e2b_read_mounts(const json_t *body, json_t **mounts, struct error *err);
json_t *e2b_mounts_view(const struct sandbox *sandbox);
