/* Says which paths a guest must not change, because git on the host would run what is there. That
 * is the hooks and the configuration of every repository, and whatever could put others in their
 * place. No I/O. */
#pragma once

#include "share/backend.h"

bool git_guard_protects(const char *path, enum tree_change change);
