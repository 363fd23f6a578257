/* TLS 1.2 and later on a stream. The handshake happens with the first read or write. */
#pragma once

#include <openssl/types.h>

#include "net/stream.h"

SSL_CTX *tls_server_context(const char *certificate_file, const char *key_file, struct error *err);
/* Trusts the system's roots, or only those in `ca_file` if that is given. */
SSL_CTX *tls_client_context(const char *ca_file, struct error *err);
void tls_context_free(SSL_CTX *context);

int tls_accept(struct stream *stream, SSL_CTX *context, struct error *err);
/* The peer must prove to be `host`, a name or an address; if not, I/O fails with ERR_FORBIDDEN. */
int tls_connect(struct stream *stream, SSL_CTX *context, const char *host, struct error *err);
