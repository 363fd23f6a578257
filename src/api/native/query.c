#include "api/native/query.h"

#include "api/native/paging.h"
#include "api/native/route.h"
#include "http/url.h"

static void list_names(const struct schema *schema, struct buffer *names)
{
	FOREACH_SCHEMA_FIELD(field, schema)
		buffer_printf(names, "%s%s", names->len ? ", " : "", field->name);
}

int request_check_query_names(const struct request *request, struct error *err)
{
	scoped(buffer) names = { 0 };
	if (!*request->query)
		return 0;
	if (request->route->is_paged)
		list_names(&page_query_schema, &names);
	if (request->route->query)
		list_names(request->route->query, &names);
	return query_check_names(request->query, names.len ? buffer_text(&names) : NULL, err);
}

static int parse_value(const struct schema_field *field, const char *text, json_t **value,
		       struct error *err)
{
	const char *name = field->name;
	if (field->schema->type == TYPE_BOOLEAN) {
		if (!text_among(text, STRINGS("true", "false")))
			return error_field(err, name, "%s must be true or false", name);
		*value = json_boolean(text_equal(text, "true"));
		return 0;
	}
	if (field->schema->type == TYPE_INTEGER) {
		uint64_t number;
		if (!text_to_u64(text, &number) ||
		    (number > INT64_MAX && field->schema->has_limits))
			return error_field(err, name, "%s must be a whole number", name);
		*value = json_integer((json_int_t)lesser(number, INT64_MAX));
		return 0;
	}
	if (schema_check_text(field->schema, name, text, err) < 0)
		return -1;
	*value = json_string_nocheck(text); /* a guest's path need not be UTF-8 */
	return 0;
}

static int add_value(const char *query, const struct schema_field *field, json_t *values,
		     struct error *err)
{
	scoped(buffer) text = { 0 };
	int found = query_get(query, field->name, &text, err);
	if (found < 0)
		return -1;
	if (!found && field->flags & REQUIRED)
		return error_field(err, field->name, "%s is required", field->name);
	bool may_be_empty = field->flags & EMPTY_IS_ABSENT || field->schema->type == TYPE_BOOLEAN;
	if (!found || (!text.len && may_be_empty))
		return 0;
	json_t *value;
	if (parse_value(field, buffer_text(&text), &value, err) < 0)
		return -1;
	json_object_set_new(values, field->name, value);
	return 0;
}

int request_read_query_as(struct request *request, const struct schema *schema, void *out,
			  size_t size, struct error *err)
{
	if (!request->query_values)
		request->query_values = json_object();
	FOREACH_SCHEMA_FIELD(field, schema) {
		if (field->slot.kind == SLOT_NONE)
			continue;
		if (add_value(request->query, field, request->query_values, err) < 0)
			return -1;
	}
	return schema_read_sized(schema, request->query_values, out, size, err);
}
