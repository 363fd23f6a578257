/* Gives up root for good. */
#pragma once

#include <sys/types.h>

#include "base/error.h"

/* Becomes `id`, as user and group, with no other group and no way to gain a capability. Call it
 * before any thread starts. */
int privilege_drop(uid_t id, struct error *err);
