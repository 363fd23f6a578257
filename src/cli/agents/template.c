#include "cli/agents/template.h"

#include <stdio.h>

#include "base/alloc.h"
#include "cli/requests/builds.h"
#include "cli/requests/logins.h"
#include "cli/requests/templates.h"

#define IMAGE_ALPHABET LETTERS DIGITS "._-:/@"

/* Takes `argv`. In JSON's form, no text of the user's can become Dockerfile syntax. */
static void add_run(struct buffer *dockerfile, json_t *argv)
{
	buffer_add_text(dockerfile, "RUN ");
	json_write(argv, dockerfile);
	buffer_add_text(dockerfile, "\n");
	json_decref(argv);
}

static int render_file(const char *path, const json_t *value, struct buffer *text,
		       struct error *err)
{
	if (*path != '/')
		return error_set(err, ERR_INVALID, "files: %s must begin with a slash", path);
	if (json_is_object(value)) {
		json_write(value, text);
		buffer_add_text(text, "\n");
		return 0;
	}
	size_t lines = 0;
	for (; json_is_string(json_array_get(value, lines)); lines++)
		buffer_printf(text, "%s\n", json_string_value(json_array_get(value, lines)));
	if (json_is_array(value) && lines == json_array_size(value))
		return 0;
	return error_set(err, ERR_INVALID, "files: %s must be an object, or an array of lines",
			 path);
}

static int write_dockerfile(const struct agent *agent, struct buffer *dockerfile, struct error *err)
{
	if (!text_made_of(agent->from, IMAGE_ALPHABET, 1, 512))
		return error_set(err, ERR_INVALID, "'%s' is neither an image nor a template",
				 agent->from);
	buffer_printf(dockerfile, "FROM %s\nUSER root\n", agent->from);
	for (size_t i = 0; i < agent->install.count; i++)
		add_run(dockerfile, json_pack("[sss]", "/bin/sh", "-c", agent->install.items[i]));
	const char *path;
	json_t *value;
	json_object_foreach(agent->files, path, value) {
		scoped(buffer) text = { 0 };
		if (render_file(path, value, &text, err) < 0)
			return -1;
		const char *script = "mkdir -p \"${1%/*}/\" && printf %s \"$2\" >\"$1\"";
		add_run(dockerfile, json_pack("[ssssss]", "/bin/sh", "-c", script, "sh", path,
					      buffer_text(&text)));
	}
	return 0;
}

/* The build may reach any public host. It holds neither the repository nor a key. */
static int build_template(struct build *build, const char *template, const char *dockerfile,
			  struct error *err)
{
	build->flags.policy.internet = true;
	if (build_set_tags(build, STRINGS(template), err) < 0)
		return -1;
	json_t *logins = logins_for_text(dockerfile, err);
	if (!logins)
		return -1;
	json_object_set_new(build->body, "registry_logins", logins);
	json_object_set_new(build->body, "dockerfile", json_string(dockerfile));
	return build_run(build, err);
}

int agent_template(struct client *client, const struct agent *agent, const struct size_flags *size,
		   bool rebuilds, struct path *template, struct error *err)
{
	bool adds_nothing = !agent->install.count && !json_object_size(agent->files);
	if (adds_nothing) {
		*template = path_of("%s", agent->from);
		json_auto_t *base = template_variant(client, agent->from, err);
		if (base)
			return 0;
	}
	scoped(buffer) dockerfile = { 0 };
	if (write_dockerfile(agent, &dockerfile, err) < 0)
		return error_wrap(err, "the agent %s", agent->name);
	*template =
		path_of("agent-%s:%.12s", agent->name, digest_of(buffer_bytes(&dockerfile)).hex);
	json_auto_t *known = template_variant(client, template->text, err);
	if (known && !rebuilds)
		return 0;
	if (!known && err->kind != ERR_NOT_FOUND)
		return -1;

	fprintf(stderr, "airlock: building the template %s, which later runs will reuse\n",
		template->text);
	scoped(build) build = { { .no_cache = rebuilds, .size = *size }, client, json_object() };
	if (build_template(&build, template->text, buffer_text(&dockerfile), err) < 0)
		return error_wrap(err, "install %s on %s", agent->about, agent->from);
	return 0;
}
