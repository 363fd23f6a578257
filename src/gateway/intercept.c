#include "gateway/intercept.h"

#include <openssl/x509.h>
#include <uthash.h>

#include "base/alloc.h"
#include "base/fiber.h"
#include "base/text.h"
#include "gateway/daemon.h"
#include "http/tls.h"

#define LEAVES_MAX 256
#define LEAF_USED_FOR HOURS(24)
#define HANDSHAKE_TIMEOUT SECONDS(30)

struct leaf {
	char host[NAME_SIZE];
	X509 *certificate;
	EVP_PKEY *key;
	int64_t issued_at;
	UT_hash_handle hh;
};

static struct leaf *leaves; /* the oldest first */

static void leaf_free(struct leaf *leaf)
{
	X509_free(leaf->certificate);
	EVP_PKEY_free(leaf->key);
	free(leaf);
}

static struct leaf *find_leaf(const char *host)
{
	while (leaves &&
	       (HASH_COUNT(leaves) > LEAVES_MAX || wall_ms() - leaves->issued_at > LEAF_USED_FOR)) {
		struct leaf *oldest = leaves;
		HASH_DEL(leaves, oldest);
		leaf_free(oldest);
	}
	struct leaf *leaf;
	HASH_FIND_STR(leaves, host, leaf);
	return leaf;
}

/* One at a time, so that a burst of connections to one host asks once. */
static struct leaf *fetch_leaf(const char *host, struct error *err)
{
	static struct gate fetching;
	int64_t deadline = deadline_in(SECONDS(10));
	HOLD_GATE(&fetching);
	struct leaf *leaf = find_leaf(host);
	if (leaf)
		return leaf;
	if (now_ms() > deadline) {
		error_set(err, ERR_CAPACITY, "too many new certificates are asked for at once");
		return NULL;
	}

	scoped(buffer) request = { 0 }, answer = { 0 };
	field_put_text(&request, GF_HOST, host);
	if (daemon_ask(GATEWAY_CERTIFY, &request, &answer, err) < 0)
		return NULL;
	struct bytes certificate = field_get(buffer_bytes(&answer), GF_CERTIFICATE);
	struct bytes key = field_get(buffer_bytes(&answer), GF_KEY);
	leaf = xzalloc(sizeof(*leaf));
	leaf->certificate = d2i_X509(NULL, &certificate.at, (long)certificate.len);
	leaf->key = d2i_PrivateKey(EVP_PKEY_EC, NULL, &key.at, (long)key.len);
	leaf->issued_at = wall_ms();
	if (!leaf->certificate || !leaf->key) {
		leaf_free(leaf);
		error_set(err, ERR_INTERNAL, "the certificate for %s cannot be read", host);
		return NULL;
	}
	text_copy(leaf->host, host);
	HASH_ADD_STR(leaves, host, leaf);
	return leaf;
}

int intercept_tls(struct stream *guest, const char *host, struct error *err)
{
	static SSL_CTX *context;
	if (!context)
		context = tls_nameless_server_context();

	struct leaf *leaf = find_leaf(host);
	if ((!leaf && !(leaf = fetch_leaf(host, err))) || tls_accept(guest, context, err) < 0)
		return -1;
	tls_present(guest, leaf->certificate, leaf->key);
	if (tls_handshake(guest, deadline_in(HANDSHAKE_TIMEOUT), err) == 0)
		return 0;
	return error_set(err, ERR_INVALID,
			 "the guest's handshake failed (%s); a client that pins certificates needs "
			 "an exemption",
			 err->text);
}
