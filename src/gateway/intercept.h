/* Ends the guest's TLS here, with a certificate that the daemon signs. */
#pragma once

#include "net/stream.h"

int intercept_tls(struct stream *guest, const char *host, struct error *err);
