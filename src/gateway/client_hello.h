/* Reads the server name (SNI) from a TLS ClientHello. No I/O. */
#pragma once

#include "policy/selector.h"

#define TLS_RECORD_HANDSHAKE 22
#define CLIENT_HELLO_MAX 16640

enum hello_result { HELLO_MALFORMED = -1, HELLO_INCOMPLETE, HELLO_COMPLETE };

/* `start` is the flow from its first byte. `name` is empty if the hello has none. A name that is
 * not a host name makes the hello malformed. */
enum hello_result client_hello_server_name(struct bytes start, char name[static NAME_SIZE],
					   struct error *err);
