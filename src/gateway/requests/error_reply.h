/* The HTTP reply with which the gateway tells a guest why its request has failed. */
#pragma once

#include "http/channel.h"

/* A guest that has gone is not an error. */
void error_reply_send(struct channel *guest, bool with_body, const struct error *why);
