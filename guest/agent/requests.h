/* Hands each of the daemon's requests to the part of the agent that serves it. */
#pragma once

#include "agent/link.h"

extern const struct link_handlers request_handlers;
