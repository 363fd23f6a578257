#include "cluster/joining.h"

#include "base/alloc.h"
#include "base/cipher.h"
#include "control/egress/authority.h"
#include "http/message.h"
#include "http/tls.h"
#include "store/tables/cluster/members.h"
#include "store/tables/egress/secrets.h"

#define PROOF_SETTING "join proof"
#define NO_API_SERVER "no API server is running"
#define JOIN_TIMEOUT SECONDS(5)

struct peer_name peer_name_of_node(const char *id)
{
	struct peer_name name;
	text_print(name.text, "%s.node.airlock", id_digits(id).text);
	return name;
}

/* Ties the root certificate to the join token. Without this proof, whoever can write to the
 * database could put a root of their own there, and so be sent the token. */
static struct digest proof_of(const char *token, const char *root)
{
	struct mac seal = mac_of(bytes_of_text(token), root);
	struct digest proof;
	hex_encode(mac_bytes(&seal), proof.hex);
	return proof;
}

int joining_offer(struct db *db, const struct master_key *key, const char *token,
		  struct api_identity *identity, struct error *err)
{
	scoped(transaction) transaction = { 0 };
	struct authority *authority = authority_open_for_peers(db, key, err);
	if (!authority)
		return -1;
	json_auto_t *proof =
		json_pack("{ss}", "proof", proof_of(token, authority_root(authority)).hex);
	if (transaction_begin(&transaction, db, DURABLE, PROOF_SETTING, err) < 0 ||
	    setting_put(db, PROOF_SETTING, proof, err) < 0 ||
	    transaction_commit(&transaction, err) < 0)
		return -1;
	identity->as_caller = authority_peer_context(authority, API_PEER_NAME, true, false);
	identity->as_host = authority_peer_context(authority, API_PEER_NAME, false, true);
	return 0;
}

struct stream *dial_api_server(const char *address, SSL_CTX *trust, int64_t deadline,
			       struct error *err)
{
	struct endpoint endpoint;
	if (endpoint_parse(address, NULL, &endpoint, err) < 0)
		return NULL;
	owned(stream) stream = tcp_connect(&endpoint, deadline, err);
	if (!stream || tls_connect(stream, trust, API_PEER_NAME, err) < 0)
		return NULL;
	return take(stream);
}

static int ask_one(const char *address, SSL_CTX *trust, const char *token, struct master_key *key,
		   struct error *err)
{
	int64_t deadline = deadline_in(JOIN_TIMEOUT);
	owned(stream) stream = dial_api_server(address, trust, deadline, err);
	if (!stream)
		return -1;
	scoped(buffer) fields = { 0 };
	auto_free char *bearer = xformat("Bearer %s", token);
	h1_put_field(&fields, "Authorization", bearer);
	struct http_request request = { "POST", JOIN_ROUTE, API_PEER_NAME, buffer_bytes(&fields) };
	scoped(h1_head) reply = { 0 };
	scoped(buffer) body = { 0 };
	if (http_ask(stream, &request, &reply, deadline, err) < 0 ||
	    http_read_all(stream, &reply.body, KIB(4), &body, deadline, err) < 0)
		return -1;
	if (reply.status != 200 || body.len != sizeof(key->bytes))
		return error_set(err, ERR_UNAVAILABLE, "it answered %d", reply.status);
	memcpy(key->bytes, body.at, body.len);
	explicit_bzero(body.at, body.len);
	return 0;
}

/* Asks the API servers in turn, the newest first. */
static int ask_any(struct db *db, SSL_CTX *trust, const char *token, struct master_key *key,
		   struct error *err)
{
	scoped(records) found = { 0 };
	if (member_list(db, ROLE_API, &found, err) < 0)
		return -1;
	const struct member *servers = found.items;
	error_set(err, ERR_UNAVAILABLE, NO_API_SERVER);
	for (size_t left = found.count; left > 0; left--) {
		const char *address = servers[left - 1].address;
		if (ask_one(address, trust, token, key, err) == 0)
			return 0;
		error_wrap(err, "the API server at %s", address);
	}
	return error_as(err, ERR_UNAVAILABLE);
}

int joining_ask(struct db *db, const char *token, struct master_key *key, struct error *err)
{
	json_auto_t *authority = setting_get(db, PEERS_SETTING, err);
	if (!authority)
		return -1;
	json_auto_t *proof = setting_get(db, PROOF_SETTING, err);
	if (!proof)
		return -1;
	const char *root = json_get_text(authority, "root");
	if (!root || !json_object_size(proof))
		return error_set(err, ERR_UNAVAILABLE, NO_API_SERVER);
	if (!text_equal(proof_of(token, root).hex, json_get_text(proof, "proof")))
		return error_set(err, ERR_FORBIDDEN, "the join token is not this cluster's");

	SSL_CTX *trust = tls_client_context_from_pem(bytes_of_text(root));
	int result = ask_any(db, trust, token, key, err);
	tls_context_free(trust);
	return result;
}

SSL_CTX *joining_as_node(struct db *db, const struct master_key *key, const char *id,
			 struct error *err)
{
	struct authority *authority = authority_open_for_peers(db, key, err);
	if (!authority)
		return NULL;
	return authority_peer_context(authority, peer_name_of_node(id).text, true, false);
}

int joining_cluster_name(struct db *db, const struct master_key *key, struct digest *name,
			 struct error *err)
{
	struct authority *authority = authority_open_for_peers(db, key, err);
	if (!authority)
		return -1;
	*name = digest_of(bytes_of_text(authority_root(authority)));
	return 0;
}
