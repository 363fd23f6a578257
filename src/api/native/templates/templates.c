/* Routes for templates. Under /admin they are about the shared ones. */
#include "control/templates/templates.h"

#include "api/native/paging.h"
#include "api/native/route.h"
#include "api/native/schemas.h"
#include "api/native/templates/template_view.h"
#include "base/file.h"
#include "control/common/limits.h"
#include "policy/schemas.h"

enum { OWN_TEMPLATE, SHARED_TEMPLATE };

static struct template_key key_of(struct request *request)
{
	return (struct template_key){ &request->caller, request->route->argument == SHARED_TEMPLATE,
				      request->params[0] };
}

static int reply_template(struct request *request, int status, const struct template_key *key,
			  struct error *err)
{
	scoped(template) template = { 0 };
	if (templates_get(request->services->templates, key, &template, err) < 0)
		return -1;
	json_t *view = template_view(request, &template, err);
	return view ? reply_json(request, status, view) : -1;
}

static int get_template(struct request *request, struct error *err)
{
	struct template_key key = key_of(request);
	return reply_template(request, 200, &key, err);
}

static int list_templates(struct request *request, struct error *err)
{
	scoped(pager) pager = { 0 };
	scoped(records) found = { 0 };
	if (request_read_page(request, "templates", request->caller.org_id, &pager, err) < 0 ||
	    templates_list_with_inner(request->services->templates, &request->caller, &pager.page,
				      &found, err) < 0)
		return -1;
	const struct template *templates = found.items;
	for (size_t i = 0; i < found.count; i++) {
		json_t *view = template_view(request, &templates[i], err);
		if (!view)
			return -1;
		if (!pager_add(&pager, templates[i].id, view))
			break;
	}
	return reply_page(request, &pager);
}

struct template_body {
	const char *name;
	struct template_settings settings;
};

// clang-format off
#define SETTINGS_FIELDS                                                                       \
	{ "description", &description_schema, "A description for people.", NULLABLE,          \
	  INTO(template_body, settings.description) },                                        \
	{ "network_policy", &network_policy_schema, "Its sandboxes' default network policy.", \
	  CHECK_TYPE_ONLY, INTO(template_body, settings.network_policy) },                    \
	{ "resources", &resources_schema, "The default size of its sandboxes.",               \
	  INTO(template_body, settings.size) },                                               \
	{ "default_auto_lifecycle", SCHEMA(TYPE_ANY), "SPACE's default idle policy.", UNSUPPORTED }

static const struct schema create_schema = { TYPE_STRICT_OBJECT, "CreateTemplate",
	"The name and defaults of a new template.", FIELDS(
	{ "name", MATCHING("^[A-Za-z0-9._-]{1,128}$"),
	  "The template's name.", REQUIRED, INTO(template_body, name) },
	SETTINGS_FIELDS,
) };

static const struct schema update_schema = { TYPE_STRICT_OBJECT, "TemplateSettings",
	"New defaults for a template.", FIELDS(SETTINGS_FIELDS, ) };
// clang-format on

static int create_template(struct request *request, struct error *err)
{
	struct template_body body = { .settings.size = { UNSET, UNSET, UNSET } };
	if (request_read_body(request, &body, err) < 0)
		return -1;
	struct template_key key = key_of(request);
	key.name = body.name;
	if (templates_create(request->services->templates, &key, &body.settings, err) < 0)
		return -1;
	return reply_template(request, 201, &key, err);
}

static int update_template(struct request *request, struct error *err)
{
	struct template_body body = { .settings.size = { UNSET, UNSET, UNSET } };
	struct template_key key = key_of(request);
	if (request_read_body(request, &body, err) < 0 ||
	    templates_update(request->services->templates, &key, &body.settings, err) < 0)
		return -1;
	return reply_template(request, 200, &key, err);
}

/* 202, because what is in use goes later. */
static int delete_template(struct request *request, struct error *err)
{
	struct template_key key = key_of(request);
	if (templates_delete(request->services->templates, &key, err) < 0)
		return -1;
	return reply_json(request, 202, json_pack("{sb}", "ok", true));
}

struct tag_body {
	const char *source;
};

// clang-format off
static const struct schema tag_schema = { TYPE_STRICT_OBJECT, FIELDS(
	{ "source", STRING,
	  "The variant to point at, as NAME, NAME:TAG or NAME@sha256:HEX.", REQUIRED,
	  INTO(tag_body, source) },
) };
// clang-format on

static int set_tag(struct request *request, struct error *err)
{
	struct template_key key = key_of(request);
	struct tag_body body = { 0 };
	struct template_ref source;
	if (request_read_body(request, &body, err) < 0 ||
	    template_ref_parse(body.source, &source, err) < 0 ||
	    templates_tag(request->services->templates, &key, request->params[1], &source, err) < 0)
		return -1;
	return reply_template(request, 200, &key, err);
}

