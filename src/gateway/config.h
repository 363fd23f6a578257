/* Puts the daemon's settings and policies into force, and ends a gateway that is out of date. */
#pragma once

#include "gateway/daemon_link.h"

extern const struct daemon_handlers config_handlers;
