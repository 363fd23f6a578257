/* The guest's users. Its files are read directly: a static program has no name service. */
#pragma once

#include <pwd.h>

/* As user_spec_resolve. */
const struct passwd *user_find(const char *spec);

/* Also enters the user's home, or else the root. Returns -1 with errno set. */
int user_become(const struct passwd *user);

/* NULL for an id that has no name. Each lasts until the next call. */
const char *user_name_of(uid_t uid);
const char *group_name_of(gid_t gid);
