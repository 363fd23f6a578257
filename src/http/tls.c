#include "http/tls.h"

#include <openssl/err.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>

#define ALPN_HTTP1 "\x08http/1.1"
#define ALPN_HTTP2 "\x02h2"
#define READ_AHEAD KIB(68)

static int tls_error(struct error *err, enum error_kind kind, const char *doing)
{
	unsigned long code = ERR_get_error();
	const char *reason = ERR_SYSTEM_ERROR(code) ? strerror(ERR_GET_REASON(code))
						    : ERR_reason_error_string(code);
	ERR_clear_error();
	return error_set(err, kind, "%s: %s", doing, reason ? reason : "connection lost");
}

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
	/* In the order that browsers have them: OpenSSL's first choice is the slowest. */
	SSL_CTX_set_ciphersuites(
		context,
		"TLS_AES_128_GCM_SHA256:TLS_AES_256_GCM_SHA384:TLS_CHACHA20_POLY1305_SHA256");
	SSL_CTX_set_read_ahead(context, true);
	SSL_CTX_set_default_read_buffer_len(context, READ_AHEAD);
	return context;
}

SSL_CTX *tls_server_context(const char *certificate_file, const char *key_file, struct error *err)
{
	SSL_CTX *context = new_context(TLS_server_method());
	if (!SSL_CTX_use_certificate_chain_file(context, certificate_file))
		tls_error(err, ERR_INVALID, certificate_file);
	else if (!SSL_CTX_use_PrivateKey_file(context, key_file, SSL_FILETYPE_PEM) ||
		 !SSL_CTX_check_private_key(context))
		tls_error(err, ERR_INVALID, key_file);
	else
		return context;
	SSL_CTX_free(context);
	return NULL;
}

SSL_CTX *tls_client_context(const char *ca_file, struct error *err)
{
	SSL_CTX *context = new_context(TLS_client_method());
	SSL_CTX_set_verify(context, SSL_VERIFY_PEER, NULL);
	if (ca_file ? SSL_CTX_load_verify_file(context, ca_file)
		    : SSL_CTX_set_default_verify_paths(context))
		return context;
	tls_error(err, ERR_INVALID, ca_file ? ca_file : "load the system's certificates");
	SSL_CTX_free(context);
	return NULL;
}

SSL_CTX *tls_client_context_from_folder(const char *folder)
{
	SSL_CTX *context = new_context(TLS_client_method());
	SSL_CTX_set_verify(context, SSL_VERIFY_PEER, NULL);
	SSL_CTX_load_verify_dir(context, folder);
	return context;
}

SSL_CTX *tls_client_context_from_pem(struct bytes roots)
{
	SSL_CTX *context = new_context(TLS_client_method());
	SSL_CTX_set_verify(context, SSL_VERIFY_PEER, NULL);
	BIO *in = BIO_new_mem_buf(roots.at, (int)roots.len);
	for (X509 *root; (root = PEM_read_bio_X509(in, NULL, NULL, NULL)); X509_free(root))
		X509_STORE_add_cert(SSL_CTX_get_cert_store(context), root);
	BIO_free(in);
	ERR_clear_error();
	return context;
}

SSL_CTX *tls_trusting_client_context(void)
{
	static SSL_CTX *context;
	context = context ? context : new_context(TLS_client_method());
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
	SSL_CTX_set_verify(context,
			   is_open ? SSL_VERIFY_NONE
				   : SSL_VERIFY_PEER | SSL_VERIFY_FAIL_IF_NO_PEER_CERT,
			   NULL);
	if (!X509_STORE_add_cert(SSL_CTX_get_cert_store(context), root) ||
	    !SSL_CTX_use_cert_and_key(context, certificate, key, NULL, true))
		abort();
	return context;
}

void tls_context_free(SSL_CTX *context)
{
	SSL_CTX_free(context);
}

/* A stale error would be taken for the next call's. Looking costs far less than clearing. */
static void forget_errors(void)
{
	if (ERR_peek_error())
		ERR_clear_error();
}

static ssize_t outcome(SSL *tls, int n, struct error *err)
{
	switch (SSL_get_error(tls, n)) {
	case SSL_ERROR_NONE:
		return n;
	case SSL_ERROR_WANT_READ:
		return IO_WANTS_READ;
	case SSL_ERROR_WANT_WRITE:
		return IO_WANTS_WRITE;
	default:
		break;
	}
	long verdict = SSL_get_verify_result(tls);
	if (verdict != X509_V_OK && SSL_get_verify_mode(tls) != SSL_VERIFY_NONE)
		return error_set(err, ERR_FORBIDDEN, "the server's certificate is not trusted: %s",
				 X509_verify_cert_error_string(verdict));
	return tls_error(err, ERR_UNAVAILABLE, "TLS");
}

