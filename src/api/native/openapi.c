#include "api/native/openapi.h"

#include "api/native/paging.h"
#include "api/native/route.h"
#include "api/native/schemas.h"
#include "schema/json_schema.h"

static json_t *parameter_of(struct schema_writer *writer, const struct schema_field *field,
			    const char *location)
{
	json_t *parameter =
		json_pack("{ss ss ss so}", "name", field->name, "in", location, "description",
			  field->about, "schema", json_schema_of_field(writer, field));
	if (field->flags & REQUIRED || text_equal(location, "path"))
		json_object_set_new(parameter, "required", json_true());
	if (field->schema->type == TYPE_INTEGER && !field->schema->has_limits) /* it has no sign */
		json_object_set_new(json_object_get(parameter, "schema"), "minimum",
				    json_integer(0));
	if (field->schema->type == TYPE_ARRAY) /* its items are joined by commas */
		json_object_set_new(parameter, "explode", json_false());
	return parameter;
}

static void add_parameters(struct schema_writer *writer, const struct schema *schema,
			   const char *location, json_t *parameters)
{
	if (!schema)
		return;
	FOREACH_SCHEMA_FIELD(field, schema)
		if (!(field->flags & UNLISTED))
			json_array_append_new(parameters, parameter_of(writer, field, location));
}

/* Writes the pattern with a name for each variable part, and describes those parts. */
static void add_path(struct schema_writer *writer, const char *pattern, struct buffer *path,
		     json_t *parameters)
{
	for (const char *at = pattern; *at; at++) {
		if (*at != '{' && *at != '*') {
			buffer_add(path, bytes_of(at, 1));
			continue;
		}
		const struct schema_field *field = path_parameter_after(buffer_text(path));
		buffer_printf(path, "{%s}", field->name);
		json_array_append_new(parameters, parameter_of(writer, field, "path"));
		if (*at == '{')
			at = strchr(at, '}');
	}
}

/* Returns NULL if nothing is sent. */
static json_t *content_of(struct schema_writer *writer, const struct content *content)
{
	if (!content->json && !content->media_type)
		return NULL;
	json_t *types = json_object();
	if (content->json)
		json_object_set_new(
			types, "application/json",
			json_pack("{so}", "schema", json_schema_of(writer, content->json)));
	if (content->media_type) {
		json_t *schema = content->media ? json_schema_of(writer, content->media) : NULL;
		json_object_set_new(types, content->media_type,
				    json_pack("{so*}", "schema", schema));
	}
	return types;
}

static json_t *response_of(json_t *components, const struct reply *reply)
{
	struct schema_writer writer = { components, .is_in_reply = true };
	return json_pack("{ss so*}", "description", reply->about, "content",
			 content_of(&writer, &reply->content));
}

static json_t *responses_of(json_t *components, const struct route *route)
{
	json_t *responses = json_object();
	FOREACH(reply, route->replies) {
		char status[16] = "default";
		if (reply->status)
			text_print(status, "%d", reply->status);
		if (reply->about)
			json_object_set_new(responses, status, response_of(components, reply));
	}
	const char *error = text_after(route->pattern, SESSION) ? "StreamError" : "Error";
	json_t *reference = json_pack("{ss+}", "$ref", "#/components/responses/", error);
	json_object_set(responses, "4XX", reference);
	json_object_set_new(responses, "5XX", reference);
	return responses;
}

static json_t *security_of(enum access access)
{
	switch (access) {
	case ANYONE:
		return json_array();
	case STREAM_TOKEN:
		return json_pack("[{s[]}]", "streamToken");
	case LATER_TOKEN:
		return json_pack("[{s[]} {}]", "streamToken");
	case KEY:
	case ADMIN_KEY:
	case METRICS_KEY:
		break;
	}
	return NULL; /* the document's own applies */
}

static json_t *request_body_of(struct schema_writer *writer, const struct route *route)
{
	json_t *content = content_of(writer, &route->body);
	if (!content)
		return NULL;
	return json_pack("{sb so}", "required", !route->body_is_optional, "content", content);
}

static void add_operation(struct schema_writer *writer, const char *section,
			  const struct route *route, json_t *paths)
{
	scoped(buffer) path = { 0 };
	json_t *parameters = json_array(), *messages = NULL;
	add_path(writer, route->pattern, &path, parameters);
	add_parameters(writer, route->is_paged ? &page_query_schema : NULL, "query", parameters);
	add_parameters(writer, route->query, "query", parameters);
	add_parameters(writer, route->headers, "header", parameters);
	if (route->client_messages)
		messages = json_schema_of(writer, route->client_messages);
	// clang-format off
	json_t *operation = json_pack("{ss s[s] ss ss* so* so so* so* so}",
		"operationId", route->id,
		"tags", section,
		"summary", route->summary,
		"description", route->details,
		"security", security_of(route->access),
		"parameters", parameters,
		"requestBody", request_body_of(writer, route),
		"x-client-messages", messages,
		"responses", responses_of(writer->components, route));
	// clang-format on

	if (route->access == ADMIN_KEY || route->access == METRICS_KEY)
		json_object_set_new(operation, "x-admin-only", json_true());

	char method[8];
	text_copy(method, text_equal(route->method, "*") ? "GET" : route->method);
	text_make_lower(method);
	if (!json_object_get(paths, buffer_text(&path)))
		json_object_set_new(paths, buffer_text(&path), json_object());
	json_object_set_new(json_object_get(paths, buffer_text(&path)), method, operation);
}

json_t *openapi_document(void)
{
	static const struct reply error = { 0, "An error.", { &error_schema } };
	static const struct reply stream_error = { 0,
						   "An error before the stream began.",
						   { &stream_error_schema } };
	struct schema_writer writer = { json_object() };
	json_t *paths = json_object();
	for (const struct route_table *const *table = route_tables; *table; table++)
		FOREACH_ROUTE(route, *table)
			add_operation(&writer, (*table)->section, route, paths);
	// clang-format off
	json_t *info = json_pack("{ss ss ss s{ss ss}}",
		"title", "Airlock",
		"version", "1",
		"description", "Runs commands in microVMs. Every /v1 route is also under /api/v1. "
			"Replies may gain fields and enum values. A query parameter that is "
			  "unknown "
			"or repeated gets 400. In a request, a null field counts as absent.",
		"license", "name", "Apache-2.0", "identifier", "Apache-2.0");
	json_t *schemes = json_pack("{s{ss ss ss} s{ss ss ss}}",
		"apiKey", "type", "http", "scheme", "bearer",
			"description", "An API key. A route with x-admin-only needs an admin key.",
		"streamToken", "type", "http", "scheme", "bearer",
			"description", "A session's attach.token. It opens that session only: a "
				"port's for 24 hours, others for 5 minutes.");
	json_t *responses = json_pack("{so so}",
		"Error", response_of(writer.components, &error),
		"StreamError", response_of(writer.components, &stream_error));
	return json_pack("{ss so s[{s[]}] so s{so so so}}",
		"openapi", "3.1.0",
		"info", info,
		"security", "apiKey",
		"paths", paths,
		"components",
			"securitySchemes", schemes,
			"responses", responses,
			"schemas", writer.components);
	// clang-format on
}
