/* One request on its way to a node, and the reply on its way back. Both are framed anew. */
#pragma once

#include "base/task.h"
#include "cluster/node_links.h"
#include "http/h1_channel.h"
#include "http/server.h"

struct relayed_call {
	struct http_call *call;
	struct node_links *links;
	struct envelope request, reply;
	struct bytes body;
	bool is_repeatable; /* the whole body is at hand */
	struct node_link *link;
	struct h1_channel node, *client;
	struct task upload;
};
void relayed_call_clear(struct relayed_call *relayed);

/* `body` stands in for one that has been read already; else NULL. */
int relayed_call_open(struct relayed_call *relayed, const struct buffer *body, struct error *err);

/* Up to the head of the reply. Any failure is ERR_UNAVAILABLE, and the client has been sent nothing
 * final. */
int relayed_call_ask(struct relayed_call *relayed, const char *node_id, struct error *err);
bool relayed_call_may_try_elsewhere(const struct relayed_call *relayed);
void relayed_call_answer(struct relayed_call *relayed);
/* Takes the reply's body instead of passing it on. */
int relayed_call_read_body(struct relayed_call *relayed, size_t max, struct buffer *body,
			   struct error *err);
