/* Copies a running sandbox to the node that it is to move to, so that the move itself carries only
 * the last changes. The copy is a snapshot that nobody sees, and it goes through the bucket. */
#pragma once

#include "cluster/member_calls.h"
#include "cluster/node_links.h"
#include "control/sandboxes/operations.h"
#include "node/remote/remote_store.h"

struct copier {
	struct operations *operations;
	struct remote_store *remote;
	struct node_links *links;
	const struct member_token *token;
};

/* A failure costs only a longer move. */
int copy_ahead(const struct copier *copier, const char *sandbox_id, const char *node_id,
	       struct error *err);

/* On the receiving node: serves the call if it is such a request. */
bool copy_ahead_serve(const struct copier *copier, struct http_call *call);
