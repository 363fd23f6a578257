#include "api/native/templates/template_view.h"

#include "api/native/sandboxes/sandbox_view.h"
#include "api/native/schemas.h"
#include "control/common/limits.h"
#include "control/egress/policies.h"
#include "policy/schemas.h"
#include "schema/tables.h"

// clang-format off
static const struct schema service_schema = { TYPE_OBJECT, "Service",
	"A program that is already running when a sandbox of the template begins.", FIELDS(
	{ "name", STRING, "The service's name." },
	{ "command", SCHEMA(TYPE_ONE_OF, VARIANTS(STRING, ARRAY_OF(STRING), )),
	  "Its command. A string goes to the shell. By default it is the image's ENTRYPOINT and "
	  "CMD." },
	{ "ready", STRING, "A shell command that succeeds once the service is ready." },
	{ "env", &env_schema, "Its own environment variables." },
	{ "cwd", STRING, "Its working directory." },
	{ "user", STRING, "The user that it runs as." },
) };

static const struct schema variant_schema = { TYPE_VIEW, "Variant", "One build of a template.",
	FIELDS(
	{ "reference", STRING, "A value for a sandbox's `template` that selects this variant." },
	{ "content_hash", STRING, "The hash that identifies the variant." },
	{ "tags", ARRAY_OF(STRING), "The tags that point to it." },
	{ "runtime", STRING, "Always `fc`, which stands for the server's VMM." },
	{ "arch", STRING, "The processor architecture." },
	{ "built_at", TIME, "When it was built.", NULLABLE },
	{ "artifact_size_bytes", INTEGER, "The size of its image.", NULLABLE },
	{ "has_base_snapshot", BOOLEAN,
	  "Whether its sandboxes begin with its services running, and so have its size." },
	{ "snapshots", SCHEMA(TYPE_ARRAY, LIMITS(0, 0)),
	  "Always empty, and present for SPACE's clients." },
	{ "resources", &resources_schema, "The size that it was built with." },
	{ "config", OBJECT(
		{ "env", &env_schema, "The environment variables of every command." },
		{ "user", STRING, "The default user of commands." },
		{ "workdir", STRING, "The default working directory of commands." },
		{ "shell", ARRAY_OF(STRING), "The image's SHELL." },
		{ "entrypoint", ARRAY_OF(STRING), "The image's ENTRYPOINT." },
		{ "cmd", ARRAY_OF(STRING), "The image's CMD." },
		{ "init", ARRAY_OF(STRING), "The init that its sandboxes boot, with its arguments." },
		{ "onbuild", ARRAY_OF(STRING), "The image's ONBUILD instructions." },
		{ "services", ARRAY_OF(&service_schema), "Its services." },
	  ), "The settings that come from its image or its build." },
) };

const struct schema template_schema = { TYPE_VIEW, "Template",
	"A named image that sandboxes start from, with defaults for them.", FIELDS(
	{ "id", STRING, "The template's id." },
	{ "name", STRING, "Its name." },
	{ "description", &description_schema, "Its description, if it has one.", NULLABLE },
	{ "shared", BOOLEAN, "Whether every organisation may use it." },
	{ "scope", &scope_view_schema, "The project and user that own it." },
	{ "usable", BOOLEAN, "Whether its name means this template for the key that asks." },
	{ "deletable", BOOLEAN, "Whether the key that asks may delete it." },
	{ "network_policy", &network_policy_schema,
	  "The default network policy of its sandboxes." },
	{ "resources", &resources_schema, "The default size of its sandboxes." },
	{ "variants", ARRAY_OF(&variant_schema), "Its variants." },
	{ "created_at", TIME, "When it was created.", NULLABLE },
	{ "updated_at", TIME, "When it last changed.", NULLABLE },
) };
// clang-format on

struct variant_views {
	const char *template;
	json_t *list;
};

// clang-format off
static void add_variant_view(void *context, const struct variant *variant,
	const struct strings *tags)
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

json_t *template_view(struct request *request, const struct template *template, struct error *err)
{
	json_auto_t *variants = json_array();
	struct template_rights rights;
	if (templates_rights(request->services->templates, &request->caller, template, &rights,
	  err) < 0 ||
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
