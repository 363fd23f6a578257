/* Tells from a flow's first bytes what it is. No I/O. */
#pragma once

#include "policy/selector.h"

enum protocol { PROTOCOL_UNDECIDED, PROTOCOL_TLS, PROTOCOL_HTTP1, PROTOCOL_HTTP2, PROTOCOL_OTHER };

/* What a lax server might take for HTTP counts as HTTP, for our strict parser to refuse. */
enum protocol sniff_protocol(struct bytes start);

#define CLIENT_HELLO_MAX 16640

/* 1 with the server name of a whole ClientHello, which is empty if it has none; 0 if more is
 * needed. A name that is there but is no host name is an error. */
int sniff_server_name(struct bytes start, char name[static NAME_SIZE], struct error *err);
