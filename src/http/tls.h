/* TLS 1.2 and later on a stream. The handshake happens with the first read or write, unless
 * tls_handshake runs it earlier. Input that the stream has already buffered is part of it. */
#pragma once

#include <openssl/types.h>

#include "net/stream.h"

SSL_CTX *tls_server_context(const char *certificate_file, const char *key_file, struct error *err);
/* Trusts the system's roots, or only those in `ca_file` if that is given. */
SSL_CTX *tls_client_context(const char *ca_file, struct error *err);
/* Trusts the roots in a folder, named by their hashes, and reads only those that it needs. */
SSL_CTX *tls_client_context_from_folder(const char *folder);
SSL_CTX *tls_client_context_from_pem(struct bytes roots);

/* Accepts any certificate, for a peer that the connection itself identifies. Do not free it. */
SSL_CTX *tls_trusting_client_context(void);
SSL_CTX *tls_server_context_of(X509 *certificate, EVP_PKEY *key);
/* Offers HTTP/2, and has no certificate: give each connection one with tls_present. */
SSL_CTX *tls_nameless_server_context(void);
/* For either end: presents this certificate and, unless `is_open`, demands one that `root` has
 * signed. */
SSL_CTX *tls_peer_context(X509 *root, X509 *certificate, EVP_PKEY *key, bool is_open);
void tls_context_free(SSL_CTX *context);

int tls_accept(struct stream *stream, SSL_CTX *context, struct error *err);
/* The peer must prove to be `host`, a name or an address; if not, I/O fails with ERR_FORBIDDEN. */
int tls_connect(struct stream *stream, SSL_CTX *context, const char *host, struct error *err);

/* Call these only after tls_accept or tls_connect. */
void tls_present(struct stream *stream, X509 *certificate, EVP_PKEY *key);
void tls_offer_http(struct stream *stream, bool also_http2);
int tls_handshake(struct stream *stream, int64_t deadline, struct error *err);
bool tls_chose_http2(struct stream *stream);
