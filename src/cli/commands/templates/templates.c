/* template ls, inspect, set, tag, rm and prune. */
#include "cli/requests/templates.h"
#include "cli/commands/commands.h"
#include "cli/requests/body.h"
#include "cli/requests/calls.h"
#include "cli/requests/connect.h"
#include "cli/requests/policy.h"
#include "command/flags.h"
#include "command/print.h"
#include "http/url.h"

#define SHARED_FLAG(is_shared) \
	FLAGS({ "shared", 0, NULL, "A shared one (needs an admin key)", .on = &(is_shared) })

static struct path owner_of_template(const json_t *template)
{
	const json_t *scope = json_object_get(template, "scope");
	const char *project = json_get_text(scope, "project");
	const char *user = json_get_text(scope, "user");
	if (project && user)
		return path_of("project=%s,user=%s", project, user);
	if (project)
		return path_of("project=%s", project);
	if (user)
		return path_of("user=%s", user);
	return path_of("%s", json_get_bool(template, "shared") ? "shared" : "organisation");
}

/* Adds a row for each variant, or a single one for a template without any. */
static void add_rows(const json_t *template, json_t *rows)
{
	const json_t *variants = json_object_get(template, "variants");
	for (size_t i = 0; i < greater(json_array_size(variants), 1); i++) {
		json_t *variant = json_array_get(variants, i);
		json_t *row = variant ? json_copy(variant) : json_object();
		const char *hex = text_after(json_get_text(variant, "content_hash"), "sha256:");
		int64_t mib =
			(json_get_int(variant, "artifact_size_bytes") + (int64_t)MIB(1) - 1) >> 20;
		json_object_set(row, "id", json_object_get(template, "id"));
		json_object_set(row, "name", json_object_get(template, "name"));
		json_object_set_new(row, "owner", json_text(owner_of_template(template).text));
		json_object_set_new(row, "digest", json_sprintf("%.12s", hex ? hex : ""));
		json_object_set_new(row, "mib", json_int_or_null(mib));
		json_array_append_new(rows, row);
	}
}

int template_ls_main(char **argv)
{
	bool json = false;
	const struct usage usage = {
		.synopsis = "template ls [FLAG...]",
		.about = "Lists templates, with each one's variants and owner.",
		.tables = { JSON_FLAG(json) },
	};
	flags_parse(&usage, argv);
	struct error err;
	json_auto_t *templates = NULL;
	json_auto_t *rows = json_array();
	owned(client) client = connect_to_server(&err);
	if (!client || client_list(client, "/v1/templates", &templates, &err) < 0)
		return fail(&err, 1);
	static const struct table_column columns[] = {
		{ "NAME", "name" },
		{ "TAGS", "tags" },
		{ "DIGEST", "digest" },
		{ "MIB", "mib" },
		{ "SERVICES", "has_base_snapshot" },
		{ "OWNER", "owner" },
		{ "BUILT", "built_at" },
		{ "ID", "id" },
		{ 0 },
	};
	for (size_t i = 0; i < json_array_size(templates); i++)
		add_rows(json_array_get(templates, i), rows);
	if (json)
		print_json(templates);
	else
		print_table(rows, columns);
	return 0;
}

int template_inspect_main(char **argv)
{
	bool json = true;
	const struct usage usage = {
		.synopsis = "template inspect NAME|ID",
		.about = "Prints a template's defaults and variants, as JSON.",
		.tables = { JSON_FLAG(json) },
		.min_operands = 1,
		.max_operands = 1,
	};
	flags_parse(&usage, argv);
	struct path route = template_route(argv[0], false);
	return call_and_print(&(struct client_request){ "GET", route.text }, true, NULL);
}

