/* Registry logins, from where `docker login` keeps them. */
#pragma once

#include "base/json.h"

/* Only for the registries that `text` names, and for Docker Hub if `with_hub`. */
json_t *logins_for(const char *text, bool with_hub, struct error *err);

int logins_add(json_t *logins, const char *host, const char *user_and_password, struct error *err);
