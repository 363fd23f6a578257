/* TLS as a layer of a stream. */
#include <openssl/err.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>

#include "http/tls_private.h"

int tls_error(struct error *err, enum error_kind kind, const char *doing)
{
	unsigned long code = ERR_get_error();
	const char *reason = ERR_SYSTEM_ERROR(code) ? strerror(ERR_GET_REASON(code))
						    : ERR_reason_error_string(code);
	ERR_clear_error();
	return error_set(err, kind, "%s: %s", doing, reason ? reason : "connection lost");
}

/* A stale error would be taken for the next call's. Looking costs far less than clearing. */
static void forget_errors(void)
{
	if (ERR_peek_error())
		ERR_clear_error();
}

/* Turns the result of an OpenSSL call into that of a stream layer. */
static ssize_t io_result(SSL *tls, int n, struct error *err)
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

/* OpenSSL first reads, from memory, what the stream had buffered before TLS began. Returns true
 * if that has just run out, so that the call should be repeated on the socket. */
static bool switch_to_socket(SSL *tls)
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
	for (;;) {
		n = SSL_read(tls, (uint8_t *)into + total, (int)lesser(size - total, INT_MAX));
		if (n > 0) {
			total += (size_t)n;
			if (total == size || !SSL_has_pending(tls))
				break;
		} else if (!switch_to_socket(tls)) {
			break;
		}
	}
	if (total)
		return (ssize_t)total;
	if (SSL_get_error(tls, n) == SSL_ERROR_ZERO_RETURN)
		return 0;
	return io_result(tls, n, err);
}

static ssize_t tls_write(void *tls, const void *from, size_t size, struct error *err)
{
	forget_errors();
	return io_result(tls, SSL_write(tls, from, (int)lesser(size, INT_MAX)), err);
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

static const struct stream_layer tls_layer = {
	.read = tls_read,
	.write = tls_write,
	.end_output = tls_end_output,
	.free = tls_free,
	.holds_input = tls_holds_input,
};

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
		stream_discard(stream);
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
	if (is_address)
		return 0;
	if (!SSL_set1_host(tls, host) || !SSL_set_tlsext_host_name(tls, host))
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

static bool await_socket(struct stream *stream, ssize_t want, int64_t deadline)
{
	if (want == IO_WANTS_READ)
		return watch_readable(stream_watch(stream), deadline);
	return watch_writable(stream_watch(stream), deadline);
}

int tls_handshake(struct stream *stream, int64_t deadline, struct error *err)
{
	SSL *tls = stream_layer_state(stream);
	for (;;) {
		forget_errors();
		ssize_t step = io_result(tls, SSL_do_handshake(tls), err);
		if (step >= 0)
			return 0;
		if (step == IO_FAILED)
			return -1;
		if (switch_to_socket(tls))
			continue;
		if (!await_socket(stream, step, deadline))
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