int template_set_main(char **argv)
{
	bool json = false, is_shared = false;
	const char *description = NULL;
	struct size_flags size = { 0 };
	scoped(policy_flags) network = { 0 };
	const struct usage usage = {
		.synopsis = "template set [FLAG...] NAME|ID",
		.about = "Sets the size and the network policy that a template's sandboxes get by "
			 "default.",
		.tables = { SIZE_FLAGS(size), POLICY_FLAGS(network),
			    FLAGS({ "description", 0, "TEXT", "What it is for",
				    .text = &description }),
			    SHARED_FLAG(is_shared), JSON_FLAG(json) },
		.min_operands = 1,
		.max_operands = 1,
	};
	flags_parse(&usage, argv);
	struct error err;
	json_auto_t *policy = NULL;
	json_auto_t *body = json_pack("{so}", "resources", size_view(&size));
	owned(client) client = connect_to_server(&err);
	if (!client || policy_from_flags(client, &network, &policy, &err) < 0 ||
	    set_text(body, "description", description, &err) < 0)
		return fail(&err, 1);
	if (policy)
		json_object_set(body, "network_policy", policy);
	struct path route = template_route(argv[0], is_shared);
	return call_and_print(&(struct client_request){ "PATCH", route.text, body }, json, NULL);
}

/* The route of what a reference names: a whole template, a tag or a variant. */
static struct path route_of_part(const char *reference, bool is_shared)
{
	struct path template = template_route(reference, is_shared);
	const char *selector = reference + strcspn(reference, ":@");
	if (!*selector)
		return template;
	scoped(buffer) encoded = { 0 };
	if (*selector == ':') {
		url_encode(selector + 1, &encoded);
		return path_of("%s/tags/%s", template.text, buffer_text(&encoded));
	}
	const char *hex = text_after(selector, "@sha256:");
	url_encode(hex ? hex : selector, &encoded);
	return path_of("%s/variants/%s", template.text, buffer_text(&encoded));
}

int template_tag_main(char **argv)
{
	bool json = false, is_shared = false;
	const struct usage usage = {
		.synopsis = "template tag [FLAG...] SOURCE NAME[:TAG]",
		.about = "Points a tag at what SOURCE is now: NAME, NAME:TAG or NAME@sha256:HEX.",
		.tables = { SHARED_FLAG(is_shared), JSON_FLAG(json) },
		.min_operands = 2,
		.max_operands = 2,
	};
	flags_parse(&usage, argv);
	json_auto_t *body = json_pack("{so}", "source", json_text(argv[0]));
	struct path tagged = path_of("%s%s", argv[1], strchr(argv[1], ':') ? "" : ":latest");
	struct path route = route_of_part(tagged.text, is_shared);
	return call_and_print(&(struct client_request){ "PUT", route.text, body }, json, NULL);
}

static int delete_part(struct client *client, struct operand *reference, struct error *err)
{
	const bool *is_shared = reference->context;
	struct path route = route_of_part(reference->text, *is_shared);
	if (client_delete(client, route.text, err) < 0)
		return error_wrap(err, "%s", reference->text);
	return 0;
}

int template_rm_main(char **argv)
{
	bool json = false, is_shared = false;
	const struct usage usage = {
		.synopsis = "template rm [FLAG...] NAME[:TAG|@sha256:HEX]...",
		.about = "Deletes templates, tags or variants. What sandboxes still use goes when "
			 "they do.\nA template's id, from `template ls`, may stand for its NAME.",
		.tables = { SHARED_FLAG(is_shared), JSON_FLAG(json) },
		.min_operands = 1,
		.max_operands = UNLIMITED,
	};
	flags_parse(&usage, argv);
	return call_for_each(argv, delete_part, &is_shared, json);
}

int template_prune_main(char **argv)
{
	bool json = false;
	const struct usage usage = {
		.synopsis = "template prune [FLAG...]",
		.about = "Empties the build cache, and deletes the variants that have no tag.",
		.tables = { JSON_FLAG(json) },
	};
	flags_parse(&usage, argv);
	return call_and_print(&(struct client_request){ "POST", "/v1/templates:prune" }, json,
			      NULL);
}
