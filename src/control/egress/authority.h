/* The installation's certificate authority, which only its guests trust. Its key stays here. */
#pragma once

#include "control/common/vault.h"
#include "http/tls.h"
#include "node/node.h"
#include "store/sql/db.h"

struct authority;

/* Creates the authority at the first start. Later, opening it proves that the master key is right.
 */
struct authority *authority_open(struct db *db, const struct master_key *key, struct error *err);
const char *authority_root(const struct authority *authority); /* PEM */

/* `host` is a normalised name or an address. */
void authority_issue(const struct authority *authority, const char *host, struct certificate *leaf);

/* What the server shows when it has been given no certificate. It signs only itself, so a client
 * that trusts it trusts nothing beyond `*.domain` and loopback. */
struct authority *authority_open_for_server(struct db *db, const struct master_key *key,
					    const char *domain, struct error *err);
SSL_CTX *authority_tls_context(const struct authority *authority);

/* A second authority, by which the members of a cluster know each other. */
#define PEERS_SETTING "cluster authority"
struct authority *authority_open_for_peers(struct db *db, const struct master_key *key,
					   struct error *err);
SSL_CTX *authority_peer_context(const struct authority *authority, const char *name, bool may_call,
				bool is_open);
