/* Checks a value against its schema: first its shape, and then its limits. The depth of the
 * recursion is that of the tables, whatever the value holds. */
#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>

#include "base/clock.h"
#include "base/duration.h"
#include "schema/schema.h"

#define SCALAR_BYTES 8 /* what an integer or a boolean counts for in a total */

/* Where a value is. It is put into words only if the value is refused. */
struct location {
	const struct location *parent;
	const char *key; /* NULL for an item of an array, and for a whole body */
	size_t index;
	const char *blame;
};

static void write_location(const struct location *at, struct buffer *text)
{
	if (at->parent)
		write_location(at->parent, text);
	if (at->key)
		buffer_printf(text, "%s%.100s", text->len ? "." : "", at->key);
	else if (at->parent)
		buffer_printf(text, "[%zu]", at->index);
}

static const char *blamed_field(const struct location *at)
{
	const char *nearest_key = NULL;
	for (; at; at = at->parent) {
		if (at->blame)
			return at->blame;
		if (!nearest_key)
			nearest_key = at->key;
	}
	return nearest_key;
}

/* The message is the value's location, followed by the formatted text. */
PRINTF(4, 5)
static int refuse(struct error *err, enum error_kind kind, const struct location *at,
		  const char *format, ...)
{
	scoped(buffer) subject = { 0 };
	write_location(at, &subject);
	char complaint[sizeof(err->text)];
	va_list arguments;
	va_start(arguments, format);
	vsnprintf(complaint, sizeof(complaint), format, arguments);
	va_end(arguments);
	error_fill(err, kind, "%s %s", subject.len ? buffer_text(&subject) : "the value",
		   complaint);
	if (kind == ERR_INVALID && blamed_field(at))
		error_add_detail(err, "field", "%s", blamed_field(at));
	return -1;
}

bool schema_is_text(const struct schema *schema)
{
	return schema->type == TYPE_TEXT || schema->type == TYPE_DURATION ||
	       schema->type == TYPE_TIME;
}

static const json_t *value_of(const json_t *object, const struct schema_field *field)
{
	const json_t *value = json_object_get(object, field->name);
	return json_is_null(value) ? NULL : value;
}

/* Returns what the value should have been, or NULL if it has the right type. */
static const char *missed_type(const struct schema *schema, const json_t *value)
{
	switch (schema->type) {
	case TYPE_ANY:
	case TYPE_ONE_OF:
		return NULL;
	case TYPE_NULL:
		return json_is_null(value) ? NULL : "null";
	case TYPE_BOOLEAN:
		return json_is_boolean(value) ? NULL : "true or false";
	case TYPE_INTEGER:
		return json_is_integer(value) ? NULL : "an integer";
	case TYPE_TEXT:
	case TYPE_DURATION:
	case TYPE_TIME:
		return json_is_string(value) ? NULL : "a string";
	case TYPE_SCALAR:
		if (json_is_string(value) || json_is_integer(value) || json_is_boolean(value))
			return NULL;
		return "a string, an integer or a boolean";
	case TYPE_ARRAY:
		return json_is_array(value) ? NULL : "an array";
	case TYPE_MAP:
	case TYPE_OBJECT:
	case TYPE_STRICT_OBJECT:
	case TYPE_VIEW:
		break;
	}
	return json_is_object(value) ? NULL : "an object";
}

static int check_type(const struct schema *schema, const json_t *value, const struct location *at,
		      struct error *err)
{
	const char *wanted = missed_type(schema, value);
	return wanted ? refuse(err, ERR_WRONG_SHAPE, at, "must be %s", wanted) : 0;
}

static int check_choice(const struct schema *schema, const char *text, enum error_kind kind,
			const struct location *at, struct error *err)
{
	if (!schema->choices || text_among(text, schema->choices))
		return 0;
	scoped(buffer) list = { 0 };
	for (const char *const *choice = schema->choices; *choice; choice++) {
		if (list.len)
			buffer_add_text(&list, choice[1] ? ", " : " or ");
		buffer_add_text(&list, *choice);
	}
	return refuse(err, kind, at, "must be %s", buffer_text(&list));
}

static bool has_field(const struct schema *schema, const char *key)
{
	FOREACH_SCHEMA_FIELD(field, schema)
		if (text_equal(field->name, key))
			return true;
	return false;
}

