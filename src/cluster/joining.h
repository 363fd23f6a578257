/* How a member gets into a cluster. Whoever has the master key can make itself a certificate of the
 * cluster's; a node gets that key from an API server, in return for the join token. */
#pragma once

#include <openssl/types.h>

#include "base/encoding.h"
#include "control/common/vault.h"
#include "store/sql/db.h"

#define JOIN_ROUTE "/join"
#define API_PEER_NAME "api.airlock"
#define API_SERVER_PREFIX "api_"

struct peer_name {
	char text[64];
};
struct peer_name peer_name_of_node(const char *id);

/* An API server shows `as_caller` when it calls a node, and `as_host` to a node that comes to join.
 */
struct api_identity {
	SSL_CTX *as_caller, *as_host;
};
int joining_offer(struct db *db, const struct master_key *key, const char *token,
		  struct api_identity *identity, struct error *err);

struct stream *dial_api_server(const char *address, SSL_CTX *trust, int64_t deadline,
			       struct error *err); /* on its peer port */

/* Gets a node the master key. It fails with ERR_UNAVAILABLE until an API server is there. */
int joining_ask(struct db *db, const char *token, struct master_key *key, struct error *err);
SSL_CTX *joining_as_node(struct db *db, const struct master_key *key, const char *id,
			 struct error *err);

/* What tells this cluster from any other. */
int joining_cluster_name(struct db *db, const struct master_key *key, struct digest *name,
			 struct error *err);
