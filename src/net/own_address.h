/* Asks the kernel's routing table about an IPv4 address. */
#pragma once

#include "base/macros.h"

/* Whether this machine would deliver to itself what is sent there. True when in doubt. */
bool address_is_own(uint32_t address);
