/* Passes a request on to the node that it is for, which serves it as one machine would. Only a
 * cluster's API server does that; any other server has the relay that keeps every request. */
#pragma once

#include "control/sandboxes/create.h"
#include "http/server.h"

/* After RELAY_FAILED nothing has been sent. After SERVE_HERE this server is to answer. */
enum relayed { RELAY_FAILED = -1, SERVE_HERE, RELAYED };

/* Marks a refusal that another node may not share, where the status is not 503. */
#define NODE_IS_FULL_FIELD "Airlock-Node-Is-Full"

struct relay {
	const struct relay_ops *ops;
};

struct relay_ops {
	enum relayed (*to_sandbox)(struct relay *, struct http_call *, const char *sandbox_id,
				   struct error *);
	enum relayed (*to_session)(struct relay *, struct http_call *, const char *session_id,
				   const char *token, struct error *);
	/* With no build's id, to where the organisation's next build runs. */
	enum relayed (*to_builder)(struct relay *, struct http_call *, const char *org_id,
				   const char *build_id, struct error *);
	/* With no volume, to where the organisation's next one is made. */
	enum relayed (*to_volume)(struct relay *, struct http_call *, const char *org_id,
				  const struct volume *, struct error *);
	enum relayed (*to_node)(struct relay *, struct http_call *, const char *node_id,
				struct error *);
	/* The body has been read already, and `request` is what it means. */
	enum relayed (*create)(struct relay *, struct http_call *, const struct caller *,
			       const struct sandbox_request *request, const json_t *body,
			       struct error *);
	/* Sends a request without a body to every node, and nothing to the client. `replies` gets a
	 * member for each node's id: its JSON reply, or null if it has given none in time. */
	enum relayed (*ask_all)(struct relay *, struct http_call *, int64_t deadline,
				json_t *replies, struct error *);
};

struct relay *relay_none(void);
