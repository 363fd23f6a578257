/* Sets up a network interface in the caller's namespace. */
#pragma once

#include "base/error.h"

/* Brings the interface up, with this IPv4 address unless that is NULL. */
int interface_up(const char *name, const char *address, const char *netmask, struct error *err);
