#include "http/tls.h"

#include <openssl/err.h>
#include <openssl/ssl.h>
#include <openssl/x509v3.h>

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
	/* HTTP's own framing tells a cut message from a whole one. */
	SSL_CTX_set_options(context, SSL_OP_NO_RENEGOTIATION | SSL_OP_IGNORE_UNEXPECTED_EOF);
	SSL_CTX_set_mode(context, SSL_MODE_ENABLE_PARTIAL_WRITE | SSL_MODE_RELEASE_BUFFERS);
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

void tls_context_free(SSL_CTX *context)
{
	SSL_CTX_free(context);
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
	if (verdict != X509_V_OK)
		return error_set(err, ERR_FORBIDDEN, "the server's certificate is not trusted: %s",
				 X509_verify_cert_error_string(verdict));
	return tls_error(err, ERR_UNAVAILABLE, "TLS");
}

static ssize_t tls_read(void *tls, void *into, size_t size, struct error *err)
{
	ERR_clear_error();
	int n = SSL_read(tls, into, (int)lesser(size, INT_MAX));
	return SSL_get_error(tls, n) == SSL_ERROR_ZERO_RETURN ? 0 : outcome(tls, n, err);
}

static ssize_t tls_write(void *tls, const void *from, size_t size, struct error *err)
{
	ERR_clear_error();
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

static const struct stream_layer tls_layer = { tls_read, tls_write, tls_end_output, tls_free };

static SSL *add_layer(struct stream *stream, SSL_CTX *context, struct error *err)
{
	SSL *tls = SSL_new(context);
	if (!tls || !SSL_set_fd(tls, watch_fd(stream_watch(stream)))) {
		tls_error(err, ERR_INTERNAL, "start TLS");
		SSL_free(tls);
		return NULL;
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
