/* The rules by which a sandbox reaches ports of other sandboxes. */
#pragma once

#include "policy/selector.h"

/* Moves the selectors of sandboxes from `all` to `neighbours`. */
int neighbours_extract(struct selectors *all, struct selectors *neighbours, struct error *err);

/* The name that the guest is given this address for, or NULL. */
const char *neighbour_at(const struct selectors *neighbours, uint32_t address);
