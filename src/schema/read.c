/* Stores the fields of a checked object in a struct. */
#include "base/clock.h"
#include "base/duration.h"
#include "schema/schema.h"

json_t *schema_preset(const struct schema_field *field)
{
	if (!field->preset)
		return NULL;
	if (schema_is_text(field->schema))
		return json_string(field->preset);
	return json_loads(field->preset, JSON_DECODE_ANY, NULL);
}

static int64_t integer_of(const struct schema *schema, const json_t *value)
{
	int64_t ms = 0;
	if (schema->type == TYPE_DURATION)
		return duration_parse(json_string_value(value), &ms) ? ms : 0;
	if (schema->type == TYPE_TIME)
		return timestamp_parse(json_string_value(value), &ms) ? ms : 0;
	return greater(json_integer_value(value), INT64_MIN + 1); /* the lowest means "unset" */
}

static void store(const struct schema_field *field, json_t *value, void *member)
{
	switch (field->slot.kind) {
	case SLOT_BOOL:
		*(bool *)member = json_is_true(value);
		break;
	case SLOT_INTEGER:
		*(int64_t *)member = integer_of(field->schema, value);
		break;
	case SLOT_TEXT:
		*(const char **)member = json_string_value(value);
		break;
	case SLOT_CHARS:
		text_format(member, field->slot.size, "%s", json_string_value(value));
		break;
	case SLOT_STRINGS:
		for (size_t i = 0; i < json_array_size(value); i++)
			strings_add(member, "%s", json_string_value(json_array_get(value, i)));
		break;
	case SLOT_JSON:
		*(json_t **)member = value;
		break;
	case SLOT_NONE:
	case SLOT_STRUCT:
		break;
	}
}

/* A member that borrows JSON gets no default, since nothing would own it. */
static void store_preset(const struct schema_field *field, void *member)
{
	if (!field->preset || field->flags & CHECK_TYPE_ONLY || field->slot.kind == SLOT_JSON)
		return;
	if (field->slot.kind == SLOT_TEXT) {
		*(const char **)member = field->preset;
		return;
	}
	json_auto_t *value = schema_preset(field);
	store(field, value, member);
}

static int store_fields(const struct schema *schema, const json_t *object, void *out, size_t size,
			struct error *err)
{
	FOREACH_SCHEMA_FIELD(field, schema) {
		const struct slot *slot = &field->slot;
		if (slot->kind != SLOT_NONE && slot->struct_size != size)
			return error_set(err, ERR_INTERNAL, "%s belongs to another struct",
					 field->name);
		void *member = (char *)out + slot->offset;
		json_t *value = json_object_get(object, field->name);
		if (!value || json_is_null(value)) {
			store_preset(field, member);
			continue;
		}
		store(field, value, member);
		if (field->flags & (CHECK_TYPE_ONLY | CHECK_NOTHING))
			continue;
		bool has_own_struct = slot->kind == SLOT_STRUCT;
		if (store_fields(field->schema, value, has_own_struct ? member : out,
				 has_own_struct ? slot->size : size, err) < 0)
			return -1;
	}
	return 0;
}

int schema_read_sized(const struct schema *schema, const json_t *object, void *out, size_t size,
		      struct error *err)
{
	if (schema_check(schema, NULL, object, err) < 0)
		return -1;
	return store_fields(schema, object, out, size, err);
}
