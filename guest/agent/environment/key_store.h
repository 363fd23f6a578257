/* Adds a trusted certificate to a Java key store, in either form that a JDK's `cacerts` has: JKS
 * with the usual password, or PKCS #12 with none. */
#pragma once

#include "base/bytes.h"
#include "base/error.h"

/* `certificate` is DER. `out` gets the whole new store. */
int key_store_add(struct bytes store, struct bytes certificate, struct buffer *out,
		  struct error *err);