/* Input comes from memory until what the stream had buffered is used up. */
static bool turn_to_socket(SSL *tls)
{
	BIO *socket = SSL_get_wbio(tls);
	if (SSL_get_rbio(tls) == socket || !SSL_want_read(tls) || !BIO_up_ref(socket))
		return false;
	SSL_set0_rbio(tls, socket);
	return true;
}

/* OpenSSL hands over one record at a time, though it may have read several. */
static ssize_t tls_read(void *tls, void *into, size_t size, struct error *err)
{
	size_t total = 0;
	int n;
	forget_errors();
	do {
		n = SSL_read(tls, (uint8_t *)into + total, (int)lesser(size - total, INT_MAX));
		total += (size_t)greater(n, 0);
	} while (n > 0 ? total < size && SSL_has_pending(tls) : turn_to_socket(tls));
	if (total)
		return (ssize_t)total;
	if (SSL_get_error(tls, n) == SSL_ERROR_ZERO_RETURN)
		return 0;
	return outcome(tls, n, err);
}

static ssize_t tls_write(void *tls, const void *from, size_t size, struct error *err)
{
	forget_errors();
	return outcome(tls, SSL_write(tls, from, (int)lesser(size, INT_MAX)), err);
}

static void tls_end_output(void *tls)
{
	if (SSL_is_init_finished(tls))
		SSL_shutdown(tls);
}

static void tls_free(void *tls)
{
	SSL_free(tls);
}

static bool tls_holds_input(void *tls)
{
	return SSL_has_pending(tls) || SSL_get_rbio(tls) != SSL_get_wbio(tls) ||
	       SSL_get_shutdown(tls) & SSL_RECEIVED_SHUTDOWN;
}

static const struct stream_layer tls_layer = { tls_read, tls_write, tls_end_output, tls_free,
					       tls_holds_input };

static SSL *add_layer(struct stream *stream, SSL_CTX *context, struct error *err)
{
	SSL *tls = SSL_new(context);
	if (!tls || !SSL_set_fd(tls, watch_fd(stream_watch(stream)))) {
		tls_error(err, ERR_INTERNAL, "start TLS");
		SSL_free(tls);
		return NULL;
	}
	struct bytes early = stream_peek(stream);
	if (early.len) {
		BIO *memory = BIO_new(BIO_s_mem());
		if (BIO_write(memory, early.at, (int)early.len) <= 0)
			abort();
		SSL_set0_rbio(tls, memory);
		stream_keep(stream, bytes_of("", 0));
	}
	stream_add_layer(stream, &tls_layer, tls);
	return tls;
}

int tls_accept(struct stream *stream, SSL_CTX *context, struct error *err)
{
	SSL *tls = add_layer(stream, context, err);
	if (!tls)
		return -1;
	SSL_set_accept_state(tls);
	return 0;
}

int tls_connect(struct stream *stream, SSL_CTX *context, const char *host, struct error *err)
{
	SSL *tls = add_layer(stream, context, err);
	if (!tls)
		return -1;
	SSL_set_connect_state(tls);
	bool is_address = X509_VERIFY_PARAM_set1_ip_asc(SSL_get0_param(tls), host);
	if (!is_address && (!SSL_set1_host(tls, host) || !SSL_set_tlsext_host_name(tls, host)))
		return tls_error(err, ERR_INVALID, host);
	return 0;
}

void tls_present(struct stream *stream, X509 *certificate, EVP_PKEY *key)
{
	SSL_use_cert_and_key(stream_layer_state(stream), certificate, key, NULL, true);
}

void tls_offer_http(struct stream *stream, bool also_http2)
{
	struct bytes list = bytes_of_text(also_http2 ? ALPN_HTTP2 ALPN_HTTP1 : ALPN_HTTP1);
	SSL_set_alpn_protos(stream_layer_state(stream), list.at, (unsigned)list.len);
}

int tls_handshake(struct stream *stream, int64_t deadline, struct error *err)
{
	SSL *tls = stream_layer_state(stream);
	for (;;) {
		forget_errors();
		ssize_t step = outcome(tls, SSL_do_handshake(tls), err);
		if (step >= 0 || step == IO_FAILED)
			return step < 0 ? -1 : 0;
		if (!turn_to_socket(tls) &&
		    !(step == IO_WANTS_READ ? watch_readable : watch_writable)(stream_watch(stream),
									       deadline))
			return error_set(err, ERR_TIMEOUT, "the TLS handshake timed out");
	}
}

bool tls_chose_http2(struct stream *stream)
{
	const uint8_t *name;
	unsigned length;
	SSL_get0_alpn_selected(stream_layer_state(stream), &name, &length);
	return bytes_equal(bytes_of(name, length), bytes_of_text("h2"));
}