static int check_keys(const struct schema *schema, const json_t *object, const struct location *at,
		      struct error *err)
{
	const char *key;
	json_t *value;
	json_object_foreach((json_t *)object, key, value) {
		if (has_field(schema, key))
			continue;
		scoped(buffer) where = { 0 };
		write_location(at, &where);
		return error_set(err, ERR_WRONG_SHAPE, "%s%sunknown field '%.100s'",
				 buffer_text(&where), where.len ? ": " : "", key);
	}
	return 0;
}

static int check_shape(const struct schema *schema, const json_t *value, const struct location *at,
		       struct error *err);

static int check_field_shape(const struct schema_field *field, const json_t *value,
			     const struct location *at, struct error *err)
{
	if (field->flags & (CHECK_NOTHING | UNSUPPORTED))
		return 0;
	if (!value)
		return field->flags & REQUIRED ? refuse(err, ERR_WRONG_SHAPE, at, "is required")
					       : 0;
	if (field->flags & CHECK_TYPE_ONLY)
		return check_type(field->schema, value, at, err);
	return check_shape(field->schema, value, at, err);
}

static int check_entry_shapes(const struct schema *entry, const json_t *container,
			      const struct location *at, struct error *err)
{
	size_t index;
	const char *key;
	json_t *value;
	json_array_foreach(container, index, value)
		if (check_shape(entry, value, &(struct location){ at, NULL, index }, err) < 0)
			return -1;
	json_object_foreach((json_t *)container, key, value)
		if (check_shape(entry, value, &(struct location){ at, key }, err) < 0)
			return -1;
	return 0;
}

static int check_shape(const struct schema *schema, const json_t *value, const struct location *at,
		       struct error *err)
{
	if (check_type(schema, value, at, err) < 0)
		return -1;
	if (schema->choices && !schema->choice_is_limit)
		return check_choice(schema, json_string_value(value), ERR_WRONG_SHAPE, at, err);
	if (schema->items)
		return check_entry_shapes(schema->items, value, at, err);
	if (schema->type == TYPE_STRICT_OBJECT && check_keys(schema, value, at, err) < 0)
		return -1;
	FOREACH_SCHEMA_FIELD(field, schema) {
		struct location inner = { at, field->name };
		if (check_field_shape(field, value_of(value, field), &inner, err) < 0)
			return -1;
	}
	return 0;
}

static bool is_within(const struct schema *schema, int64_t number)
{
	return !schema->has_limits || (number >= schema->min && number <= schema->max);
}

static int check_integer(const struct schema *schema, int64_t number, const struct location *at,
			 struct error *err)
{
	if (is_within(schema, number))
		return 0;
	if (schema->max == INT64_MAX)
		return refuse(err, ERR_INVALID, at, "must be %" PRId64 " or more", schema->min);
	return refuse(err, ERR_INVALID, at, "must be from %" PRId64 " to %" PRId64, schema->min,
		      schema->max);
}

static bool charset_has(const char *charset, char byte)
{
	while (*charset) {
		bool is_range = charset[1] == '-' && charset[2];
		if (byte >= charset[0] && byte <= charset[is_range ? 2 : 0])
			return true;
		charset += is_range ? 3 : 1;
	}
	return false;
}

static int check_text(const struct schema *schema, const char *text, const struct location *at,
		      struct error *err)
{
	int64_t ms;
	if (schema->type == TYPE_DURATION && !duration_parse(text, &ms))
		return refuse(err, ERR_INVALID, at,
			      "must be a positive number and a unit, such as 30s, 1.5m, 2h or 1d");
	if (schema->type == TYPE_TIME && !timestamp_parse(text, &ms))
		return refuse(err, ERR_INVALID, at,
			      "must be an RFC 3339 time, such as 2026-01-31T12:00:00Z");
	if (!is_within(schema, (int64_t)strlen(text)))
		return refuse(err, ERR_INVALID, at, "must have %" PRId64 " to %" PRId64 " bytes",
			      schema->min, schema->max);
	for (const char *byte = text; schema->charset && *byte; byte++)
		if (!charset_has(schema->charset, *byte))
			return refuse(err, ERR_INVALID, at, "may hold only the characters %s",
				      schema->charset);
	return check_choice(schema, text, ERR_INVALID, at, err);
}

