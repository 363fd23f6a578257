/* A cell's network: a tap and loopback in a namespace of their own, and no route out. */
#pragma once

#include <sys/types.h>

#include "base/error.h"

/* Call it in the new namespace. */
int cell_network_build(uid_t vmm, struct error *err);
