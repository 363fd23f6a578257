#include "build/steps/settings.h"

#include "base/alloc.h"
#include "control/common/limits.h"

struct assignment {
	char *name;
	char *value; /* NULL if the word has no equals sign */
};

static void assignment_clear(struct assignment *assignment)
{
	free(assignment->name);
	free(assignment->value);
}

static int read_assignment(const char *word, const struct expander *expander,
			   struct assignment *assignment, struct error *err)
{
	auto_free char *name = xformat("%.*s", (int)strcspn(word, "="), word);
	assignment->name = word_expand(name, expander, err);
	if (!assignment->name)
		return -1;
	const char *equals = strchr(word, '=');
	if (equals) {
		assignment->value = word_expand(equals + 1, expander, err);
		if (!assignment->value)
			return -1;
	}
	if (!assignment->name[0])
		return error_set(err, ERR_INVALID, "a variable has no name");
	return 0;
}

int declare_arguments(const struct build_job *job, const struct instruction *instruction,
		      const struct expander *expander, const json_t *globals, json_t *arguments,
		      struct error *err)
{
	scoped(strings) words = { 0 };
	words_split(instruction->rest, expander->escape, &words);
	for (size_t i = 0; i < words.count; i++) {
		scoped(assignment) declared = { 0 };
		if (read_assignment(words.items[i], expander, &declared, err) < 0)
			return -1;
		const char *value = json_get_text(job->request.arguments, declared.name);
		if (!value)
			value = declared.value;
		if (!value)
			value = json_get_text(globals, declared.name);
		if (value)
			json_object_set_new(arguments, declared.name, json_text(value));
	}
	return check_env(arguments, false, err);
}

/* Splits ENV's text into NAME=VALUE words. The legacy form, ENV NAME VALUE, becomes one word. */
static void split_assignments(const char *text, char escape, struct strings *words)
{
	words_split(text, escape, words);
	if (words->count < 2 || strchr(words->items[0], '='))
		return;
	auto_free char *name = xstrdup(words->items[0]);
	const char *value = text + strlen(name);
	strings_clear(words);
	strings_add(words, "%s=%s", name, value + strspn(value, " \t"));
}

int step_env(struct build_step *step, struct error *err)
{
	json_t *env = json_object_get(step->stage->state.config, "env");
	scoped(strings) words = { 0 };
	split_assignments(step->instruction->rest, step->expander.escape, &words);
	for (size_t i = 0; i < words.count; i++) {
		scoped(assignment) variable = { 0 };
		if (read_assignment(words.items[i], &step->expander, &variable, err) < 0)
			return -1;
		if (!variable.value)
			return error_set(err, ERR_INVALID, "%.100s has no value: write NAME=VALUE",
					 variable.name);
		json_object_set_new(env, variable.name, json_text(variable.value));
		if (check_env(env, false, err) < 0)
			return -1;
	}
	return 0;
}

int step_user(struct build_step *step, struct error *err)
{
	auto_free char *user = word_expand(step->instruction->rest, &step->expander, err);
	if (!user)
		return -1;
	return json_object_set_new(step->stage->state.config, "user", json_text(user));
}

/* An instruction in shell form becomes the arguments that run it in the image's shell. */
static json_t *list_of(const struct instruction *instruction, const json_t *config)
{
	if (instruction->list)
		return json_incref(instruction->list);
	json_auto_t *command = json_text(instruction->rest);
	scoped(strings) argv = { 0 };
	image_config_add_command(config, command, &argv);
	json_t *list = json_array();
	for (size_t i = 0; i < argv.count; i++)
		json_array_append_new(list, json_text(argv.items[i]));
	return list;
}

int step_set_list(struct build_step *step, struct error *err)
{
	static const char *const keys[KEYWORD_COUNT] = {
		[KEYWORD_SHELL] = "shell",
		[KEYWORD_CMD] = "cmd",
		[KEYWORD_ENTRYPOINT] = "entrypoint",
		[KEYWORD_SERVICES] = "services",
	};
	enum keyword keyword = step->instruction->keyword;
	struct stage *stage = step->stage;
	json_t *config = stage->state.config;
	if (keyword == KEYWORD_CMD)
		stage->has_own_cmd = true;
	/* As in Docker, a new entry point does not inherit the base image's arguments. */
	if (keyword == KEYWORD_ENTRYPOINT && !stage->has_own_cmd)
		json_object_del(config, "cmd");
	return json_object_set_new(config, keys[keyword], list_of(step->instruction, config));
}

int step_onbuild(struct build_step *step, struct error *err)
{
	json_t *config = step->stage->state.config;
	if (!json_object_get(config, "onbuild"))
		json_object_set_new(config, "onbuild", json_array());
	return json_array_append_new(json_object_get(config, "onbuild"),
				     json_text(step->instruction->rest));
}
