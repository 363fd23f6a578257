/* Makes a restored guest its own: guests of one snapshot wake with the same random state, time
 * and names. Both return -1 with errno set. */
#pragma once

#include "base/bytes.h"

int identity_refresh(struct bytes entropy, uint64_t unix_ns);
int identity_assume(const char *host_name, const char *machine_id);
