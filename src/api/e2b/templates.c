/* Routes for templates and their tags. A template's id is its name, and a build is a variant. */
#include "api/e2b/handlers.h"
#include "api/e2b/names.h"
#include "api/e2b/paging.h"
#include "control/common/limits.h"
#include "control/sandboxes/snapshots.h"
#include "control/templates/sharing.h"
#include "http/url.h"

static const char *shown_name(const struct template *template)
{
	return text_equal(template->name, SEED_TEMPLATE) ? BASE_TEMPLATE : template->name;
}

static bool is_shared(const struct template *template)
{
	return text_equal(template->owner.text, SHARED_OWNER);
}

/* A template is public if it is shared, or has been published. */
static int read_is_public(struct e2b_call *call, const struct template *template, bool *is_public,
			  struct error *err)
{
	*is_public = is_shared(template);
	if (*is_public)
		return 0;
	enum lookup copy = sharing_find_copy(call->services->templates, template, err);
	*is_public = copy == LOOKUP_FOUND;
	return copy == LOOKUP_FAILED ? -1 : 0;
}

static int find_by_name(struct e2b_call *call, const char *name, struct template *template,
			struct error *err)
{
	struct template_key key = { &call->caller, false, name };
	int found = templates_get(call->services->templates, &key, template, err);
	key.name = SEED_TEMPLATE;
	if (found < 0 && err->kind == ERR_NOT_FOUND && text_equal(name, BASE_TEMPLATE))
		found = templates_get(call->services->templates, &key, template, err);
	if (found < 0 && err->kind == ERR_NOT_FOUND)
		return error_set(err, ERR_NOT_FOUND, "template '%.200s' not found", name);
	return found;
}

struct build_views {
	struct e2b_call *call;
	const struct template *template;
	json_t *list;
};

static void add_build_view(void *context, const struct variant *variant, const struct strings *tags)
{
	const struct build_views *views = context;
	struct resources asked = resources_over(&variant->size, &views->template->size),
			 size = resources_or_default(&asked);
	json_t *names = json_array();
	for (size_t i = 0; i < tags->count; i++)
		json_array_append_new(names, json_string(tags->items[i]));
	// clang-format off
	json_array_append_new(views->list, json_pack("{ss ss ss ss ss sI sI sI ss so}",
		"buildID", e2b_build_id(views->call, variant).text,
		"status", "ready",
		"createdAt", timestamp_of(variant->created_at).text,
		"updatedAt", timestamp_of(variant->created_at).text,
		"finishedAt", timestamp_of(variant->created_at).text,
		"cpuCount", (json_int_t)size.vcpu,
		"memoryMB", (json_int_t)size.memory_mib,
		"diskSizeMB", (json_int_t)size.disk_mib,
		"envdVersion", ENVD_VERSION,
		"tags", names));
	// clang-format on
}

static json_t *builds_of(struct e2b_call *call, const struct template *template, struct error *err)
{
	json_auto_t *list = json_array();
	if (templates_visit_variants(call->services->templates, template, add_build_view,
				     &(struct build_views){ call, template, list }, err) < 0)
		return NULL;
	return json_incref(list);
}

static json_t *builds_in_path(struct e2b_call *call, struct error *err)
{
	scoped(template) template = { 0 };
	if (find_by_name(call, e2b_param(call, 0), &template, err) < 0)
		return NULL;
	return builds_of(call, &template, err);
}

/* `wanted` has commas between its items. */
static bool is_listed(const char *wanted, const char *item)
{
	return strstr(path_of(",%.4000s,", wanted).text, path_of(",%s,", item).text);
}

static bool has_tag_among(const json_t *build, const char *wanted)
{
	const json_t *tags = json_object_get(build, "tags");
	for (size_t i = 0; i < json_array_size(tags); i++)
		if (is_listed(wanted, json_string_value(json_array_get(tags, i))))
			return true;
	return false;
}

static json_t *template_view(struct e2b_call *call, const struct template *template,
			     struct error *err)
{
	json_auto_t *builds = builds_of(call, template, err);
	json_t *usual = NULL;
	bool is_public;
	if (!builds || read_is_public(call, template, &is_public, err) < 0)
		return NULL;
	for (size_t i = 0; i < json_array_size(builds) && !usual; i++)
		if (has_tag_among(json_array_get(builds, i), DEFAULT_TAG "," LATEST_TAG))
			usual = json_array_get(builds, i);
	const json_t *shown = usual ? usual : json_array_get(builds, 0);
	json_t *view =
		shown ? json_deep_copy(shown)
		      : json_pack("{ss si si si ss}", "buildID", "", "cpuCount", 0, "memoryMB", 0,
				  "diskSizeMB", 0, "envdVersion", ENVD_VERSION);
	// clang-format off
	json_object_update_new(view, json_pack("{ss s[s] s[s] ss* sb sb ss ss sn sn si si ss sO*}",
		"templateID", shown_name(template),
		"names", shown_name(template),
		"aliases", shown_name(template),
		"description", template->description,
		"public", is_public,
		"isDefault", is_shared(template),
		"createdAt", timestamp_of(template->created_at).text,
		"updatedAt", timestamp_of(template->updated_at).text,
		"createdBy",
		"lastSpawnedAt",
		"spawnCount", 0,
		"buildCount", (int)json_array_size(builds),
		"buildStatus", shown ? "ready" : "waiting",
		"defaultBuild", usual));
	// clang-format on
	return view;
}

