/* Finds the node that is to serve a request which an API server has received, or a connection from
 * a neighbour. */
#pragma once

#include "cluster/orphans.h"
#include "control/sandboxes/create.h"

struct locator {
	struct db *db;
	struct fleet *fleet;
	const struct orphans *orphans;
	struct sandboxes *sandboxes;
};

/* With NOT_LOCATED, the request has to be answered without a node. */
enum location { LOCATING_FAILED = -1, NOT_LOCATED, LOCATED };

enum location locate_sandbox(const struct locator *locator, const char *sandbox_id, struct id *node,
			     struct error *err);
enum location locate_session(const struct locator *locator, const char *session_id,
			     const char *token, struct id *sandbox_id, struct error *err);
/* Finds that build's node if the build is known, or else where the organisation's next one runs. */
enum location locate_builder(const struct locator *locator, const char *org_id,
			     const char *build_id, struct id *node, struct error *err);

/* With no volume, finds the node that is to make the organisation's next one. */
enum location locate_volume(const struct locator *locator, const char *org_id,
			    const struct volume *volume, struct id *node, struct error *err);

/* Picks candidate nodes for a create. An invalid request is placed too, so that the node reports
 * the validation error. */
int locate_create(const struct locator *locator, const struct caller *caller,
		  const struct sandbox_request *request, struct shortlist *nodes,
		  struct error *err);
