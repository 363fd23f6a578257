#include "api/relay/to_nodes.h"

#include "api/relay/all_nodes.h"
#include "api/relay/relayed_call.h"
#include "base/alloc.h"

#define MOVES_FOLLOWED 2

struct node_relay {
	struct relay relay;
	const struct locator *locator;
	struct node_links *links;
};

static struct node_relay *own_of(struct relay *relay)
{
	return container_of(relay, struct node_relay, relay);
}

static enum relayed without_node(enum location location)
{
	return location == LOCATING_FAILED ? RELAY_FAILED : SERVE_HERE;
}

/* Whether the sandbox has gone from `node` to another, which `node` then becomes. */
static bool follow_move(const struct locator *locator, const char *sandbox_id, struct id *node)
{
	struct id asked = *node;
	if (locate_sandbox(locator, sandbox_id, node, &(struct error){ 0 }) != LOCATED)
		return false;
	return !text_equal(node->text, asked.text);
}

static enum relayed to_sandbox(struct relay *relay, struct http_call *call, const char *sandbox_id,
			       struct error *err)
{
	struct node_relay *own = own_of(relay);
	struct id node;
	enum location location = locate_sandbox(own->locator, sandbox_id, &node, err);
	if (location != LOCATED)
		return without_node(location);
	scoped(relayed_call) relayed = { call, own->links };
	if (relayed_call_open(&relayed, NULL, err) < 0)
		return RELAY_FAILED;
	for (int moves = 0;; moves++) {
		if (relayed_call_ask(&relayed, node.text, err) < 0)
			return RELAY_FAILED;
		if (!relayed_call_may_try_elsewhere(&relayed) || moves == MOVES_FOLLOWED)
			break;
		if (!follow_move(own->locator, sandbox_id, &node))
			break;
	}
	relayed_call_answer(&relayed);
	return RELAYED;
}

static enum relayed to_session(struct relay *relay, struct http_call *call, const char *session_id,
			       const char *token, struct error *err)
{
	struct id sandbox;
	enum location location =
		locate_session(own_of(relay)->locator, session_id, token, &sandbox, err);
	if (location != LOCATED)
		return without_node(location);
	return to_sandbox(relay, call, sandbox.text, err);
}

static enum relayed to_node(struct relay *relay, struct http_call *call, const char *node_id,
			    struct error *err)
{
	scoped(relayed_call) relayed = { call, own_of(relay)->links };
	if (relayed_call_open(&relayed, NULL, err) < 0 ||
	    relayed_call_ask(&relayed, node_id, err) < 0)
		return RELAY_FAILED;
	relayed_call_answer(&relayed);
	return RELAYED;
}

static enum relayed to_builder(struct relay *relay, struct http_call *call, const char *org_id,
			       const char *build_id, struct error *err)
{
	struct id node;
	enum location location =
		locate_builder(own_of(relay)->locator, org_id, build_id, &node, err);
	if (location != LOCATED)
		return without_node(location);
	return to_node(relay, call, node.text, err);
}

static enum relayed to_volume(struct relay *relay, struct http_call *call, const char *org_id,
			      const struct volume *volume, struct error *err)
{
	struct id node;
	enum location location = locate_volume(own_of(relay)->locator, org_id, volume, &node, err);
	if (location != LOCATED)
		return without_node(location);
	return to_node(relay, call, node.text, err);
}

/* With an idempotency key, a node that fails before it answers has made either nothing or what the
 * next node finds. */
static int open_create(struct relayed_call *relayed, const struct buffer *body,
		       const struct secret *key, struct error *err)
{
	if (relayed_call_open(relayed, body, err) < 0 ||
	    envelope_set(&relayed->request, "Content-Type", "application/json", err) < 0)
		return -1;
	if (h1_get(&relayed->request.head, "Idempotency-Key"))
		return 0;
	return envelope_add(&relayed->request, "Idempotency-Key", key->text, err);
}

static enum relayed create(struct relay *relay, struct http_call *call, const struct caller *caller,
			   const struct sandbox_request *request, const json_t *body,
			   struct error *err)
{
	struct node_relay *own = own_of(relay);
	struct shortlist nodes;
	if (locate_create(own->locator, caller, request, &nodes, err) < 0)
		return RELAY_FAILED;
	scoped(buffer) text = { 0 };
	json_write(body, &text);
	struct secret key = secret_new("");
	scoped(relayed_call) relayed = { call, own->links };
	if (open_create(&relayed, &text, &key, err) < 0)
		return RELAY_FAILED;

	for (size_t i = 0; i < nodes.count; i++) {
		if (relayed_call_ask(&relayed, nodes.ids[i].text, err) < 0)
			continue;
		bool is_last = i + 1 == nodes.count;
		if (is_last || !relayed_call_may_try_elsewhere(&relayed)) {
			relayed_call_answer(&relayed);
			return RELAYED;
		}
	}
	return RELAY_FAILED;
}

static enum relayed ask_all(struct relay *relay, struct http_call *call, int64_t deadline,
			    json_t *replies, struct error *err)
{
	struct node_relay *own = own_of(relay);
	const struct node_poll poll = { own->locator->fleet, own->links, call, deadline };
	return ask_all_nodes(&poll, replies, err) < 0 ? RELAY_FAILED : RELAYED;
}

struct relay *relay_to_nodes(const struct locator *locator, struct node_links *links)
{
	static const struct relay_ops ops = {
		.to_sandbox = to_sandbox,
		.to_session = to_session,
		.to_builder = to_builder,
		.to_volume = to_volume,
		.to_node = to_node,
		.create = create,
		.ask_all = ask_all,
	};
	struct node_relay *own = xzalloc(sizeof(*own));
	*own = (struct node_relay){ { &ops }, locator, links };
	return &own->relay;
}
