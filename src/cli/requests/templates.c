#include "cli/requests/templates.h"

#include "http/url.h"

struct path template_route(const char *reference, bool is_shared)
{
	scoped(buffer) name = { 0 };
	url_encode(path_of("%.*s", (int)strcspn(reference, ":@"), reference).text, &name);
	return path_of("%s/templates/%s", is_shared ? "/admin/api/v1" : "/v1", buffer_text(&name));
}

/* `selector` is what follows the name in a reference: "", ":TAG" or "@DIGEST". */
static bool variant_matches(const json_t *variant, const char *selector)
{
	const char *wanted = *selector ? selector + 1 : "latest";
	if (*selector == '@' && text_after(json_get_text(variant, "content_hash"), wanted))
		return true;
	const json_t *tags = json_object_get(variant, "tags");
	for (size_t i = 0; i < json_array_size(tags); i++)
		if (text_equal(json_string_value(json_array_get(tags, i)), wanted))
			return true;
	return false;
}

json_t *template_variant(struct client *client, const char *reference, struct error *err)
{
	json_auto_t *template = NULL;
	if (client_get(client, template_route(reference, false).text, &template, err) < 0)
		return NULL;
	const char *selector = reference + strcspn(reference, ":@");
	const json_t *variants = json_object_get(template, "variants");
	for (size_t i = 0; i < json_array_size(variants); i++) {
		json_t *variant = json_array_get(variants, i);
		if (variant_matches(variant, selector))
			return json_incref(variant);
	}
	error_set(err, ERR_NOT_FOUND, "there is no template '%s'", reference);
	return NULL;
}

json_t *template_command(struct client *client, const char *template, struct error *err)
{
	json_auto_t *variant = template_variant(client, template, err);
	if (!variant)
		return NULL;
	const json_t *config = json_object_get(variant, "config");
	json_auto_t *command = json_array();
	json_array_extend(command, json_object_get(config, "entrypoint"));
	json_array_extend(command, json_object_get(config, "cmd"));
	if (json_array_size(command))
		return json_incref(command);
	if (json_object_get(config, "init"))
		error_set(err, ERR_INVALID,
			  "give a command, or use `airlock create`: %s only boots an init",
			  template);
	else
		error_set(err, ERR_INVALID, "give a command: %s has no CMD or ENTRYPOINT",
			  template);
	return NULL;
}
