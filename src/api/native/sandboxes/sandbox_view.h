/* How a sandbox appears in replies. */
#pragma once

#include "api/services.h"
#include "control/sandboxes/settings.h"
#include "schema/schema.h"

extern const struct schema sandbox_schema;

json_t *sandbox_view(const struct services *services, const struct sandbox *sandbox);
json_t *resources_view(const struct resources *resources);
json_t *timeout_view(const struct idle_timeout *idle);
