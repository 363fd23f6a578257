#include "cluster/notices.h"

#include "base/alloc.h"
#include "base/id.h"
#include "store/sql/postgres.h"

struct cluster_peers {
	struct peers peers;
	struct db *db;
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

static struct id channel_of(const char *audience)
{
	struct id channel;
	bool is_node = strchr(audience, '_');
	text_print(channel.text, "airlock_%s", is_node ? id_digits(audience).text : audience);
	return channel;
}

void notice_send(struct db *db, const char *audience, enum notice notice, const char *subject)
{
	char text[ID_SIZE + 1];
	if (text_print(text, "%c%s", notice, subject))
		postgres_notify(db, channel_of(audience).text, text);
}

int notices_listen(struct db *db, const char *audience,
		   void (*receive)(void *context, const char *text), void *context,
		   struct error *err)
{
	struct id own = channel_of(audience);
	struct id common = channel_of(EVERY_MEMBER);
	return postgres_listen(db, STRINGS(own.text, common.text), receive, context, err);
}

static void notify_as_api_server(struct peers *peers, enum peer_notice notice, const char *subject)
{
	struct cluster_peers *own = container_of(peers, struct cluster_peers, peers);
	if (notice != NOTICE_GARBAGE_MADE)
		notice_send(own->db, routes[notice].audience, routes[notice].notice, subject);
}

static void notify_as_node(struct peers *peers, enum peer_notice notice, const char *subject)
{
	struct cluster_peers *own = container_of(peers, struct cluster_peers, peers);
	notice_send(own->db, routes[notice].audience, routes[notice].notice, subject);
	if (notice == NOTICE_GARBAGE_MADE)
		ticker_hasten(own->tidying);
}

struct peers *peers_of_api_server(struct db *db)
{
	struct cluster_peers *own = xzalloc(sizeof(*own));
	*own = (struct cluster_peers){ { notify_as_api_server }, db };
	return &own->peers;
}

struct peers *peers_of_node(struct db *db, struct ticker *tidying)
{
	struct cluster_peers *own = xzalloc(sizeof(*own));
	*own = (struct cluster_peers){ { notify_as_node }, db, tidying };
	return &own->peers;
}
