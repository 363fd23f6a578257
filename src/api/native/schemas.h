/* The schemas that the tables of several resources use. */
#pragma once

#include "schema/schema.h"

#define ID_PATTERN(prefix) "^" prefix "[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$"

extern const struct schema sandbox_id_schema, operation_id_schema, session_id_schema;
extern const struct schema sandbox_state_schema;
extern const struct schema scope_name_schema, scope_view_schema;
extern const struct schema ok_schema, error_schema, stream_error_schema, details_schema;

/* Describes the variable part of a path that follows this beginning, such as "/v1/secrets/". */
const struct schema_field *path_parameter_after(const char *beginning);