static int check_size(const struct schema *schema, size_t count, size_t bytes,
		      const struct location *at, struct error *err)
{
	if (count < (size_t)schema->min)
		return refuse(err, ERR_INVALID, at, "must have %" PRId64 " or more items",
			      schema->min);
	if (!is_within(schema, (int64_t)count))
		return refuse(err, ERR_INVALID, at, "may have %" PRId64 " items", schema->max);
	if (schema->total_bytes && bytes > schema->total_bytes)
		return refuse(err, ERR_INVALID, at, "may hold %zu bytes in all",
			      schema->total_bytes);
	return 0;
}

static int check_limits(const struct schema *schema, const json_t *value, struct location at,
			struct error *err);

static int check_array(const struct schema *schema, const json_t *array, const struct location *at,
		       struct error *err)
{
	size_t index, bytes = 0;
	json_t *item;
	json_array_foreach(array, index, item)
		bytes += json_string_length(item) + 1;
	if (check_size(schema, json_array_size(array), bytes, at, err) < 0)
		return -1;
	json_array_foreach(array, index, item) {
		/* The CLI finds its own flag for a list by the name that begins the message. */
		struct location inner = { at, NULL, index };
		if (check_limits(schema->items, item, json_is_object(item) ? inner : *at, err) < 0)
			return -1;
	}
	return 0;
}

static int check_map(const struct schema *schema, const json_t *map, const struct location *at,
		     struct error *err)
{
	size_t bytes = 0;
	const char *key;
	json_t *value;
	json_object_foreach((json_t *)map, key, value) {
		if (schema->key_bytes && (!*key || strlen(key) > schema->key_bytes))
			return refuse(err, ERR_INVALID, at, "must have keys of 1 to %zu bytes",
				      schema->key_bytes);
		struct location inner = { at, key, .blame = blamed_field(at) };
		if (check_limits(schema->items, value, inner, err) < 0)
			return -1;
		bytes += strlen(key);
		bytes += json_is_string(value) ? json_string_length(value) : SCALAR_BYTES;
	}
	return check_size(schema, json_object_size(map), bytes, at, err);
}

static bool is_empty(const json_t *value)
{
	return (json_is_object(value) && !json_object_size(value)) ||
	       (json_is_array(value) && !json_array_size(value));
}

static int check_fields(const struct schema *schema, const json_t *object,
			const struct location *at, struct error *err)
{
	FOREACH_SCHEMA_FIELD(field, schema) {
		if (field->flags & (CHECK_SHAPE_ONLY | CHECK_TYPE_ONLY | CHECK_NOTHING))
			continue;
		const json_t *value = value_of(object, field);
		struct location inner = { at, field->name, .blame = field->schema->blame };
		if (!value && field->flags & NEEDED)
			return refuse(err, ERR_INVALID, &inner, "is required");
		if (!value)
			continue;
		if (field->flags & UNSUPPORTED && !is_empty(value))
			return error_field(err, field->name, "this server does not support %s",
					   field->name);
		if (check_limits(field->schema, value, inner, err) < 0)
			return -1;
	}
	return 0;
}

/* The value has the right shape. */
static int check_limits(const struct schema *schema, const json_t *value, struct location at,
			struct error *err)
{
	if (schema->blame)
		at.blame = schema->blame;
	if (schema->type == TYPE_INTEGER)
		return check_integer(schema, json_integer_value(value), &at, err);
	if (json_is_string(value))
		return check_text(schema, json_string_value(value), &at, err);
	if (schema->type == TYPE_ARRAY)
		return check_array(schema, value, &at, err);
	if (schema->type == TYPE_MAP)
		return check_map(schema, value, &at, err);
	return check_fields(schema, value, &at, err);
}

int schema_check(const struct schema *schema, const char *name, const json_t *value,
		 struct error *err)
{
	struct location at = { .key = name };
	if (!value)
		return 0;
	if (check_shape(schema, value, &at, err) < 0)
		return -1;
	return check_limits(schema, value, at, err);
}

int schema_check_text(const struct schema *schema, const char *name, const char *text,
		      struct error *err)
{
	struct location at = { .key = name, .blame = schema->blame };
	return text ? check_text(schema, text, &at, err) : 0;
}

int schema_check_integer(const struct schema *schema, const char *name, int64_t number,
			 struct error *err)
{
	struct location at = { .key = name, .blame = schema->blame };
	return check_integer(schema, number, &at, err);
}
