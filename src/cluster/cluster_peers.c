#include "cluster/cluster_peers.h"

#include "base/alloc.h"

struct cluster_peers {
	struct peers peers;
	struct notices *notices;
	struct ticker *tidying;
};

static const struct {
	const char *audience;
	enum notice notice;
} routes[] = {
	[NOTICE_SANDBOX_CHANGED] = { API_SERVERS, NOTIFY_CHANGED },
	[NOTICE_AUDIT_WRITTEN] = { API_SERVERS, NOTIFY_AUDITED },
	[NOTICE_GARBAGE_MADE] = { API_SERVERS, NOTIFY_GARBAGE },
	[NOTICE_KEY_REVOKED] = { EVERY_MEMBER, NOTIFY_REVOKED },
	[NOTICE_POOLS_CHANGED] = { EVERY_MEMBER, NOTIFY_POOLS },
};

static void notify_as_api_server(struct peers *peers, enum peer_notice notice, const char *subject)
{
	struct cluster_peers *own = container_of(peers, struct cluster_peers, peers);
	if (notice != NOTICE_GARBAGE_MADE)
		notice_send(own->notices, routes[notice].audience, routes[notice].notice, subject);
}

static void notify_as_node(struct peers *peers, enum peer_notice notice, const char *subject)
{
	struct cluster_peers *own = container_of(peers, struct cluster_peers, peers);
	notice_send(own->notices, routes[notice].audience, routes[notice].notice, subject);
	if (notice == NOTICE_GARBAGE_MADE)
		ticker_hasten(own->tidying);
}

struct peers *peers_of_api_server(struct notices *notices)
{
	struct cluster_peers *own = xzalloc(sizeof(*own));
	*own = (struct cluster_peers){ { notify_as_api_server }, notices };
	return &own->peers;
}

struct peers *peers_of_node(struct notices *notices, struct ticker *tidying)
{
	struct cluster_peers *own = xzalloc(sizeof(*own));
	*own = (struct cluster_peers){ { notify_as_node }, notices, tidying };
	return &own->peers;
}
