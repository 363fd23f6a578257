#include "server/cluster_entry.h"

#include <fcntl.h>

#include "api/join.h"
#include "base/fiber.h"
#include "base/file.h"
#include "base/log.h"
#include "cluster/joining.h"
#include "server/node_identity.h"
#include "store/tables/migrations.h"

int retry_while_unavailable(const char *what, int (*step)(void *, struct error *), void *arg,
			    struct error *err)
{
	for (unsigned tries = 0; step(arg, err) < 0; tries++) {
		if (err->kind != ERR_UNAVAILABLE)
			return error_wrap(err, "%s", what);
		if (tries % 30 == 0)
			log_warning("waiting to %s: %s", what, err->text);
		fiber_sleep(SECONDS(1));
	}
	return 0;
}

static int migrate(void *db, struct error *err)
{
	return db_migrate(db, err);
}

static void become_member(struct daemon_setup *setup, const struct id *id)
{
	struct cluster_setup *cluster = &setup->cluster;
	const struct master_key *key = &setup->options.master_key;
	cluster->membership.db = cluster->db;
	text_copy(cluster->membership.self.id, id->text);
	cluster->remote =
		remote_store_open(cluster->blobs, bytes_of(key->bytes, sizeof(key->bytes)));
	remote_store_keep_free(cluster->remote, setup->node.disk_reserve_mib);
}

SSL_CTX *enter_as_api_server(struct daemon_setup *setup, struct inbox *inbox, struct error *err)
{
	struct cluster_setup *cluster = &setup->cluster;
	struct id id = id_new(API_SERVER_PREFIX);
	become_member(setup, &id);

	static struct join_offer offer;
	offer = (struct join_offer){ buffer_text(&cluster->join_token), &setup->options.master_key,
				     inbox };
	struct api_identity identity;
	if (retry_while_unavailable("open the database", migrate, cluster->db, err) < 0 ||
	    joining_offer(cluster->db, offer.key, offer.token, &identity, err) < 0)
		return NULL;
	if (!http_server_start(cluster->peer_listener, identity.as_host, ONLY_TLS, &join_api,
			       &offer, err))
		return NULL;
	return identity.as_caller;
}

static int ask_to_join(void *arg, struct error *err)
{
	struct daemon_setup *setup = arg;
	return joining_ask(setup->cluster.db, buffer_text(&setup->cluster.join_token),
			   &setup->options.master_key, err);
}

SSL_CTX *enter_as_node(struct daemon_setup *setup, struct error *err)
{
	struct db *db = setup->cluster.db;
	const struct master_key *key = &setup->options.master_key;
	struct digest cluster;
	struct id id;
	if (!node_identity_exists() && !file_is_absent(AT_FDCWD, SQLITE_FILE)) {
		error_set(err, ERR_PRECONDITION,
			  "this data folder is a single machine's; carry it over with `airlock "
			  "migrate`, or use another");
		return NULL;
	}
	if (retry_while_unavailable("open the database", migrate, db, err) < 0 ||
	    retry_while_unavailable("join", ask_to_join, setup, err) < 0 ||
	    joining_cluster_name(db, key, &cluster, err) < 0 ||
	    node_identity_ensure(&cluster, &id, err) < 0)
		return NULL;
	buffer_clear(&setup->cluster.join_token);
	become_member(setup, &id);
	return joining_as_node(db, key, id.text, err);
}
