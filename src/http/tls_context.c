/* TLS contexts: what each kind of connection presents and trusts. */
#include <openssl/err.h>
#include <openssl/ssl.h>

#include "http/tls_private.h"

#define READ_AHEAD KIB(68)

static SSL_CTX *new_context(const SSL_METHOD *method)
{
	SSL_CTX *context = SSL_CTX_new(method);
	if (!context)
		abort();
	SSL_CTX_set_min_proto_version(context, TLS1_2_VERSION);
	/* Many servers close without close_notify. HTTP's framing tells a cut message from a whole
	 * one, unless it has neither a length nor chunks. */
	SSL_CTX_set_options(context, SSL_OP_NO_RENEGOTIATION | SSL_OP_IGNORE_UNEXPECTED_EOF);
	SSL_CTX_set_mode(context, SSL_MODE_ENABLE_PARTIAL_WRITE | SSL_MODE_RELEASE_BUFFERS);
	/* The suites are in the order that browsers use, because OpenSSL's first choice is the
	 * slowest. */
	SSL_CTX_set_ciphersuites(
		context,
		"TLS_AES_128_GCM_SHA256:TLS_AES_256_GCM_SHA384:TLS_CHACHA20_POLY1305_SHA256");
	SSL_CTX_set_read_ahead(context, true);
	SSL_CTX_set_default_read_buffer_len(context, READ_AHEAD);
	return context;
}

static int load_identity(SSL_CTX *context, const char *certificate_file, const char *key_file,
			 struct error *err)
{
	if (!SSL_CTX_use_certificate_chain_file(context, certificate_file))
		return tls_error(err, ERR_INVALID, certificate_file);
	if (!SSL_CTX_use_PrivateKey_file(context, key_file, SSL_FILETYPE_PEM) ||
	    !SSL_CTX_check_private_key(context))
		return tls_error(err, ERR_INVALID, key_file);
	return 0;
}

SSL_CTX *tls_server_context(const char *certificate_file, const char *key_file, struct error *err)
{
	SSL_CTX *context = new_context(TLS_server_method());
	if (load_identity(context, certificate_file, key_file, err) < 0) {
		SSL_CTX_free(context);
		return NULL;
	}
	return context;
}

static SSL_CTX *new_verifying_client_context(void)
{
	SSL_CTX *context = new_context(TLS_client_method());
	SSL_CTX_set_verify(context, SSL_VERIFY_PEER, NULL);
	return context;
}

static int load_roots(SSL_CTX *context, const char *ca_file, struct error *err)
{
	if (ca_file && !SSL_CTX_load_verify_file(context, ca_file))
		return tls_error(err, ERR_INVALID, ca_file);
	if (!ca_file && !SSL_CTX_set_default_verify_paths(context))
		return tls_error(err, ERR_INVALID, "load the system's certificates");
	return 0;
}

SSL_CTX *tls_client_context(const char *ca_file, struct error *err)
{
	SSL_CTX *context = new_verifying_client_context();
	if (load_roots(context, ca_file, err) < 0) {
		SSL_CTX_free(context);
		return NULL;
	}
	return context;
}

SSL_CTX *tls_client_context_from_folder(const char *folder)
{
	SSL_CTX *context = new_verifying_client_context();
	SSL_CTX_load_verify_dir(context, folder);
	return context;
}

SSL_CTX *tls_client_context_from_pem(struct bytes roots)
{
	SSL_CTX *context = new_verifying_client_context();
	BIO *in = BIO_new_mem_buf(roots.at, (int)roots.len);
	for (;;) {
		X509 *root = PEM_read_bio_X509(in, NULL, NULL, NULL);
		if (!root)
			break;
		X509_STORE_add_cert(SSL_CTX_get_cert_store(context), root);
		X509_free(root);
	}
	BIO_free(in);
	ERR_clear_error();
	return context;
}

SSL_CTX *tls_trusting_client_context(void)
{
	static SSL_CTX *context;
	if (!context)
		context = new_context(TLS_client_method());
	return context;
}

SSL_CTX *tls_server_context_of(X509 *certificate, EVP_PKEY *key)
{
	SSL_CTX *context = new_context(TLS_server_method());
	if (!SSL_CTX_use_cert_and_key(context, certificate, key, NULL, true))
		abort();
	return context;
}

static int choose_http(SSL *tls, const uint8_t **chosen, uint8_t *length, const uint8_t *offered,
		       unsigned size, void *unused)
{
	static const uint8_t ours[] = ALPN_HTTP2 ALPN_HTTP1;
	if (SSL_select_next_proto((uint8_t **)chosen, length, ours, sizeof(ours) - 1, offered,
				  size) == OPENSSL_NPN_NEGOTIATED)
		return SSL_TLSEXT_ERR_OK;
	return SSL_TLSEXT_ERR_NOACK;
}

SSL_CTX *tls_nameless_server_context(void)
{
	SSL_CTX *context = new_context(TLS_server_method());
	SSL_CTX_set_alpn_select_cb(context, choose_http, NULL);
	SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
	SSL_CTX_set_num_tickets(context, 0);
	SSL_CTX_set_options(context, SSL_OP_CIPHER_SERVER_PREFERENCE | SSL_OP_PRIORITIZE_CHACHA);
	return context;
}

SSL_CTX *tls_peer_context(X509 *root, X509 *certificate, EVP_PKEY *key, bool is_open)
{
	SSL_CTX *context = new_context(TLS_method());
	SSL_CTX_set_min_proto_version(context, TLS1_3_VERSION);
	SSL_CTX_set_session_cache_mode(context, SSL_SESS_CACHE_OFF);
	SSL_CTX_set_num_tickets(context, 0);
	int mode = is_open ? SSL_VERIFY_NONE : SSL_VERIFY_PEER | SSL_VERIFY_FAIL_IF_NO_PEER_CERT;
	SSL_CTX_set_verify(context, mode, NULL);
	if (!X509_STORE_add_cert(SSL_CTX_get_cert_store(context), root) ||
	    !SSL_CTX_use_cert_and_key(context, certificate, key, NULL, true))
		abort();
	return context;
}

void tls_context_free(SSL_CTX *context)
{
	SSL_CTX_free(context);
}