static int delete_reference(struct request *request, const char *joint, struct error *err)
{
	struct template_key key = key_of(request);
	struct template_ref what;
	if (template_ref_parse(path_of("%s%s%s", key.name, joint, request->params[1]).text, &what,
			       err) < 0 ||
	    templates_untag(request->services->templates, &key, &what, err) < 0)
		return -1;
	return reply_no_content(request);
}

static int delete_tag(struct request *request, struct error *err)
{
	return delete_reference(request, ":", err);
}

static int delete_variant(struct request *request, struct error *err)
{
	return delete_reference(request, "@sha256:", err);
}

static int prune_templates(struct request *request, struct error *err)
{
	if (templates_prune(request->services->templates, &request->caller, err) < 0)
		return -1;
	return reply_ok(request);
}

// clang-format off
static const struct route routes[] = {
	{ "POST", "/v1/templates", KEY, create_template,
	  DOC("createTemplate", "Create an empty template"),
	  BODY(&create_schema), REPLY(201, "The template.", &template_schema) },
	{ "GET", "/v1/templates", KEY, list_templates,
	  DOC("listTemplates", "List templates"),
	  .details = "The list has the templates that this key may use, and those of every scope "
	    "inside its own.",
	  REPLY_PAGE(&template_schema) },
	{ "POST", "/v1/templates:prune", KEY, prune_templates,
	  DOC("pruneTemplates", "Empty this scope's build cache, and delete its untagged variants"),
	  REPLY(200, "It is done.", &ok_schema) },
	{ "GET", TEMPLATE, KEY, get_template,
	  DOC("getTemplate", "Get a template"),
	  REPLY(200, "The template.", &template_schema) },
	{ "PATCH", TEMPLATE, KEY, update_template,
	  DOC("updateTemplate", "Set a template's defaults"),
	  BODY(&update_schema), REPLY(200, "The template.", &template_schema) },
	{ "DELETE", TEMPLATE, KEY, delete_template,
	  DOC("deleteTemplate", "Delete a template"),
	  REPLY(202, "It is deleted. What sandboxes still use goes later.", &ok_schema) },
	{ "PUT", TEMPLATE "/tags/{}", KEY, set_tag,
	  DOC("setTag", "Point a template's tag at a variant of any template"),
	  BODY(&tag_schema), REPLY(200, "The template.", &template_schema) },
	{ "DELETE", TEMPLATE "/tags/{}", KEY, delete_tag,
	  DOC("deleteTag", "Remove a template's tag"),
	  REPLY(204, "The tag is removed.") },
	{ "DELETE", TEMPLATE "/variants/{}", KEY, delete_variant,
	  DOC("deleteVariant", "Remove a template's variant, with its tags"),
	  REPLY(204, "The variant is removed.") },

	{ "POST", ADMIN "/v1/templates", ADMIN_KEY, create_template, SHARED_TEMPLATE,
	  DOC("createSharedTemplate", "Create an empty shared template"),
	  BODY(&create_schema), REPLY(201, "The template.", &template_schema) },
	{ "GET", ADMIN TEMPLATE, ADMIN_KEY, get_template, SHARED_TEMPLATE,
	  DOC("getSharedTemplate", "Get a shared template"),
	  REPLY(200, "The template.", &template_schema) },
	{ "PATCH", ADMIN TEMPLATE, ADMIN_KEY, update_template, SHARED_TEMPLATE,
	  DOC("updateSharedTemplate", "Set a shared template's defaults"),
	  BODY(&update_schema), REPLY(200, "The template.", &template_schema) },
	{ "DELETE", ADMIN TEMPLATE, ADMIN_KEY, delete_template, SHARED_TEMPLATE,
	  DOC("deleteSharedTemplate", "Delete a shared template"),
	  REPLY(202, "It is deleted. What sandboxes still use goes later.", &ok_schema) },
	{ "PUT", ADMIN TEMPLATE "/tags/{}", ADMIN_KEY, set_tag, SHARED_TEMPLATE,
	  DOC("setSharedTag", "Point a shared template's tag at a variant of any template"),
	  BODY(&tag_schema), REPLY(200, "The template.", &template_schema) },
	{ "DELETE", ADMIN TEMPLATE "/tags/{}", ADMIN_KEY, delete_tag, SHARED_TEMPLATE,
	  DOC("deleteSharedTag", "Remove a shared template's tag"),
	  REPLY(204, "The tag is removed.") },
	{ "DELETE", ADMIN TEMPLATE "/variants/{}", ADMIN_KEY, delete_variant, SHARED_TEMPLATE,
	  DOC("deleteSharedVariant", "Remove a shared template's variant, with its tags"),
	  REPLY(204, "The variant is removed.") },
};
// clang-format on

const struct route_table template_routes = { "Templates", routes, COUNT(routes) };
