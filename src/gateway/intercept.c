#include "gateway/intercept.h"

#include <openssl/x509.h>

#include "base/alloc.h"
#include "base/fiber.h"
#include "base/text.h"
#include "gateway/daemon_link.h"
#include "http/tls.h"

#define LEAVES_MAX 256
#define LEAF_USED_FOR HOURS(24)
#define QUEUE_TIMEOUT SECONDS(30)
#define HANDSHAKE_TIMEOUT SECONDS(30)

static struct leaf {
	char *host;
	X509 *certificate;
	EVP_PKEY *key;
	int64_t issued_at;
} leaves[LEAVES_MAX];

static struct leaf *find_leaf(const char *host)
{
	FOREACH(leaf, leaves)
		if (text_equal(leaf->host, host) && wall_ms() - leaf->issued_at < LEAF_USED_FOR)
			return leaf;
	return NULL;
}

static struct leaf *replace_oldest(const char *host, struct bytes certificate, struct bytes key)
{
	static size_t next;
	struct leaf *leaf = &leaves[next++ % LEAVES_MAX];
	free(leaf->host);
	X509_free(leaf->certificate);
	EVP_PKEY_free(leaf->key);
	*leaf = (struct leaf){
		.host = xstrdup(host),
		.certificate = d2i_X509(NULL, &certificate.at, (long)certificate.len),
		.key = d2i_PrivateKey(EVP_PKEY_EC, NULL, &key.at, (long)key.len),
		.issued_at = wall_ms(),
	};
	if (!leaf->certificate || !leaf->key) /* both come from our own daemon */
		abort();
	return leaf;
}

/* Fetches one certificate at a time, so that a burst of connections to one host asks once. */
static struct leaf *fetch_leaf(const char *host, struct error *err)
{
	static struct semaphore fetching;
	int64_t deadline = deadline_in(QUEUE_TIMEOUT);
	HOLD_SEMAPHORE(&fetching);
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
	struct bytes fields = buffer_bytes(&answer);
	return replace_oldest(host, field_get(fields, GF_CERTIFICATE), field_get(fields, GF_KEY));
}

int intercept_tls(struct stream *guest, const char *host, struct error *err)
{
	static SSL_CTX *context;
	if (!context)
		context = tls_nameless_server_context();

	struct leaf *leaf = find_leaf(host);
	if (!leaf)
		leaf = fetch_leaf(host, err);
	if (!leaf || tls_accept(guest, context, err) < 0)
		return -1;
	tls_present(guest, leaf->certificate, leaf->key);
	if (tls_handshake(guest, deadline_in(HANDSHAKE_TIMEOUT), err) < 0)
		return error_set(
			err, ERR_INVALID,
			"the guest's handshake failed (%s); a client that pins certificates needs "
			"an exemption",
			err->text);
	return 0;
}
