/* What TLS contexts and TLS streams share. */
#pragma once

#include "http/tls.h"

#define ALPN_HTTP1 "\x08http/1.1"
#define ALPN_HTTP2 "\x02h2"

/* Fills `err` from OpenSSL's error queue, empties the queue, and returns -1. */
int tls_error(struct error *err, enum error_kind kind, const char *doing);
