#include "cluster/node_links.h"

#include <utlist.h>

#include "base/alloc.h"
#include "base/fiber.h"
#include "cluster/joining.h"

#define DIAL_TIMEOUT SECONDS(3)
#define IDLE_KEPT MINUTES(5) /* in a large cluster, each node is seldom called */
#define IDLE_MAX 4096
#define CHECKED_EVERY SECONDS(2)

struct node_links {
	struct fleet *fleet;
	SSL_CTX *identity;
	struct node_link *in_use;
	struct node_link *idle; /* from the newest */
	size_t idle_count;
};

static void link_free(struct node_link *link)
{
	if (!link)
		return;
	stream_free(link->stream);
	free(link);
}
DEFINE_OWNED(node_link, link_free);

static struct node_link *take_idle(struct node_links *links, struct node_link *link)
{
	DL_DELETE(links->idle, link);
	links->idle_count--;
	return link;
}

static void close_old(struct node_links *links)
{
	while (links->idle && now_ms() - links->idle->prev->idle_since > IDLE_KEPT)
		link_free(take_idle(links, links->idle->prev));
}

/* The kernel of a frozen node still answers, so only the node's lease tells that it is gone. */
static void cut_those_of_lost_nodes(struct node_links *links)
{
	if (!links->in_use || fleet_refresh(links->fleet, &(struct error){ 0 }) < 0)
		return;
	for (struct node_link *link = links->in_use; link; link = link->next)
		if (!fleet_is_live(links->fleet, link->node_id))
			stream_reset(link->stream);
}

static void check_forever(void *arg)
{
	struct node_links *links = arg;
	while (fiber_sleep(CHECKED_EVERY)) {
		close_old(links);
		cut_those_of_lost_nodes(links);
	}
}

struct node_links *node_links_open(struct fleet *fleet, SSL_CTX *identity, struct error *err)
{
	auto_free struct node_links *links = xzalloc(sizeof(*links));
	*links = (struct node_links){ fleet, identity };
	if (fiber_spawn(check_forever, links, err) < 0)
		return NULL;
	return take(links);
}

static struct node_link *reuse(struct node_links *links, const char *node_id)
{
	for (struct node_link *link = links->idle, *next; link; link = next) {
		next = link->next;
		if (!text_equal(link->node_id, node_id))
			continue;
		take_idle(links, link);
		if (stream_is_quiet(link->stream))
			return link;
		link_free(link);
	}
	return NULL;
}

static struct node_link *dial(struct node_links *links, const char *node_id,
			      const struct endpoint *address, struct error *err)
{
	owned(node_link) link = xzalloc(sizeof(*link));
	text_copy(link->node_id, node_id);
	int64_t deadline = deadline_in(DIAL_TIMEOUT);
	link->stream = tcp_connect(address, deadline, err);
	if (!link->stream ||
	    tls_connect(link->stream, links->identity, peer_name_of_node(node_id).text, err) < 0 ||
	    tls_handshake(link->stream, deadline, err) < 0)
		return NULL;
	return take(link);
}

struct node_link *node_links_take(struct node_links *links, const char *node_id, struct error *err)
{
	struct endpoint address;
	if (fleet_address(links->fleet, node_id, &address, err) < 0)
		return NULL;
	struct node_link *link = reuse(links, node_id);
	if (!link)
		link = dial(links, node_id, &address, err);
	if (link)
		DL_APPEND(links->in_use, link);
	return link;
}

void node_links_give_back(struct node_links *links, struct node_link *link, bool is_reusable)
{
	DL_DELETE(links->in_use, link);
	if (!is_reusable) {
		link_free(link);
		return;
	}
	link->idle_since = now_ms();
	DL_PREPEND(links->idle, link);
	links->idle_count++;
	if (links->idle_count > IDLE_MAX)
		link_free(take_idle(links, links->idle->prev));
}
