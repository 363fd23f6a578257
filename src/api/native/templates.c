/* Routes for templates. Under /admin they are about the shared ones. */
#include "control/templates/templates.h"

#include "api/native/handlers.h"
#include "api/native/paging.h"
#include "base/file.h"
#include "control/egress/policies.h"

static struct template_key key_of(struct request *request)
{
	return (struct template_key){ &request->caller, request->argument == SHARED_TEMPLATE,
				      request->params[0] };
}

struct variant_views {
	const char *template;
	json_t *list;
};

// clang-format off
static void add_variant_view(void *context, const struct variant *variant, const struct strings *tags)
{
	const struct variant_views *views = context;
	const char *hex = variant->digest.hex;
	json_t *names = json_array();
	for (size_t i = 0; i < tags->count; i++)
		json_array_append_new(names, json_string(tags->items[i]));
	json_array_append_new(views->list, json_pack("{so ss+ so ss ss so so sb s[] so sO}",
		"reference", tags->count ? json_sprintf("%s:%s", views->template, tags->items[0])
					 : json_sprintf("%s@sha256:%s", views->template, hex),
		"content_hash", "sha256:", hex,
		"tags", names,
		"runtime", "fc",
		"arch", "x86_64",
		"built_at", json_time_or_null(variant->created_at),
		"artifact_size_bytes", json_int_or_null(variant->size_bytes),
		"has_base_snapshot", variant->snapshot_id[0] != 0,
		"snapshots",
		"resources", resources_view(&variant->size),
		"config", variant->config));
}

static json_t *template_view(struct request *request, const struct template *template,
			     struct error *err)
{
	json_auto_t *variants = json_array();
	struct template_rights rights;
	if (templates_rights(request->services->templates, &request->caller, template, &rights, err) < 0 ||
	    templates_visit_variants(request->services->templates, template, add_variant_view,
				     &(struct variant_views){ template->name, variants }, err) < 0)
		return NULL;
	struct scope scope = owner_scope(&template->owner);
	return json_pack("{ss ss ss? sb s{so so} sb sb so so sO so so}",
		"id", template->id,
		"name", template->name,
		"description", template->description,
		"shared", text_equal(template->owner.text, SHARED_OWNER),
		"scope",
			"project", json_text_or_null(scope.project),
			"user", json_text_or_null(scope.user),
		"usable", rights.is_usable,
		"deletable", rights.is_deletable,
		"network_policy", policies_with_defaults(template->network_policy),
		"resources", resources_view(&template->size),
		"variants", variants,
		"created_at", json_time_or_null(template->created_at),
		"updated_at", json_time_or_null(template->updated_at));
}
// clang-format on

static int reply_template(struct request *request, int status, const struct template_key *key,
			  struct error *err)
{
	scoped(template) template = { 0 };
	json_t *view = templates_get(request->services->templates, key, &template, err) < 0
			       ? NULL
			       : template_view(request, &template, err);
	return view ? reply_json(request, status, view) : -1;
}

int get_template(struct request *request, struct error *err)
{
	struct template_key key = key_of(request);
	return reply_template(request, 200, &key, err);
}

int list_templates(struct request *request, struct error *err)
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

static int read_settings(struct request *request, const char *const *known,
			 struct template_settings *settings, struct error *err)
{
	if (request_read_strict_json(request, known, err) < 0 ||
	    member_text(request->body, "description", &settings->description, err) < 0 ||
	    member_of_type(request->body, "network_policy", JSON_OBJECT, &settings->network_policy,
			   err) < 0 ||
	    members_unsupported(request->body, STRINGS("default_auto_lifecycle"), err) < 0)
		return -1;
	return read_resources(request->body, &settings->size, err);
}

#define SETTINGS "description", "network_policy", "resources", "default_auto_lifecycle"

int create_template(struct request *request, struct error *err)
{
	struct template_settings settings = { 0 };
	struct template_key key = key_of(request);
	if (read_settings(request, STRINGS("name", SETTINGS), &settings, err) < 0 ||
	    member_required(request->body, "name", err) < 0 ||
	    member_text(request->body, "name", &key.name, err) < 0 ||
	    templates_create(request->services->templates, &key, &settings, err) < 0)
		return -1;
	return reply_template(request, 201, &key, err);
}

int update_template(struct request *request, struct error *err)
{
	struct template_settings settings = { 0 };
	struct template_key key = key_of(request);
	if (read_settings(request, STRINGS(SETTINGS), &settings, err) < 0 ||
	    templates_update(request->services->templates, &key, &settings, err) < 0)
		return -1;
	return reply_template(request, 200, &key, err);
}

/* 202, because what is in use goes later. */
int delete_template(struct request *request, struct error *err)
{
	struct template_key key = key_of(request);
	if (templates_delete(request->services->templates, &key, err) < 0)
		return -1;
	return reply_json(request, 202, json_pack("{sb}", "ok", true));
}

int set_tag(struct request *request, struct error *err)
{
	struct template_key key = key_of(request);
	struct template_ref source;
	const char *text = NULL;
	if (request_read_strict_json(request, STRINGS("source"), err) < 0 ||
	    member_required(request->body, "source", err) < 0 ||
	    member_text(request->body, "source", &text, err) < 0 ||
	    template_ref_parse(text, &source, err) < 0 ||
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

int delete_tag(struct request *request, struct error *err)
{
	return delete_reference(request, ":", err);
}

int delete_variant(struct request *request, struct error *err)
{
	return delete_reference(request, "@sha256:", err);
}

int prune_templates(struct request *request, struct error *err)
{
	if (templates_prune(request->services->templates, &request->caller, err) < 0)
		return -1;
	return reply_ok(request);
}
