/* Writes tables of fields as JSON Schema (draft 2020-12), for an OpenAPI document. */
#pragma once

#include "schema/schema.h"

struct schema_writer {
	json_t *components; /* every named schema that has been referred to, by its name */
	/* Replies may gain fields, so no schema that one uses is described as closed. */
	bool is_in_reply;
};

/* The caller owns these. A schema with a name becomes a reference to a component. */
json_t *json_schema_of(struct schema_writer *writer, const struct schema *schema);
json_t *json_schema_of_field(struct schema_writer *writer, const struct schema_field *field);
