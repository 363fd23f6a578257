#include "schema/json_schema.h"

#include <inttypes.h>

#define DURATION_PATTERN "^[0-9]{1,9}(\\.[0-9]+)?[smhd]$"

/* What JSON Schema calls each type, and the keywords for its limits. */
static const struct keywords {
	const char *type, *min, *max;
} keywords[] = {
	[TYPE_NULL] = { "null" },
	[TYPE_BOOLEAN] = { "boolean" },
	[TYPE_INTEGER] = { "integer", "minimum", "maximum" },
	[TYPE_TEXT] = { "string", "minLength", "maxLength" },
	[TYPE_DURATION] = { "string" },
	[TYPE_TIME] = { "string" },
	[TYPE_SCALAR] = { NULL, "minLength", "maxLength" },
	[TYPE_ARRAY] = { "array", "minItems", "maxItems" },
	[TYPE_MAP] = { "object", "minProperties", "maxProperties" },
	[TYPE_OBJECT] = { "object" },
	[TYPE_STRICT_OBJECT] = { "object" },
	[TYPE_VIEW] = { "object" },
	[TYPE_ONE_OF] = { NULL },
};

static void set_text(json_t *object, const char *key, const char *text)
{
	if (text)
		json_object_set_new(object, key, json_string(text));
}

static void add_limits(const struct schema *schema, json_t *out)
{
	const struct keywords *words = &keywords[schema->type];
	if (!schema->has_limits)
		return;
	if (schema->min || schema->type == TYPE_INTEGER)
		json_object_set_new(out, words->min, json_integer(schema->min));
	if (schema->max != INT64_MAX)
		json_object_set_new(out, words->max, json_integer(schema->max));
}

static void add_text_rules(const struct schema *schema, json_t *out)
{
	set_text(out, "pattern",
		 schema->type == TYPE_DURATION ? DURATION_PATTERN : schema->pattern);
	set_text(out, "format", schema->type == TYPE_TIME ? "date-time" : schema->format);
	if (schema->charset)
		json_object_set_new(out, "pattern",
				    json_sprintf("^[%s]{%" PRId64 ",%" PRId64 "}$", schema->charset,
						 schema->min, schema->max));
	if (schema->is_base64)
		set_text(out, "contentEncoding", "base64");
	if (schema->is_write_only)
		json_object_set_new(out, "writeOnly", json_true());
	if (!schema->choices)
		return;
	json_t *choices = json_array();
	for (const char *const *choice = schema->choices; *choice; choice++)
		json_array_append_new(choices, json_string(*choice));
	json_object_set_new(out, "enum", choices);
}

static void add_fields(struct schema_writer *writer, const struct schema *schema, json_t *out)
{
	json_auto_t *properties = json_object();
	json_auto_t *required = json_array();
	FOREACH_SCHEMA_FIELD(field, schema) {
		if (field->flags & (UNLISTED | UNSUPPORTED))
			continue;
		json_t *property = json_schema_of_field(writer, field);
		set_text(property, "description", field->about);
		json_object_set_new(properties, field->name, property);
		bool is_always_sent = schema->type == TYPE_VIEW && !(field->flags & OPTIONAL);
		if (is_always_sent || field->flags & (REQUIRED | NEEDED))
			json_array_append_new(required, json_string(field->name));
	}
	json_object_set(out, "properties", properties);
	if (json_array_size(required))
		json_object_set(out, "required", required);
	if (schema->type == TYPE_STRICT_OBJECT && !writer->is_in_reply)
		json_object_set_new(out, "additionalProperties", json_false());
}

static json_t *variants_of(struct schema_writer *writer, const struct schema *schema)
{
	json_t *variants = json_array();
	for (const struct schema *const *variant = schema->variants; *variant; variant++)
		json_array_append_new(variants, json_schema_of(writer, *variant));
	return variants;
}

static json_t *definition_of(struct schema_writer *writer, const struct schema *schema)
{
	json_t *out = json_object();
	set_text(out, "type", keywords[schema->type].type);
	if (schema->type == TYPE_SCALAR)
		json_object_set_new(out, "type",
				    json_pack("[sss]", "string", "integer", "boolean"));
	set_text(out, "description", schema->about);
	add_limits(schema, out);
	add_text_rules(schema, out);
	if (schema->is_always_true)
		json_object_set_new(out, "const", json_true());
	if (schema->items)
		json_object_set_new(out,
				    schema->type == TYPE_MAP ? "additionalProperties" : "items",
				    json_schema_of(writer, schema->items));
	if (schema->fields)
		add_fields(writer, schema, out);
	if (schema->variants)
		json_object_set_new(out, "oneOf", variants_of(writer, schema));
	return out;
}

json_t *json_schema_of(struct schema_writer *writer, const struct schema *schema)
{
	if (!schema->name)
		return definition_of(writer, schema);
	/* A reply's use of a schema replaces a request's, which may have closed it. */
	if (writer->is_in_reply || !json_object_get(writer->components, schema->name))
		json_object_set_new(writer->components, schema->name,
				    definition_of(writer, schema));
	return json_pack("{ss+}", "$ref", "#/components/schemas/", schema->name);
}

/* Takes `out`. */
static json_t *or_null(json_t *out)
{
	json_t *type = json_object_get(out, "type"), *choices = json_object_get(out, "enum");
	if (!json_is_string(type))
		return json_pack("{s[o{ss}]}", "oneOf", out, "type", "null");
	json_object_set_new(out, "type", json_pack("[Os]", type, "null"));
	if (choices)
		json_array_append_new(choices, json_null());
	return out;
}

json_t *json_schema_of_field(struct schema_writer *writer, const struct schema_field *field)
{
	json_t *out = json_schema_of(writer, field->schema);
	if (field->flags & NULLABLE)
		out = or_null(out);
	if (field->preset)
		json_object_set_new(out, "default", schema_preset(field));
	return out;
}
