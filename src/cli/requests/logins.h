/* Registry logins, from where `docker login` keeps them: its config.json and credential helpers. */
#pragma once

#include "base/json.h"

json_t *logins_for_registry(const char *host, struct error *err);
/* The logins of the registries that a text names, and Docker Hub's. */
json_t *logins_for_text(const char *text, struct error *err);

int logins_add(json_t *logins, const char *host, const char *user_and_password, struct error *err);