int e2b_get_template(struct e2b_call *call, struct error *err)
{
	scoped(template) template = { 0 };
	if (find_by_name(call, e2b_param(call, 0), &template, err) < 0)
		return -1;
	json_t *view = template_view(call, &template, err);
	if (!view)
		return -1;
	return e2b_reply(call, 200, view);
}

int e2b_get_template_with_builds(struct e2b_call *call, struct error *err)
{
	scoped(template) template = { 0 };
	if (find_by_name(call, e2b_param(call, 0), &template, err) < 0)
		return -1;
	json_auto_t *builds = builds_of(call, &template, err);
	if (!builds)
		return -1;
	json_auto_t *page = e2b_slice(call, builds, err);
	if (!page)
		return -1;
	json_t *view = template_view(call, &template, err);
	if (!view)
		return -1;
	json_object_set(view, "builds", page);
	return e2b_reply(call, 200, view);
}

static int fetch(void *context, const struct page *page, struct records *batch, struct error *err)
{
	struct e2b_call *call = context;
	return templates_list(call->services->templates, &call->caller, page, batch, err);
}

/* As with E2B, the list has only the caller's own. */
static int show(void *call, const void *template, json_t **view, struct error *err)
{
	if (is_shared(template))
		return 0;
	*view = template_view(call, template, err);
	return *view ? 0 : -1;
}

int e2b_list_templates(struct e2b_call *call, struct error *err)
{
	return e2b_reply_page(call, "tpl_", NEWEST_FIRST, &(struct listing){ fetch, show, call },
			      err);
}

int e2b_list_all_templates(struct e2b_call *call, struct error *err)
{
	return e2b_reply_whole(call, &(struct listing){ fetch, show, call }, err);
}

static int show_shared(void *call, const void *template, json_t **view, struct error *err)
{
	if (!is_shared(template))
		return 0;
	*view = template_view(call, template, err);
	return *view ? 0 : -1;
}

int e2b_list_shared_templates(struct e2b_call *call, struct error *err)
{
	return e2b_reply_whole(call, &(struct listing){ fetch, show_shared, call }, err);
}

int e2b_publish_template(struct e2b_call *call, struct error *err)
{
	scoped(template) template = { 0 };
	bool is_public = false;
	if (e2b_read_body(call, STRINGS("public"), err) < 0 ||
	    member_required(call->body, "public", err) < 0 ||
	    member_bool(call->body, "public", &is_public, err) < 0 ||
	    find_by_name(call, e2b_param(call, 0), &template, err) < 0)
		return -1;
	struct templates *templates = call->services->templates;
	int result = is_public ? sharing_publish(templates, &call->caller, template.id, err)
			       : sharing_withdraw(templates, &call->caller, template.id, err);
	if (result < 0)
		return -1;
	return e2b_reply(call, 200, json_pack("{s[s]}", "names", template.name));
}

int e2b_list_builds(struct e2b_call *call, struct error *err)
{
	scoped(buffer) statuses = { 0 }, tags = { 0 };
	json_auto_t *builds = builds_in_path(call, err);
	if (!builds || query_get(call->query, "statuses", &statuses, err) < 0 ||
	    query_get(call->query, "tags", &tags, err) < 0)
		return -1;
	json_auto_t *passed = json_array();
	for (size_t i = 0; i < json_array_size(builds); i++)
		if ((!statuses.len || is_listed(buffer_text(&statuses), "ready")) &&
		    (!tags.len || has_tag_among(json_array_get(builds, i), buffer_text(&tags))))
			json_array_append(passed, json_array_get(builds, i));
	json_t *page = e2b_slice(call, passed, err);
	if (!page)
		return -1;
	return e2b_reply(call, 200, page);
}

int e2b_list_tags(struct e2b_call *call, struct error *err)
{
	json_auto_t *builds = builds_in_path(call, err);
	if (!builds)
		return -1;
	json_t *views = json_array();
	for (size_t i = 0; i < json_array_size(builds); i++) {
		const json_t *build = json_array_get(builds, i),
			     *tags = json_object_get(build, "tags");
		for (size_t j = 0; j < json_array_size(tags); j++)
			json_array_append_new(
				views, json_pack("{sO sO sO}", "tag", json_array_get(tags, j),
						 "buildID", json_object_get(build, "buildID"),
						 "createdAt", json_object_get(build, "createdAt")));
	}
	return e2b_reply(call, 200, views);
}

static int reply_alias(struct e2b_call *call, const struct template *template, struct error *err)
{
	bool is_public;
	if (read_is_public(call, template, &is_public, err) < 0)
		return -1;
	return e2b_reply(
		call, 200,
		json_pack("{ss sb}", "templateID", shown_name(template), "public", is_public));
}

