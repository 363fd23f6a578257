/* Tells a flow's protocol from its first bytes. No I/O. */
#pragma once

#include "base/bytes.h"

enum protocol { PROTOCOL_UNDECIDED, PROTOCOL_TLS, PROTOCOL_HTTP1, PROTOCOL_HTTP2, PROTOCOL_OTHER };

/* What a lax server might take for HTTP counts as HTTP, for our strict parser to refuse. */
enum protocol sniff_protocol(struct bytes start);
