/* Makes a restored guest its own: guests of one snapshot wake with the same random state, time
 * and names. */
#pragma once

#include "base/bytes.h"
#include "base/error.h"

int identity_init(struct error *err);

/* These return -1 with errno set. */
int identity_refresh(struct bytes entropy, uint64_t unix_ns);
int identity_set_names(const char *host_name, const char *machine_id);