int e2b_check_alias(struct e2b_call *call, struct error *err)
{
	scoped(template) template = { 0 };
	scoped(variant) variant = { 0 };
	scoped(snapshot) snapshot = { 0 };
	const char *name = e2b_param(call, 0);
	int found;
	if (strchr(name, ':'))
		found = e2b_find_template(call, name, &(struct path){ 0 }, &template, &variant,
					  err);
	else
		found = find_by_name(call, name, &template, err);
	if (found == 0)
		return reply_alias(call, &template, err);
	if (err->kind != ERR_NOT_FOUND ||
	    e2b_find_snapshot(call, name, &snapshot, &(struct error){ 0 }) < 0)
		return -1;
	return e2b_reply(call, 200,
			 json_pack("{ss sb}", "templateID", e2b_snapshot_id(&snapshot).text,
				   "public", false));
}

/* Several snapshots may have one name, and an older one must not take the place of the deleted. */
static int delete_snapshots(struct e2b_call *call, const char *name, struct error *err)
{
	for (bool has_deleted = false;; has_deleted = true) {
		scoped(snapshot) snapshot = { 0 };
		if (e2b_find_snapshot(call, name, &snapshot, err) < 0)
			return has_deleted && err->kind == ERR_NOT_FOUND ? 0 : -1;
		if (snapshots_delete(call->services->sandboxes, &call->caller, "", snapshot.id,
				     err) < 0)
			return -1;
	}
}

int e2b_delete_template(struct e2b_call *call, struct error *err)
{
	struct template_key key = { &call->caller, false, e2b_param(call, 0) };
	int result = templates_delete(call->services->templates, &key, err);
	if (result < 0 && err->kind == ERR_NOT_FOUND)
		result = delete_snapshots(call, key.name, err);
	if (result < 0)
		return -1;
	return e2b_reply(call, 204, NULL);
}

static int read_tags(struct e2b_call *call, const char *subject_key, const char **subject,
		     json_t **tags, struct error *err)
{
	if (e2b_read_body(call, STRINGS(subject_key, "tags"), err) < 0 ||
	    member_text(call->body, subject_key, subject, err) < 0 ||
	    member_of_type(call->body, "tags", JSON_ARRAY, tags, err) < 0)
		return -1;
	if (!*subject || !json_array_size(*tags))
		return error_set(err, ERR_INVALID, "give %s and at least one tag", subject_key);
	/* A tag may come with its template's name. */
	for (size_t i = 0; i < json_array_size(*tags); i++) {
		const char *tag = json_string_value(json_array_get(*tags, i));
		size_t length = strcspn(*subject, ":");
		if (tag && strncmp(tag, *subject, length) == 0 && tag[length] == ':')
			json_array_set_new(*tags, i, json_string(tag + length + 1));
	}
	return template_check_name(path_of("%.*s", (int)strcspn(*subject, ":"), *subject).text,
				   *tags, err);
}

int e2b_add_tags(struct e2b_call *call, struct error *err)
{
	scoped(template) template = { 0 };
	scoped(variant) variant = { 0 };
	const char *target = NULL;
	json_t *tags = NULL;
	if (read_tags(call, "target", &target, &tags, err) < 0 ||
	    e2b_find_template(call, target, &(struct path){ 0 }, &template, &variant, err) < 0)
		return -1;
	/* A tag of the caller's own would make a template that hides the wider one. */
	if (!text_equal(template.owner.text,
			owner_of(call->caller.org_id, &call->caller.scope).text))
		return error_set(err, ERR_FORBIDDEN,
				 "the template '%s' is not this key's to change",
				 shown_name(&template));
	struct template_ref source = { 0 };
	text_copy(source.name, template.name);
	text_copy(source.hex_prefix, variant.digest.hex);
	for (size_t i = 0; i < json_array_size(tags); i++)
		if (templates_tag(call->services->templates,
				  &(struct template_key){ &call->caller, false, template.name },
				  json_string_value(json_array_get(tags, i)), &source, err) < 0)
			return -1;
	return e2b_reply(
		call, 201,
		json_pack("{ss sO}", "buildID", e2b_build_id(call, &variant).text, "tags", tags));
}

int e2b_remove_tags(struct e2b_call *call, struct error *err)
{
	scoped(template) template = { 0 };
	const char *name = NULL;
	json_t *tags = NULL;
	if (read_tags(call, "name", &name, &tags, err) < 0 ||
	    find_by_name(call, name, &template, err) < 0)
		return -1;
	for (size_t i = 0; i < json_array_size(tags); i++) {
		struct template_ref ref = { 0 };
		text_copy(ref.tag, json_string_value(json_array_get(tags, i)));
		if (templates_untag(call->services->templates,
				    &(struct template_key){ &call->caller, false, template.name },
				    &ref, err) < 0 &&
		    err->kind != ERR_NOT_FOUND)
			return -1;
	}
	return e2b_reply(call, 204, NULL);
}
